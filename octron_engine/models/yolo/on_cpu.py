"""Running an Ultralytics network through OpenVINO, in 8 bits where that gives this video's masks."""

import copy
import logging
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from octron_engine.models import compiled
from octron_engine.models.agreement import agreement
from octron_engine.models.protocol import Detection, VideoPass, detect
from octron_engine.models.yolo.segmenter import MOST_DETECTIONS, About, Letterbox, Raw, YoloSegmenter, cells_of
from octron_engine.settings import SegmentSettings
from octron_engine.video.container import Image
from storage.files import Id, Record
from storage.labels import Label
from storage.videos import content_hash

log = logging.getLogger(__name__)
WORTH_QUANTISING = 200  # Frames to segment. Fewer would not repay the calibration.
CALIBRATED_ON, CHECKED_ON = 6, 10  # Frames from across a video, none of them the same.
# Decoding the boxes loses too much in 8 bits.
KEPT_AS_FLOAT = (r".*model\.\d+/aten::(add|sub|mul|div|sigmoid).*", r".*\.dfl.*")
WORTH_IT = 1.15  # Times faster. Some processors gain nothing from 8 bits.


class Verdict(Record):
    """Which video's 8-bit model passed the check on this one; None if none did."""

    calibrated_on: Id | None
    iou: float
    gain: float


def _timed(segmenter: YoloSegmenter, images: Sequence[Image]) -> tuple[list[list[Detection]], float]:
    """Each picture's detections, and the shortest time that one took."""
    found, times = [], [time.perf_counter()]
    for image in images:
        found.append(detect(segmenter, image))
        times.append(time.perf_counter())
    return found, float(np.diff(times).min())


