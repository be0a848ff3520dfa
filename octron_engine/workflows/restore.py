"""Use cases: list a project's history, and take a step of it back."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from pydantic import ValidationError

from octron_engine.workflows import remove
from storage import evaluation, history, results, runs
from storage.analysis_settings import Chosen
from storage.annotations import Annotations
from storage.arenas import Arenas
from storage.dashboards import Saved
from storage.errors import UserError
from storage.files import Record, first_problem
from storage.history import Change, Step
from storage.history_records import reverted
from storage.individuals import Register
from storage.patterns import Classes
from storage.project import Project
from storage.setups import Setup
from storage.videos import Video, list_videos, read_or_stand_in, record_path

# The records that are stored with `history.write`, and the lock of each.
LOCKS: dict[type[Record], str] = {
    Setup: "setups",
    Arenas: "arenas",
    Saved: "dashboards",
    Chosen: "settings",
    Register: "individuals",
    Classes: "classes",
}


@dataclass(frozen=True)
class Restored:
    """`step` is the restoring itself, which can be taken back in turn."""

    step: Step

    def __str__(self) -> str:
        return "\n".join([*(f"{line}." for line in self.step.lines), f"History step {self.step.name} can undo this."])


def list_steps(project: Project) -> list[Step]:
    """Newest first."""
    steps = [step for step_id in history.step_ids(project) if (step := history.read_step(project, step_id))]
    entered = {own.after for step in steps for own in step.changes if own.kind == "run" and not own.restores}
    steps += [step for video in list_videos(project) for step in _runs(project, video, entered)]
    return sorted(steps, key=lambda step: step.id, reverse=True)


def _runs(project: Project, video: Video, entered: Collection[object]) -> Iterator[Step]:
    """A step for each run that has none in the history, as those of a bundle or of an earlier release have not."""
    for earlier, run_id in pairwise([None, *runs.run_ids(project, video)]):
        if run_id and run_id not in entered:
            with suppress(UserError):
                run = runs.read_run(project, video, run_id)
                line = results.run_change(
                    project, video, runs.read_run(project, video, earlier) if earlier else None, run
                )
                about = {"video_id": video.id, "video": video.name, "before": earlier, "after": run_id}
                yield Step((Change(id=run_id, step=run_id, created=run.created, kind="run", lines=(line,), **about),))


def taken_back(steps: list[Step]) -> set[str]:
    """The ids of those that a later step took back, unless that was itself taken back. `steps` are newest first."""
    undone: set[str] = set()
    for step in steps:
        if step.id not in undone and step.restores:
            undone.add(step.restores)
    return undone


def restore(project: Project, step: str, replace: bool = False) -> Restored:
    """Put back what the step of this name replaced or removed, and take away what it added.

    Whatever else has changed since stays. If a part cannot come back, the rest does, and then a `UserError` says why.
    Before it replaces tracks that have been proofread since the step, it raises `Unconfirmed`, unless `replace`.
    """
    with project.lock("restore"):
        steps = list_steps(project)
        if not (found := next((own for own in steps if step.strip().lower() in (own.name, own.id)), None)):
            raise UserError(f"The history has no step {step}.")
        again, problems = found.id in taken_back(steps), dict[str, None]()
        _refuse_other_pixels(found, steps)
        if not replace:
            _ask(project, found)
        with history.step(_title(found), restores=found.id) as own:
            for change in reversed(found.changes):
                try:
                    _take_back(project, change, again)
                except UserError as error:
                    problems[str(error)] = None
    if problems:
        raise UserError("\n".join([*problems, *([str(Restored(own.done()))] if own.changes else [])]))
    if not own.changes:
        raise UserError("There is nothing to restore: what that step changed is already as it was before.")
    return Restored(own.done())


def _refuse_other_pixels(step: Step, steps: list[Step]) -> None:
    """Places from before a video with wide pixels came would land elsewhere in its picture."""
    videos = {change.video_id for change in step.changes if change.kind != "video"}
    for change in (change for later in steps if later.id >= step.id for change in later.changes):
        if change.kind == "pixels" and change.video_id in videos:
            raise UserError(f"That step is in the pixels that {change.video} had before its file was added.")


def _ask(project: Project, step: Step) -> None:
    replaced = {change.video_id for change in step.changes if change.kind in ("run", "video")}
    videos = [video for video in list_videos(project) if video.id in replaced]
    results.ask_before_replacing(project, videos, "Taking this step back replaces them.", since=step.changes[-1].id)


def _title(step: Step) -> str:
    verb, _, subject = step.title.partition(": ") if step.restores else ("", "", step.title)
    return f"{'Did again' if verb == 'Took back' else 'Took back'}: {subject}"


def _take_back(project: Project, change: Change, again: bool) -> None:
    record = record_path(project, change.video_id) if change.video_id else None
    video = None
    if record and record.is_file():
        video = read_or_stand_in(record, change.video) if change.kind == "video" else Video.read(record)
    if change.kind in ("video", "model", "annotator"):
        _whole(project, change, video, again)
    elif change.kind in ("record", "file") and (video or not record):
        (_record if change.kind == "record" else _file)(project, change, video)
    elif video:
        OF_VIDEO[change.kind](project, change, video)
    elif not again:
        raise UserError(f"{change.video} has been removed. Restore it first.")


def _path(project: Project, change: Change) -> Path:
    if change.place is None:
        raise UserError("That step of the history is damaged.")
    return project.root / change.place


def _record(project: Project, change: Change, video: Video | None) -> None:
    path, kind = _path(project, change), next((own for own in LOCKS if own.__name__ == change.subject), None)
    if kind is None:
        raise UserError("That step was made by a newer octron-lab. Upgrade to restore it.")
    with project.lock(LOCKS[kind]):
        try:
            old, new = kind.model_validate(change.before), kind.model_validate(change.after)
            now = new if path.is_file() else kind()  # A damaged file is taken to be as the step left it.
            with suppress(UserError, FileNotFoundError):
                now = kind.read(path)
            restored = reverted(old, new, now)
        except ValidationError as error:
            where = f" in {change.video}" if video else ""
            raise UserError(f"That does not fit what has changed since{where}: {first_problem(error)}.") from error
        history.write(project, path, restored, video)


def _file(project: Project, change: Change, video: Video | None) -> None:
    path = _path(project, change)
    if not change.kept:
        history.remove_file(project, path, change.subject, video)
    elif not (path.is_file() and path.read_bytes() == history.kept_at(project, change, change.kept[0]).read_bytes()):
        with history.replacing(project, path, change.subject, video):
            history.put_back(project, change)


def _whole(project: Project, change: Change, video: Video | None, again: bool) -> None:
    """A video, model or annotator. One that is there again has either been restored already, or been added anew."""
    path = _path(project, change)
    # A video that came back before its annotator has left their folder with nothing but its paintings.
    present = (path if change.kind == "video" else path / f"{change.kind}.json").is_file()
    if change.kept:
        if again and present:
            return
        _refuse_namesake(project, change)
    if video:
        remove.remove_video(project, video, replaced=bool(change.kept))
    elif present:
        (remove.remove_model if change.kind == "model" else remove.remove_annotator)(project, path)
    if change.kept:
        line = change.lines[0].replace("Removed", "Restored", 1)
        kept = history.kept_at(project, change, change.kept[0])
        video = read_or_stand_in(kept, change.video) if change.kind == "video" else None
        with project.lock(f"{change.kind}s"), history.recording(project, change.kind, line, video=video, path=path):
            history.put_back(project, change)


def _refuse_namesake(project: Project, change: Change) -> None:
    kept = history.kept_at(project, change, change.kept[0])
    if change.kind == "video":
        name = change.video
        taken = any(video.name == name and video.id != change.video_id for video in list_videos(project))
    elif change.kind == "annotator":
        name = evaluation.Person.read(kept / "annotator.json").name
        others = (own for own in evaluation.annotators(project) if own.root != _path(project, change))
        taken = any(own.name.lower() == name.lower() for own in others)
    else:
        return
    if taken:
        raise UserError(f"The project now has another {change.kind} called {name}. Remove that one first.")


def _run(project: Project, change: Change, video: Video) -> None:
    if change.before is not None or runs.chosen_id(project, video) == change.after:  # Later tracks are not its to take.
        results.choose_run(project, video, None if change.before is None else str(change.before))


def _rename(project: Project, change: Change, video: Video) -> None:
    if change.after in results.read_tracks(project, video, ["individual"])["individual"].unique().to_pylist():
        remove.rename(project, video, str(change.after), str(change.before))


def _rate(project: Project, change: Change, video: Video) -> None:
    from octron_engine.video.add import set_rate

    set_rate(project, video, change.before if isinstance(change.before, int | float) else None)


def _annotations(project: Project, change: Change, video: Video) -> None:
    """A step of the annotations' own log: `after` names one that came into force, and `before` one that was undone."""
    log, undo = Annotations(project, video), change.after is not None
    if (step := log.steps.get(str(change.after or change.before))) and step.undone != undo:
        line = f"{'Undid' if undo else 'Restored'} the imported labels"
        with history.recording(project, "annotations", line, video=video, before=change.after, after=change.before):
            (log.undo if undo else log.redo)(step.id)


OF_VIDEO: dict[str, Callable[[Project, Change, Video], None]] = {
    "run": _run,
    "rename": _rename,
    "rate": _rate,
    "annotations": _annotations,
}
