"""Use case: from videos to stored tracks."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from octron_engine.core.outcome import Outcome, attempt
from octron_engine.core.progress import Progress, silent
from octron_engine.segment.inference import ModelChoice
from octron_engine.segment.parts import Cluster, segment_video, started
from octron_engine.settings import TrackSettings
from octron_engine.track.link import counts_by_kind, link_video
from octron_engine.track.review.carry import CarriedEdits
from octron_engine.track.review.queue import Quality, quality
from octron_engine.track.trackers import tracker_name
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video, list_videos


@dataclass(frozen=True)
class TrackResult:
    """`frames` is how many were visited, and `damaged` lists those that could not be decoded."""

    video: Video
    quality: Quality
    carried: CarriedEdits
    frames: int
    damaged: list[int]

    def __str__(self) -> str:
        if not (count := self.quality.individuals):
            return f"no animal was found. Annotate a few frames of this video and train again. {self.carried}".strip()
        message = f"{count} individual{'s' * (count > 1)}"
        if self.quality.expected not in (None, count):
            message += f" of the {self.quality.expected} expected"
        message += f", seen in {self.quality.coverage:.1%} of {self.frames} frames. "
        message += f"Doubtful moments to review: {self.quality.doubtful_moments}."
        if damaged := self.damaged:
            message += f" {len(damaged)} damaged frames, between {damaged[0]} and {damaged[-1]}, are gaps."
        return f"{message} {self.carried}".strip()


def track(
    project: Project,
    videos: Sequence[Video] | None = None,
    settings: TrackSettings = TrackSettings(),
    progress: Progress = silent,
) -> list[Outcome[TrackResult]]:
    """Segment and link videos, by default all. A video that fails is reported, and the rest go on."""
    videos = [video for video in list_videos(project) if video.location] if videos is None else videos
    if not videos:
        raise UserError("There are no videos to track. Add some first.")
    choice = ModelChoice(project, settings.segment)
    tracker_name(settings.link.tracker, settings.link.options)
    counts_by_kind(choice.labels, settings.link.animals)

    def one(video: Video) -> TrackResult:
        masks = segment_video(choice, video, progress, cluster)
        carried = link_video(masks, settings.link, progress)
        return TrackResult(video, quality(project, video), carried, len(masks.frames), masks.damaged_frames())

    with Cluster(settings.cluster, choice) if settings.cluster else nullcontext() as cluster:
        for video in videos if cluster else ():  # The workers go on to the next video while this one is linked.
            assert cluster
            cluster.submit(started(choice, video, progress))
        return [attempt(video.name, partial(one, video)) for video in videos]
