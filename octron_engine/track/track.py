"""Use case: from videos to stored tracks."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from octron_engine.core.outcome import Outcome, attempt
from octron_engine.core.progress import Progress, silent
from octron_engine.segment.inference import ModelChoice
from octron_engine.segment.parts import Cluster, segment_video, started
from octron_engine.settings import TrackSettings
from octron_engine.track.link import counts_by_kind, link_video
from octron_engine.track.review.queue import quality
from octron_engine.track.trackers import tracker_name
from storage.detections import Segmentation
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video, list_videos


def track(
    project: Project,
    videos: Sequence[Video] | None = None,
    settings: TrackSettings = TrackSettings(),
    progress: Progress = silent,
) -> list[Outcome]:
    """Segment and link videos, by default all. A video that fails is reported, and the rest go on."""
    videos = [video for video in list_videos(project) if video.location] if videos is None else videos
    if not videos:
        raise UserError("There are no videos to track. Add some first.")
    choice = ModelChoice(project, settings.segment)
    tracker_name(settings.link.tracker, settings.link.options)
    counts_by_kind(choice.labels, settings.link.animals)

    def one(video: Video) -> str:
        segmentation = segment_video(choice, video, progress, cluster)
        edits = link_video(segmentation, settings.link, progress)
        return f"{_describe(segmentation)} {edits}".strip()

    with Cluster(settings.cluster, choice) if settings.cluster else nullcontext() as cluster:
        for video in videos if cluster else ():  # The workers go on to the next video while this one is linked.
            assert cluster
            cluster.submit(started(choice, video, progress))
        return [attempt(video.name, partial(one, video)) for video in videos]


def _describe(segmentation: Segmentation) -> str:
    summary = quality(segmentation.project, segmentation.video)
    if not (count := summary["individuals"]):
        return "no animal was found. Annotate a few frames of this video and train again."
    message = f"{count} individual{'s' * (count > 1)}"
    if summary["expected"] not in (None, count):
        message += f" of the {summary['expected']} expected"
    message += f", seen in {summary['coverage']:.1%} of {len(segmentation.frames)} frames. "
    message += f"Doubtful moments to review: {summary['doubtful_moments']}."
    if damaged := segmentation.damaged_frames():
        message += f" {len(damaged)} damaged frames, between {damaged[0]} and {damaged[-1]}, are gaps."
    return message
