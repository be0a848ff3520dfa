"""Running an Ultralytics network through OpenVINO, in 8 bits where that gives this video's masks."""

import copy
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from octron_engine import compiled
from octron_engine.segment.agreement import agreement
from octron_engine.segment.protocol import Run, detect
from octron_engine.segment.yolo.segmenter import MOST_DETECTIONS, About, Letterbox, Raw, YoloSegmenter, cells_of
from octron_engine.settings import SegmentSettings
from storage.files import Id, Record
from storage.labels import Label
from storage.videos import content_hash

WORTH_QUANTISING = 200  # Frames to segment.
CALIBRATED_ON, CHECKED_ON = 6, 10  # Frames from across a video, none of them the same.
# Decoding the boxes, and the last steps to the masks, lose too much in 8 bits.
KEPT_AS_FLOAT = (r".*model\.\d+/aten::(add|sub|mul|div|sigmoid).*", r".*\.dfl.*")


class Verdict(Record):
    """Which video's 8-bit model passed the check on this one; None if none did."""

    calibrated_on: Id | None
    iou: float


class CpuYolo(YoloSegmenter):
    def __init__(self, path: Path, known: Sequence[Label], settings: SegmentSettings, folder: Path) -> None:
        self._folder = folder / content_hash(path)[:16]

        @cache
        def network() -> Any:
            from octron_engine.segment.yolo.on_torch import Pictures

            return Pictures(path)

        self._network, self._runners = network, dict[tuple[Any, ...], compiled.Runner]()
        self._calibrated_on: str | None = None
        if not (self._folder / "about.json").is_file():
            network().about.write(self._folder / "about.json")
        super().__init__(About.read(self._folder / "about.json"), known, settings)

    def _float(self, pixels: np.ndarray) -> Any:
        make = partial(lambda: compiled.converted(self._network(), pixels[None], any_size=False))
        return compiled.cached(self._folder / "{}x{}-float".format(*pixels.shape), make)

    def _eight_bit(self, shape: tuple[int, ...], video: str) -> Path:
        return self._folder / f"{shape[0]}x{shape[1]}-int8-{video}"

    def _calibrated(self, video: str | None) -> Self:
        other = copy.copy(self)
        other._calibrated_on, other.precision = video, "int8" if video else "float32"
        return other

    def following(self, run: Run) -> Self:
        """Keypoints are not checked by mask IoU, so a pose network stays in full precision."""
        project, video = run.project, run.reader.video
        if run.frames < WORTH_QUANTISING or self.about.shape:
            return self
        with project.lock(f"compile-{self._folder.name}"):
            if not (path := self._folder / f"check-{video.id}-{compiled.VERSION}.json").is_file():
                self._check(run).write(path)
        return self._calibrated(Verdict.read(path).calibrated_on)

    def _check(self, run: Run) -> Verdict:
        run.progress("Checking whether a faster, 8-bit network gives the same masks")
        video, count = run.reader.video, CALIBRATED_ON + CHECKED_ON
        spread = np.linspace(0, video.frame_count - 1, count).astype(int)
        for_calibration = spread[np.linspace(0, count - 1, CALIBRATED_ON).astype(int)]
        images = [image for _, image in run.reader.frames(np.setdiff1d(spread, for_calibration))]
        examples = [self.prepare(image)[0][None] for _, image in run.reader.frames(for_calibration)]
        if not (images and examples):
            return Verdict(calibrated_on=None, iou=0)
        plain, shape = [detect(self, image) for image in images], examples[0].shape[1:]
        made = [
            path.name.split("-")[2]
            for path in sorted(self._folder.glob(f"{self._eight_bit(shape, '*').name}-{compiled.VERSION}"))
        ]
        for source in dict.fromkeys([*made[:1], video.id]):
            compiled.cached(
                self._eight_bit(shape, source),
                lambda: compiled.quantised(self._float(examples[0][0]), examples, KEPT_AS_FLOAT),
            )
            result = agreement(zip(plain, map(partial(detect, self._calibrated(source)), images), strict=True))
            if result.holds:
                break
        return Verdict(calibrated_on=source if result.holds else None, iou=result.iou)

    def infer(self, inputs: Sequence[tuple[np.ndarray, Letterbox]]) -> list[Raw]:
        ((pixels, box),), source = inputs, self._calibrated_on
        if (key := (pixels.shape, source)) not in self._runners:
            self._runners[key] = compiled.Runner(
                compiled.stored(self._eight_bit(pixels.shape, source)) if source else self._float(pixels)
            )
        predictions, *prototypes = self._runners[key](pixels)
        rows = self._suppressed(predictions)
        if not prototypes:
            return [Raw(box, rows, [], 1)]
        height, width = prototypes[0].shape[1:]
        crops = [
            (np.einsum("c,chw->hw", row[6:], prototypes[0][:, top:bottom, left:right]), left, top)
            for row, (left, top, right, bottom) in zip(
                rows, cells_of(rows, pixels.shape[1] / width, width, height), strict=True
            )
        ]
        return [Raw(box, rows, crops, pixels.shape[1] / width)]

    def _suppressed(self, predictions: np.ndarray) -> np.ndarray:
        """Ultralytics' own function for this would load PyTorch, which takes longer than a short video does."""
        least, classes = self.settings.confidence, slice(4, 4 + len(self.labels))
        if self.about.end2end:
            return np.array(predictions[predictions[:, 4] > least])
        found = predictions[:, predictions[classes].max(axis=0) > least].T
        corners, scores, kinds = (
            found[:, :2] - found[:, 2:4] / 2,
            found[:, classes].max(axis=1),
            found[:, classes].argmax(axis=1),
        )
        kept = cv2.dnn.NMSBoxesBatched(
            np.hstack([corners, found[:, 2:4]]).tolist(), scores.tolist(), kinds.tolist(), least, self.settings.nms_iou
        )
        rows = np.column_stack([corners, corners + found[:, 2:4], scores, kinds, found[:, classes.stop :]])
        return rows[list(kept[:MOST_DETECTIONS])].astype(np.float32)
