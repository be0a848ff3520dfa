"""Use cases: take videos, 3D trials, models, annotators and lasting names out of a project, into its history."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from storage import evaluation, history, individuals, results
from storage.annotations import Header
from storage.clocks import group_path, views_ahead
from storage.errors import UserError
from storage.in_use import refuse_if_used
from storage.models import model_ids
from storage.project import Project
from storage.tracked import tracked_videos
from storage.videos import (
    Video,
    every_video,
    find_video,
    own_copies,
    read_or_stand_in,
    record_path,
    recorded_videos,
    refuse_if_removed,
)


@dataclass(frozen=True)
class Removed:
    """`step` is the one to restore, to have it all back."""

    step: history.Step

    def __str__(self) -> str:
        return "\n".join([*(f"{line}." for line in self.step.lines), f"History step {self.step.name} can restore it."])


def remove(
    project: Project,
    videos: Iterable[str | Path | Video] = (),
    models: Iterable[str] = (),
    annotators: Iterable[str] = (),
    names: Iterable[str] = (),
) -> Removed:
    """Remove all of these as one step, or none if any is refused. A 3D trial is named among the `videos`."""
    found = list(dict.fromkeys(own if isinstance(own, Video) else _named(project, own) for own in videos))
    models = _among(models, model_ids(project), "model") if models else []
    people = {own.name: own.root for own in evaluation.annotators(project)} if annotators else {}
    annotators = _among(annotators, list(people), "annotator")
    names = _among(names, list(individuals.read_individuals(project)), "lasting name") if names else []
    if not (every := [*(video.name for video in found), *models, *annotators, *names]):
        raise UserError("Say what to remove.")
    for name in every:
        refuse_if_used(project, name)
    for video in found:
        _refuse_if_viewed(project, video, found)
    with history.step(f"Removed {', '.join(every)}" if len(every) > 1 or names else "") as step:
        for video in sorted(found, key=lambda video: not group_path(project, video).is_file()):
            remove_video(project, video)
        for model in models:
            remove_model(project, project.models / model)
        for annotator in annotators:
            remove_annotator(project, people[annotator])
        for name in names:
            _remove_name(project, name)
    return Removed(step.done())


def _named(project: Project, name: str | Path) -> Video:
    return next((own for own in every_video(project) if own.name == str(name)), None) or find_video(project, name)


def _among(wanted: Iterable[str], known: Sequence[str], noun: str) -> list[str]:
    chosen = list(dict.fromkeys(wanted))
    if unknown := [name for name in chosen if name not in known]:
        raise UserError(f"There is no {noun} {unknown[0]}. The project has: {', '.join(known) or 'none'}.")
    return chosen


def _refuse_if_viewed(project: Project, video: Video, going: Sequence[Video] = ()) -> None:
    for trial in recorded_videos(project)[0]:
        try:
            views = views_ahead(project, trial)
        except UserError:  # A damaged trial must not keep anything from being removed, least of all itself.
            continue
        if trial not in going and video.name in views:
            raise UserError(f"{video.name} is a view of the 3D trial {trial.name}. Remove that first, or with it.")


def remove_video(project: Project, video: Video, replaced: bool = False) -> None:
    """With its set-up, annotations and results. A file that is only linked stays where it is."""
    refuse_if_used(project, video.name)
    if not replaced:
        _refuse_if_viewed(project, video)
    with project.lock("videos"), results.steady(project, video), project.lock(f"annotations-{video.id}"):
        refuse_if_removed(project, video)
        copies = own_copies(project, read_or_stand_in(record := record_path(project, video.id), video.name))
        paths = [record, *project.videos.glob(f"{video.id}.*.json"), *_annotation_folders(project, video), *copies]
        paths += [*project.lake.glob(f"*/video_id={video.id}"), *project.lake.glob(f"_changing/{video.id}")]
        paths += project.analyses.glob(f"pattern/*/crops/{video.id}.zarr")
        noun = "3D trial" if group_path(project, video).is_file() else "video"
        history.set_aside(project, "video", f"Removed the {noun} {video.name}", list(dict.fromkeys(paths)), video)
    for copy in copies:
        with suppress(OSError):
            copy.parent.rmdir()


def _annotation_folders(project: Project, video: Video) -> list[Path]:
    """The project's, any that colleagues have put beside it, and each annotator's."""
    folders = []
    for header in (*project.annotations.glob("*/video.json"), *project.evaluation.glob("*/*/video.json")):
        with suppress(UserError):
            if header.parent.name == video.id or Header.read(header).video_hash == video.hash:
                folders.append(header.parent)
    return folders


def remove_model(project: Project, folder: Path) -> None:
    """The tracks that it made stay, with their masks."""
    refuse_if_used(project, folder.name)
    with project.lock("models"):
        history.set_aside(project, "model", f"Removed the model {folder.name}", [folder])


def remove_annotator(project: Project, folder: Path) -> None:
    """With their paintings."""
    with project.lock("annotators"):
        name = evaluation.Person.read(folder / "annotator.json").name
        history.set_aside(project, "annotator", f"Removed the annotator {name}", [folder])


def _remove_name(project: Project, name: str) -> None:
    """With its metadata. The animal gets a number in each video, so that it no longer counts as one across them."""
    from octron_engine.track.names import numbered_names

    for video in tracked_videos(project):
        seen = results.read_tracks(project, video, ["individual", "label"]).group_by(["individual", "label"])
        labels = {row["individual"]: row["label"] for row in seen.aggregate([]).to_pylist()}
        if name in labels and (segmentation := results.current_segmentation(project, video)):
            kinds = {label.name: label.kind for label in segmentation.run.labels}
            if not individuals.is_numbered(name, kinds.values()):
                taken = {*labels, *individuals.read_individuals(project)}
                rename(project, video, name, next(numbered_names(kinds[labels[name]], taken)))
    individuals.remove_individual(project, name)


def rename(project: Project, video: Video, old: str, new: str) -> None:
    """Rename an animal in a video's tracks, as part of a step of the history."""
    from octron_engine.track.review.proofread import Proofreader

    with history.recording(project, "rename", f"Renamed “{old}” to “{new}”", video=video, before=old, after=new):
        Proofreader(project, video).rename(old, new)
