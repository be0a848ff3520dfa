"""Use cases: a person corrects a mask of a tracked video, and the correction is carried through its stretch."""

from octron_engine.core.objects import declarations
from octron_engine.core.outcome import Outcome
from octron_engine.core.progress import Progress, silent
from octron_engine.segment.ladder.order import default_budget_s
from octron_engine.settings import AnnotateSettings, LinkSettings, SamSettings, SegmentSettings, TrackSettings
from octron_engine.track.observations import current_result
from octron_engine.track.track import TrackResult, track
from storage import results
from storage.annotations import Annotations
from storage.errors import UserError
from storage.labels import ObjectKey
from storage.project import Project
from storage.verdicts import read_verdict
from storage.videos import Video

TAUGHT_FRAMES = 6  # Around each correction, these join the annotations, for the next model to learn from.


def begin_correction(annotations: Annotations, individual: str, frame: int) -> ObjectKey:
    """The object under which to correct an animal's mask. All the animals in the frame become objects of the video.

    Training then knows that the frame holds others, and does not take them for background.
    """
    project, video = annotations.project, annotations.video
    labels = {label.name: label for label in current_result(project, video)[1].run.labels}
    rows = results.read_tracks(project, video, ["frame", "label", "individual", "area"]).to_pandas()
    own = rows[rows.individual == individual].groupby("label").area.median()
    if own.empty:
        raise UserError(f"{video.name} has no individual called {individual}.")
    present = rows[(rows.frame == frame) | (rows.individual == individual)].drop_duplicates(["label", "individual"])
    wanted = [(labels[label], name) for label, name in zip(present.label, present.individual, strict=True)]
    if fresh := declarations(annotations, wanted):
        annotations.write(objects=[item.model_copy(update={"from_tracks": True}) for item in fresh])
    return ObjectKey(own.idxmax(), individual)


def corrected_frames(project: Project, video: Video) -> list[int]:
    """Those in which a person has made or struck out a mask since the video was tracked."""
    since = current_result(project, video)[0].id
    entries = Annotations(project, video).entries()
    return sorted({e.frame for e in entries if e.is_correction and e.id > since})


def carry_corrections(project: Project, video: Video, progress: Progress = silent) -> list[Outcome[TrackResult]]:
    """Track the video again as before, with its corrections. Edits are carried over, and the earlier result is kept."""
    from octron_engine.annotate.annotate import propagate  # It loads PyTorch.

    (run, masks), annotations = current_result(project, video), Annotations(project, video)
    if masks.run.model.startswith("imported") or not masks.run.masks:
        raise UserError(f"The masks of {video.name} were not made here. Train a model, and track it.")
    if starts := [frame for frame in corrected_frames(project, video) if annotations.masks(frame)]:
        propagate(project, video, starts, AnnotateSettings(frames=TAUGHT_FRAMES), progress)
    segment, link = SegmentSettings(**masks.run.settings), LinkSettings(**run.settings)
    asked = read_verdict(masks)
    settings = TrackSettings(
        segment=segment,
        link=link,
        method="sam2" if asked and asked.method == "sam2" else "auto",
        budget=(asked and asked.budget) or default_budget_s(video) / 60,  # With none, a named model would stay alone.
        sam=SamSettings(size=asked.sam) if asked else SamSettings(),
    )
    return track(project, [video], settings, progress, replace=True)
