"""A segmentation: every mask that a model found in a video, stored in parts so that a killed run resumes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, JsonValue

from storage import lake, schemas
from storage.damage import damaged
from storage.errors import UserError
from storage.files import Id, Record
from storage.labels import Label, Name
from storage.masks import Mask, around
from storage.project import Project
from storage.videos import Video

PART_FRAMES = 256  # Visited frames in a part: the most that a kill can cost.
MAX_PER_FRAME = 1000  # A detection's number is frame × this + its rank, so parts can be made in any order.
MASK_COLUMNS = ["mask", "x0", "y0", "x1", "y1"]


class SegmentationRun(Record):
    """`keypoints` names those of each label that has some. Without `masks`, a detection is keypoints or a box.

    `revision` counts the times that frames were added which had been taken for damaged.
    """

    id: Id
    created: datetime
    model: str
    labels: tuple[Label, ...]
    stride: int
    settings: dict[str, JsonValue]
    version: str
    keypoints: dict[Name, tuple[Name, ...]] = {}  # noqa: RUF012
    masks: bool = True
    part_frames: Annotated[int, Field(ge=1)] = PART_FRAMES
    revision: int = 0

    @property
    def columns(self) -> pa.Schema:
        return schemas.POSED_DETECTIONS if self.keypoints else schemas.DETECTIONS


def masks_of(table: pa.Table) -> list[Mask]:
    """Decode the rows of a table that has `MASK_COLUMNS`."""
    return [Mask.decode(*row) for row in zip(*(table[name].to_pylist() for name in MASK_COLUMNS), strict=True)]


@dataclass(frozen=True)
class Segmentation:
    project: Project
    video: Video
    run: SegmentationRun

    @classmethod
    def load(cls, project: Project, video: Video, run_id: str) -> "Segmentation":
        if not (path := cls.folder_of(project, video, run_id) / "_run.json").is_file():
            raise damaged(path, "is missing")
        return cls(project, video, SegmentationRun.read(path))

    @staticmethod
    def folder_of(project: Project, video: Video, run_id: str) -> Path:
        return lake.partition(project, "detections", video) / f"run={run_id}"

    @property
    def folder(self) -> Path:
        return self.folder_of(self.project, self.video, self.run.id)

    def embeddings_path(self, key: str) -> Path:
        return lake.partition(self.project, "appearance", self.video) / self.folder.name / f"{key}.parquet"

    def save(self) -> None:
        self.run.write(self.folder / "_run.json")

    @property
    def frames(self) -> range:
        """The frames that the run visits."""
        return range(0, self.video.frame_count, self.run.stride)

    @property
    def part_count(self) -> int:
        return -(-len(self.frames) // self.run.part_frames)

    def part_frames(self, part: int) -> range:
        return self.frames[part * self.run.part_frames : (part + 1) * self.run.part_frames]

    def part_path(self, part: int) -> Path:
        return self.folder / f"part-{part:06d}.parquet"

    def missing_parts(self) -> list[int]:
        return [part for part in range(self.part_count) if not self.part_path(part).is_file()]

    def write_part(self, part: int, table: pa.Table, undecoded: list[int]) -> None:
        lake.write(self.part_path(part), table, damaged=",".join(map(str, undecoded)))

    def damaged_in(self, part: int) -> list[int]:
        return [int(frame) for frame in (lake.note(self.part_path(part), "damaged") or "").split(",") if frame]

    def damaged_frames(self) -> list[int]:
        return [frame for part in range(self.part_count) for frame in self.damaged_in(part)]

    def revised(self) -> "Segmentation":
        """Call this before adding frames to a stored part. It puts whatever was made from the masks out of date."""
        revised = replace(self, run=self.run.model_copy(update={"revision": self.run.revision + 1}))
        revised.save()
        return revised

    def parts(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        return (lake.read(self.part_path(part), columns) for part in range(self.part_count))

    def measures(self) -> pa.Table:
        """Every detection without its mask, in order of `detection`."""
        return pa.concat_tables(self.parts([name for name in schemas.DETECTIONS.names if name != "mask"]))

    def between(self, first: int, last: int) -> pa.Table:
        """Detections with their masks, from frame `first` to frame `last`."""
        span = self.run.part_frames * self.run.stride
        numbers = range(max(first, 0) // span, min(last // span + 1, self.part_count))
        tables = [lake.read(self.part_path(part)) for part in numbers] or [self.run.columns.empty_table()]
        return pa.concat_tables(tables).filter((pc.field("frame") >= first) & (pc.field("frame") <= last))

    def masks(self, detections: np.ndarray) -> Iterator[Mask]:
        """The masks of the given detections, in the order given. Ascending order reads each part once.

        Keypoints or boxes without a mask get a stand-in that is good for linking, and never for measuring.
        """
        part_of = detections // MAX_PER_FRAME // (self.run.part_frames * self.run.stride)
        for chunk in np.split(np.arange(len(detections)), np.flatnonzero(np.diff(part_of)) + 1):
            if len(chunk):
                points = ["points"] * bool(self.run.keypoints)
                table = lake.read(self.part_path(int(part_of[chunk[0]])), ["detection", *MASK_COLUMNS, *points])
                table = table.take(np.searchsorted(table["detection"].to_numpy(), detections[chunk]))
                yield from self.decoded(table)

    def decoded(self, table: pa.Table) -> Iterator[Mask]:
        if self.run.masks:
            return iter(masks_of(table))
        if self.run.keypoints:
            return (around(points.values.to_numpy().reshape(-1, 4)[:, :2]) for points in table["points"])
        corners = np.stack([table[name].to_numpy() for name in MASK_COLUMNS[1:]], axis=1).tolist()
        return (Mask(x0, y0, np.ones((y1 - y0 + 1, x1 - x0 + 1), bool)) for x0, y0, x1, y1 in corners)

    def require_masks(self) -> None:
        if not self.run.masks:
            raise UserError(f"{self.video.name} has tracks without masks, and this needs masks.")
