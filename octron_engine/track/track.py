"""Use case: from videos to stored tracks."""

from collections.abc import Sequence
from functools import partial

import pyarrow.compute as pc

from octron_engine.outcome import Outcome, attempt
from octron_engine.progress import Progress, silent
from octron_engine.segment.inference import ModelChoice, segment_video
from octron_engine.settings import TrackSettings
from octron_engine.track.link import counts_by_kind, link_video
from octron_engine.track.trackers import tracker_name
from storage import results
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
    videos = list_videos(project) if videos is None else videos
    if not videos:
        raise UserError("There are no videos to track. Add some first.")
    choice = ModelChoice(project, settings.segment)
    tracker_name(settings.link.tracker, settings.link.options)
    counts_by_kind(choice.labels, settings.link.animals)

    def one(video: Video) -> str:
        segmentation = segment_video(choice, video, progress)
        link_video(segmentation, settings.link, progress)
        return _describe(segmentation, settings)

    return [attempt(video.name, partial(one, video)) for video in videos]


def _describe(segmentation: Segmentation, settings: TrackSettings) -> str:
    labels = segmentation.run.labels
    tracks = results.read_tracks(segmentation.project, segmentation.video, ["frame", "label", "individual"])
    tracks = tracks.filter(pc.field("label").isin([label.name for label in labels if label.role != "scenery"] or [""]))
    individuals = len(tracks["individual"].unique())
    if not individuals:
        return "no animal was found. Annotate a few frames of this video and train again."
    present = len(tracks.group_by(["frame", "individual"]).aggregate([])) / individuals / len(segmentation.frames)
    message = f"{individuals} individual{'s' * (individuals > 1)}, "
    message += f"seen in {present:.1%} of {len(segmentation.frames)} frames."
    expected = sum(counts_by_kind(labels, settings.link.animals).values())
    if expected and expected != individuals:
        message += f" {expected} were expected."
    if damaged := segmentation.damaged_frames():
        message += f" {len(damaged)} damaged frames, between {damaged[0]} and {damaged[-1]}, are gaps."
    return message