def _span(first: int, end: int, cells: int) -> slice:
    """The feature cells that prototypes from `first` to `end` depend on. Few lengths occur, which runs faster."""
    start, stop = max((first - 3) // 2, 0), min((end + 4) // 2, cells)
    length = min(max(-(-(stop - start) // 4) * 4, 4), cells)
    return slice(start := min(start, cells - length), start + length)


class CpuYolo(YoloSegmenter):
    def __init__(self, path: Path, known: Sequence[Label], settings: SegmentSettings, folder: Path) -> None:
        self._path, self._folder = path, folder / content_hash(path)[:16]
        self._runners: dict[tuple[Any, ...], compiled.Runner] = {}
        self._calibrated_on: str | None = None
        if not (self._folder / "about.json").is_file():
            self._in_torch[0].about.write(self._folder / "about.json")
        super().__init__(About.read(self._folder / "about.json"), known, settings)
        self._masks: compiled.Runner | None = None
        if self.about.local_masks:
            self._masks = compiled.Runner(compiled.cached(self._folder / "masks", self._mask_branch))

    @cached_property
    def _in_torch(self) -> tuple[Any, Any]:
        """The network, and its mask branch if that can be run apart. Needed only until they have been compiled."""
        from octron_engine.models.yolo.on_torch import CheckpointNetwork, Prototypes

        whole = CheckpointNetwork(self._path)
        return whole, Prototypes(whole) if whole.about.local_masks else None

    def _mask_branch(self) -> Any:
        _, branch = self._in_torch
        return compiled.converted(branch, np.zeros((1, 8, 8, branch.channels), np.float32), any_size=True)

    def _float(self, pixels: np.ndarray) -> Any:
        return compiled.cached(
            self._folder / "{}x{}-float".format(*pixels.shape),
            lambda: compiled.converted(self._in_torch[0], pixels[None], any_size=False),
        )

    def _eight_bit(self, shape: tuple[int, ...], video: str) -> Path:
        return self._folder / f"{shape[0]}x{shape[1]}-int8-{video}"

    def _calibrations(self, shape: tuple[int, ...]) -> list[str]:
        """The videos on which an 8-bit model for this size of input has been made."""
        pattern = f"{self._eight_bit(shape, '*').name}-{compiled.VERSION}"
        return sorted(path.name.split("-")[2] for path in self._folder.glob(pattern))

    def _calibrated(self, video: str | None) -> Self:
        other = copy.copy(self)
        other._calibrated_on, other.precision = video, "int8" if video else "float32"
        return other

    def following(self, run: VideoPass) -> Self:
        """Keypoints are not checked by mask IoU, so a pose network stays in full precision."""
        project, video = run.project, run.reader.video
        if run.frames < WORTH_QUANTISING or self.about.shape:
            return self
        tile = "".join(f"-{span.stop - span.start}" for region in run.regions[:1] for span in region)
        with project.lock(f"compile-{self._folder.name}"):
            if not (path := self._folder / f"check-{video.id}{tile}-{compiled.VERSION}.json").is_file():
                self._check(run).write(path)
        log.info("The check of the 8-bit network on %s gave %r", video.name, verdict := Verdict.read(path))
        return self._calibrated(verdict.calibrated_on)

    def _check(self, run: VideoPass) -> Verdict:
        if slow := [verdict for verdict in map(Verdict.read, self._folder.glob("check-*")) if verdict.gain < WORTH_IT]:
            return slow[0]
        run.progress("Checking whether a faster, 8-bit network gives the same masks")
        video, count = run.reader.video, CALIBRATED_ON + CHECKED_ON
        spread = np.linspace(0, video.frame_count - 1, count).astype(int)
        for_calibration = spread[np.linspace(0, count - 1, CALIBRATED_ON).astype(int)]
        images = run.pictures(np.setdiff1d(spread, for_calibration))
        examples = [self.prepare(image)[0][None] for image in run.pictures(for_calibration)]
        if not (images and examples):
            return Verdict(calibrated_on=None, iou=0, gain=WORTH_IT)
        (plain, seconds), shape = _timed(self, images), examples[0].shape[1:]
        for source in dict.fromkeys([*self._calibrations(shape)[:1], video.id]):  # Another video's may do.
            compiled.cached(
                self._eight_bit(shape, source),
                lambda: compiled.quantised(self._float(examples[0][0]), examples, KEPT_AS_FLOAT),
            )
            found, quicker = _timed(self._calibrated(source), images)
            result, gain = agreement(zip(plain, found, strict=True)), seconds / quicker
            if result.holds or gain < WORTH_IT:
                break
        return Verdict(calibrated_on=source if result.holds and gain >= WORTH_IT else None, iou=result.iou, gain=gain)

    def _runner(self, pixels: np.ndarray) -> compiled.Runner:
        source = self._calibrated_on
        if (pixels.shape, source) not in self._runners:
            model = compiled.stored(self._eight_bit(pixels.shape, source)) if source else self._float(pixels)
            self._runners[pixels.shape, source] = compiled.Runner(model)
        return self._runners[pixels.shape, source]

    def infer(self, inputs: Sequence[tuple[np.ndarray, Letterbox]]) -> list[Raw]:
        ((pixels, box),) = inputs
        predictions, *prototypes = self._runner(pixels)(pixels)
        rows = self._suppressed(predictions)
        if not prototypes:
            return [Raw(box, rows, [], 1)]
        height, width = (side * (2 if self._masks else 1) for side in prototypes[0].shape[1:])
        cell = pixels.shape[1] / width
        cuts = cells_of(rows, cell, width, height)
        crops = [
            (np.einsum("c,chw->hw", row[6:], basis), left, top)
            for row, (left, top, _, _), basis in zip(rows, cuts, self._bases(prototypes[0], cuts), strict=True)
        ]
        return [Raw(box, rows, crops, cell)]

    def _bases(self, given: np.ndarray, cuts: list[list[int]]) -> Iterator[np.ndarray]:
        """The prototypes in each cut. The mask branch is a quarter of the network, so it is run only where needed."""
        if self._masks:
            features, (_, height, width) = given.transpose(1, 2, 0), given.shape
            spans = [(_span(top, bottom, height), _span(left, right, width)) for left, top, right, bottom in cuts]
            if sum(features[span].size for span in spans) < features.size:
                for (left, top, right, bottom), (rows, columns) in zip(cuts, spans, strict=True):
                    basis = self._masks(np.ascontiguousarray(features[rows, columns]))[0]
                    x, y = 2 * columns.start, 2 * rows.start
                    yield basis[:, top - y : bottom - y, left - x : right - x]
                return
            given = self._masks(np.ascontiguousarray(features))[0]
        yield from (given[:, top:bottom, left:right] for left, top, right, bottom in cuts)

    def _suppressed(self, predictions: np.ndarray) -> np.ndarray:
        """Ultralytics' own function for this would load PyTorch, which takes longer than a short video does."""
        least, classes = self.settings.confidence, slice(4, 4 + len(self.labels))
        if self.about.end2end:
            return np.array(predictions[predictions[:, 4] > least])
        found = predictions[:, predictions[classes].max(axis=0) > least].T
        centres, sizes = found[:, :2], found[:, 2:4]
        corners, scores, kinds = centres - sizes / 2, found[:, classes].max(axis=1), found[:, classes].argmax(axis=1)
        boxes = np.hstack([corners, sizes]).tolist()
        kept = cv2.dnn.NMSBoxesBatched(boxes, scores.tolist(), kinds.tolist(), least, self.settings.nms_iou)
        rows = np.column_stack([corners, corners + sizes, scores, kinds, found[:, classes.stop :]])
        return rows[list(kept[:MOST_DETECTIONS])].astype(np.float32)
