"""Segmenting a whole video once, with decoding, the network and writing overlapped."""

import hashlib
import json
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from octron_engine import __version__, shapes
from octron_engine.pipeline import ahead
from octron_engine.progress import Progress, silent
from octron_engine.segment.protocol import Detection, Segmenter
from octron_engine.settings import SegmentSettings
from octron_engine.video.reader import VideoReader
from storage import keypoints, schemas
from storage.annotations import project_labels
from storage.detections import MAX_PER_FRAME, Segmentation, SegmentationRun
from storage.errors import UserError
from storage.files import now
from storage.labels import Label
from storage.models import Model, find_model
from storage.project import Project
from storage.videos import Video, content_hash


@dataclass
class ModelChoice:
    """The model that the settings name. Its network is loaded only if some frame still needs it."""

    project: Project
    settings: SegmentSettings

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
        """A YOLO network gives masks or keypoints; a compact one may give both."""
        return not self.keypoints if self.settings.weights else self.model.record.masks

    @cached_property
    def segmenter(self) -> Segmenter:
        from octron_engine.segment import families

        if self.settings.weights:
            return families.load_weights(
                self.settings.weights, tuple(project_labels(self.project).values()), self.settings
            )
        return families.load_model(self.model, self.settings)

    @property
    def run_id(self) -> str:
        """The same for the same model and options, which is what lets a run resume or be reused."""
        options = self.settings.model_dump(include={"confidence", "nms_iou", "opening", "skip"})
        return hashlib.blake2b(json.dumps([self.name, options], sort_keys=True).encode(), digest_size=8).hexdigest()

    def new_run(self) -> SegmentationRun:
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


def segment_video(choice: ModelChoice, video: Video, progress: Progress = silent) -> Segmentation:
    """Store every mask of a video, doing only the parts that an earlier run with these settings has not."""
    project = choice.project
    with project.lock(f"segment-{video.id}-{choice.run_id}", busy=f"{video.name} is already being segmented."):
        if not (Segmentation.folder_of(project, video, choice.run_id) / "_run.json").is_file():
            progress("Loading the model")
            Segmentation(project, video, choice.new_run()).save()
        segmentation = Segmentation.load(project, video, choice.run_id)
        missing = segmentation.missing_parts()
        done = len(segmentation.frames) - sum(len(segmentation.part_frames(part)) for part in missing)
        for part in missing:
            rows, frames = [], segmentation.part_frames(part)
            unread = set(frames)
            with closing(segment_frames(choice, video, frames)) as stream:
                for frame, found in stream:
                    rows += detection_rows(frame, found)
                    unread.remove(frame)
                    progress(f"Segmenting {video.name}", done := done + 1, len(segmentation.frames))
            segmentation.write_part(part, pa.Table.from_pylist(rows, segmentation.run.columns), sorted(unread))
    return segmentation


def segment_frames(
    choice: ModelChoice, video: Video, frames: Iterable[int]
) -> Generator[tuple[int, list[Detection]], None, None]:
    """Yield (frame, detections) for each frame that can be decoded."""
    segmenter, radius = choice.segmenter, choice.settings.opening

    def inferred(prepared: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        while batch := list(islice(prepared, segmenter.batch)):
            numbers, inputs = zip(*batch, strict=True)
            yield from zip(numbers, segmenter.infer(inputs), strict=True)

    with VideoReader(choice.project, video) as reader:
        inputs = ((number, segmenter.prepare(image)) for number, image in reader.frames(frames))
        depth = 2 * segmenter.batch
        with closing(ahead(inputs, depth)) as prepared, closing(ahead(inferred(prepared), depth)) as outputs:
            for number, output in outputs:
                found = segmenter.finish(output)
                if radius and choice.masks:
                    found = [replace(d, mask=mask) for d in found if (mask := shapes.opened(d.mask, radius))]
                yield number, found


def detection_rows(frame: int, found: list[Detection]) -> list[dict[str, Any]]:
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
