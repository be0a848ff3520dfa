"""Use case: from videos to stored tracks."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from octron_engine.core.outcome import Outcome, attempt
from octron_engine.core.progress import Progress, silent
from octron_engine.segment.inference import ModelChoice
from octron_engine.segment.ladder.masks import best_masks
from octron_engine.segment.parts import Cluster, started
from octron_engine.settings import TrackSettings
from octron_engine.track.finished import is_finished, order_for, with_count
from octron_engine.track.link import counts_by_kind, link_video
from octron_engine.track.review.carry import CarriedEdits
from octron_engine.track.review.queue import Quality, quality
from octron_engine.track.trackers import tracker_name
from storage import history, results
from storage.errors import UserError
from storage.in_use import using
from storage.project import Project
from storage.tracked import result_of
from storage.verdicts import read_verdict
from storage.videos import Video, list_videos


@dataclass(frozen=True)
class TrackResult:
    """`frames` is how many were visited, and `damaged` lists those that could not be decoded.

    With `kept`, the video already had this result, and nothing was done.
    """

    video: Video
    quality: Quality
    carried: CarriedEdits
    frames: int
    damaged: list[int]
    notes: tuple[str, ...] = ()
    kept: bool = False

    def __str__(self) -> str:
        if self.kept:
            return "already tracked, so it was left as it is. Name it to track it again."
        if not (count := self.quality.individuals):
            return f"no animal was found. Annotate a few frames of this video and train again. {self.carried}".strip()
        message = f"{count} individual{'s' * (count > 1)}"
        if self.quality.expected not in (None, count):
            message += f" of the {self.quality.expected} expected"
        message += f", seen in {self.quality.coverage:.1%} of {self.frames} frames. "
        if self.quality.masks_by:
            estimate = "" if self.quality.mask_iou is None else f"; estimated IoU {self.quality.mask_iou:.2f}"
            said = f"Masks by {self.quality.masks_by}{estimate}.", self.quality.masks_warning, *self.notes
            message += "".join(f"{sentence} " for sentence in said if sentence)
        message += f"Doubtful moments to review: {self.quality.doubtful_moments}."
        if damaged := self.damaged:
            message += f" {len(damaged)} damaged frames, between {damaged[0]} and {damaged[-1]}, are gaps."
        return f"{message} {self.carried}".strip()


def track(
    project: Project,
    videos: Sequence[Video] | None = None,
    settings: TrackSettings = TrackSettings(),
    progress: Progress = silent,
    replace: bool = False,
) -> list[Outcome[TrackResult]]:
    """Segment and link videos, by default all that lack this result. One that fails is reported, and the rest go on.

    Without a count of animals, each keeps its last. If any has been proofread, it asks first, unless `replace`.
    """
    named = videos is not None
    videos = [video for video in list_videos(project) if video.location] if videos is None else videos
    if not videos:
        raise UserError("There are no videos to track. Add some first.")
    choice = ModelChoice(project, settings.segment)
    tracker_name(settings.link.tracker, settings.link.options)
    counts_by_kind(choice.labels, settings.link.animals)
    wanted = [video for video in videos if named or not is_finished(choice, video, settings)]
    if not replace:
        ask_before_tracking(project, wanted)

    def one(video: Video) -> TrackResult:
        if video in wanted:
            masks = best_masks(order_for(choice, video, settings), progress, cluster)
            carried = link_video(masks, with_count(choice, video, settings.link), progress)
        else:
            masks, carried = result_of(project, video), CarriedEdits()
        seen = len(masks.frames), masks.damaged_frames(), verdict.notes if (verdict := read_verdict(masks)) else ()
        return TrackResult(video, quality(project, video), carried, *seen, kept=video not in wanted)

    used = [video.name for video in wanted] + ([] if settings.segment.weights else [choice.model.id])
    title = f"Tracked {wanted[0].name}" + f" and {len(wanted) - 1} more" * (len(wanted) > 1) if wanted else ""
    workers = Cluster(settings.cluster, choice) if settings.cluster else nullcontext()
    with using(project, "Tracking", used), history.step(title), workers as cluster:
        for video in wanted if cluster else ():  # The workers go on to the next video while this one is linked.
            assert cluster
            cluster.submit(started(choice, video, progress))
        return [attempt(video.name, partial(one, video)) for video in videos]


def ask_before_tracking(project: Project, videos: Sequence[Video]) -> None:
    """Raise `Unconfirmed` if tracking these would replace proofread tracks."""
    consequence = "Tracking again carries the edits over, but may change identities between them."
    results.ask_before_replacing(project, videos, consequence)
