"""Segmenting frames, with the decoding, the network and the finishing of masks overlapped."""

import hashlib
import json
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from octron_engine import __version__
from octron_engine.core import shapes
from octron_engine.core.devices import is_cpu
from octron_engine.core.prefetch import prefetch
from octron_engine.core.progress import Progress, silent
from octron_engine.models.families import family_of
from octron_engine.models.protocol import Detection, Segmenter, VideoPass
from octron_engine.models.yolo.load import load_weights
from octron_engine.settings import SegmentSettings
from octron_engine.video.reader import VideoReader
from storage import keypoints, schemas
from storage.annotations import project_labels
from storage.detections import MAX_PER_FRAME, SegmentationRun
from storage.errors import UserError
from storage.files import now
from storage.labels import Label
from storage.models import Model, find_model
from storage.project import Project
from storage.videos import Video, content_hash

Row = dict[str, float | str | bytes | np.ndarray]  # By the column names of `schemas.DETECTIONS`.


def compile_folder(project: Project, settings: SegmentSettings) -> Path | None:
    """Where networks compiled for the CPU are kept; None if the settings run them in PyTorch."""
    return project.compiled if not settings.plain and is_cpu(settings.device) else None


@dataclass
class ModelChoice:
    """The model that the settings name. Its network is loaded only if some frame still needs it."""

    project: Project
    settings: SegmentSettings
    compile: bool = True  # Takes seconds the first time, so not for a frame or two.

    @cached_property
    def model(self) -> Model:
        return find_model(self.project, self.settings.model)

    @cached_property
    def name(self) -> str:
        weights = self.settings.weights
        if weights is None:
            return f"{self.model.id} of {self.model.record.created:%Y-%m-%d %H:%M:%S}"
        if not weights.is_file():
            raise UserError(f"There is no weights file {weights}.")
        return f"weights {content_hash(weights)[:16]}"

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        return self.segmenter.labels if self.settings.weights else self.model.record.labels

    @cached_property
    def keypoints(self) -> dict[str, tuple[str, ...]]:
        return getattr(self.segmenter, "keypoints", {}) if self.settings.weights else self.model.record.keypoints

    @property
    def masks(self) -> bool:
        """A weights file gives masks or keypoints; a model of the project may give both."""
        return not self.keypoints if self.settings.weights else self.model.record.masks

    @cached_property
    def segmenter(self) -> Segmenter:
        cache = compile_folder(self.project, self.settings) if self.compile else None
        if weights := self.settings.weights:
            return load_weights(weights, tuple(project_labels(self.project).values()), self.settings, cache)
        return family_of(self.model.record.architecture).load(self.model, self.settings, cache)

    @property
    def address(self) -> tuple[Path, SegmentSettings, str]:
        """What another process needs to make the same choice."""
        weights = self.settings.weights
        pinned = {"weights": weights.resolve()} if weights else {"model": self.model.id}
        return self.project.root, self.settings.model_copy(update=pinned), self.run_id

    @property
    def run_id(self) -> str:
        """The same for the same model and options, which is what lets a run resume or be reused."""
        options = self.settings.model_dump(include={"confidence", "nms_iou", "opening", "skip"})
        options |= {"plain": True} if self.settings.plain else {}
        return hashlib.blake2b(json.dumps([self.name, options], sort_keys=True).encode(), digest_size=8).hexdigest()

    def new_run(self) -> SegmentationRun:
        """The record of a run with this model and these settings, not yet saved."""
        return SegmentationRun(
            id=self.run_id,
            created=now(),
            model=self.name,
            labels=self.labels,
            stride=self.settings.skip + 1,
            settings=self.settings.model_dump(mode="json"),
            version=__version__,
            keypoints=self.keypoints,
            masks=self.masks,
        )


def segment_frames(
    choice: ModelChoice, video: Video, frames: Iterable[int], of_run: int = 0, progress: Progress = silent
) -> Generator[tuple[int, list[Detection]], None, None]:
    """Yield (frame, detections) for each frame that can be decoded. `of_run` is how many the whole run visits."""
    radius = choice.settings.opening

    def inferred(prepared: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        while batch := list(islice(prepared, segmenter.batch)):
            numbers, inputs = zip(*batch, strict=True)
            yield from zip(numbers, segmenter.infer(inputs), strict=True)

    with VideoReader(choice.project, video) as reader:
        segmenter = choice.segmenter.following(VideoPass(choice.project, reader, of_run, progress))
        pictures: Iterator[tuple[int, Any]] = reader.planes(frames) if segmenter.planar else reader.frames(frames)
        inputs = ((number, segmenter.prepare(image)) for number, image in pictures)
        depth = 2 * segmenter.batch + 2
        with closing(prefetch(inputs, depth)) as prepared, closing(prefetch(inferred(prepared), depth)) as outputs:
            for number, output in outputs:
                found = segmenter.finish(output)
                if radius and choice.masks:
                    found = [replace(d, mask=mask) for d in found if (mask := shapes.opened(d.mask, radius))]
                yield number, found


def detection_rows(frame: int, found: list[Detection]) -> list[Row]:
    """A frame's detections as they are stored: measured in pixels, with each mask as run lengths."""
    if len(found) > MAX_PER_FRAME:
        raise UserError(f"Frame {frame} has {len(found)} masks; the limit is {MAX_PER_FRAME}. Raise the confidence.")
    rows = []
    for rank, detection in enumerate(found):
        mask, number = detection.mask, frame * MAX_PER_FRAME + rank
        points = None if detection.points is None else np.insert(detection.points, 2, np.nan, axis=1)
        if points is not None and detection.stand_in:
            row = {name: values.item() for name, values in keypoints.measures(points[None]).items()}
            row |= {name: int(row[name]) for name in ("x0", "y0", "x1", "y1")}
            row |= {"detection": number, "frame": frame, "label": detection.label, "confidence": detection.confidence}
        else:
            eccentricity, orientation = shapes.axis(mask)
            values = [number, frame, detection.label, *mask.centroid, mask.area, detection.confidence]
            values += [*mask.box, eccentricity, shapes.solidity(mask), orientation, mask.encode()]
            row = dict(zip(schemas.DETECTIONS.names, values, strict=True))
        rows.append(row if points is None else row | {"points": points.ravel()})
    return rows
