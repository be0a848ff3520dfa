"""What an export is asked to write."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import ConfigDict, Field

from octron_engine.core.progress import Progress
from octron_engine.formats.poses import MOST_POINTS
from octron_engine.settings import Settings
from storage import results
from storage.errors import UserError
from storage.keypoints import Pose
from storage.masks import Mask
from storage.project import Project
from storage.videos import Video


class ExportSettings(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    table: str | None = Field(
        None, description="csv, parquet: one view; by default tracks, or all of them into a folder"
    )
    start_s: float = Field(0, ge=0, title="Start (s)", description="Renders: where to begin")
    stop_s: float | None = Field(None, gt=0, title="Stop (s)", description="Renders: where to end")
    masks: bool = Field(True, description="Renders: draw masks and keypoints")
    names: bool = Field(True, description="Renders: write names")
    trail_s: float = Field(2, ge=0, title="Trails (s)", description="Renders: how long trails are; 0 for none")
    midlines: bool = Field(False, description="Renders: draw the midlines of the posture analysis")
    derotate: bool = Field(False, description="Animal clips: turn the picture so that the head points up")
    behavior: str | None = Field(None, title="Behaviour", description="Event clips: only this one")
    padding_s: float = Field(0.5, ge=0, title="Padding (s)", description="Event clips: time before and after")


@dataclass(frozen=True)
class ExportRequest:
    project: Project
    videos: list[Video]
    settings: ExportSettings
    progress: Progress
    warn: Callable[[str], None]
    suffix: str = ""  # The format's. A writer's path, which is temporary, does not show it.

    def tracks(self, video: Video) -> pd.DataFrame:
        """What was seen. Filled gaps are left out, since other tools' files cannot flag them."""
        rows = results.read_tracks(self.project, video).to_pandas()
        if (rows := rows[~rows.interpolated].astype({"detection": "int64"})).empty:
            raise UserError(f"{video.name} has no tracks.")
        return rows

    def animals(self, video: Video) -> pd.DataFrame:
        """The same without scenery."""
        rows, segmentation = self.tracks(video), results.current_segmentation(self.project, video)
        assert segmentation
        animals = rows.label.isin([label.name for label in segmentation.run.labels if label.role != "scenery"])
        return rows[animals].copy() if animals.any() else rows

    def masks(self, video: Video, rows: pd.DataFrame) -> Iterator[Mask]:
        segmentation = results.current_segmentation(self.project, video)
        assert segmentation
        segmentation.require_masks()
        return segmentation.masks(rows.detection.to_numpy(np.int64))

    def poses(self, video: Video) -> dict[str, Pose]:
        """Keypoints; or without them each animal's `centroid`, or the centroid of each of its parts."""
        from octron_engine.trajectories.poses import read_poses

        if poses := read_poses(self.project, video, filled=False):
            return poses
        individuals = self.animals(video).groupby("individual")
        if individuals.ngroups * video.frame_count > MOST_POINTS:
            raise UserError(f"{video.name} has {individuals.ngroups} individuals, too many for this format. Use csv.")
        for who, rows in individuals:
            labels = pd.Index(sorted(rows.label.unique()))
            values = np.full((video.frame_count, len(labels), 4), np.nan)
            values[rows.frame, labels.get_indexer(rows.label)] = rows[["x", "y", "z", "confidence"]]
            names = tuple(labels) if len(labels) > 1 else ("centroid",)
            poses[str(who)] = Pose(labels[0], names, values[..., :3], values[..., 3])
        return poses
