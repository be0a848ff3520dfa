"""Use case: try tracking settings on a few frames, storing nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octron_engine.core.progress import Progress, silent
from octron_engine.segment.inference import ModelChoice, detection_rows, segment_frames
from octron_engine.settings import TrackSettings
from octron_engine.track.finished import with_count
from octron_engine.track.link import compute_links
from octron_engine.track.trackers import tracker_name
from storage.arenas import Arena
from storage.detections import Segmentation
from storage.masks import Mask
from storage.project import Project
from storage.videos import Video


@dataclass(frozen=True)
class Excerpt(Segmentation):
    """A segmentation of some frames, held in memory."""

    visited: range
    table: pa.Table

    @property
    def frames(self) -> range:
        return self.visited

    def measures(self) -> pa.Table:
        return self.table

    def between(self, first: int, last: int) -> pa.Table:
        return self.table.filter((pc.field("frame") >= first) & (pc.field("frame") <= last))

    def masks(self, detections: np.ndarray) -> Iterator[Mask]:
        return self.decoded(self.table.take(np.searchsorted(self.table["detection"].to_numpy(), detections)))


def preview(
    project: Project,
    video: Video,
    first: int,
    seconds: float,
    settings: TrackSettings,
    progress: Progress = silent,
    arenas: Sequence[Arena] | None = None,
) -> tuple[Excerpt, pa.Table]:
    """The masks and links of the frames from `first` on; of that one frame if `seconds` is 0.

    `arenas` are tried in the place of the stored ones.
    """
    video.check_frame(first)
    progress("Loading the model")
    choice = ModelChoice(project, settings.segment, compile=seconds > 0)
    run = choice.new_run()
    stop = min(first + round(seconds * video.fps) + 1, video.frame_count)
    frames = range(first - first % run.stride, stop, run.stride)
    rows = []
    for frame, found in segment_frames(choice, video, frames):
        progress("Segmenting", frames.index(frame), len(frames))
        rows += detection_rows(frame, found)
    # A few seconds are too few to learn appearance from, so no embeddings are stored either.
    tracker = tracker_name(settings.link.tracker, settings.link.options).replace("identity", "motion")
    quick = with_count(choice, video, settings.link).model_copy(update={"tracker": tracker, "appearance": False})
    excerpt = Excerpt(project, video, run, frames, pa.Table.from_pylist(rows, run.columns))
    return excerpt, compute_links(excerpt, quick, progress, arenas=arenas)[1]
