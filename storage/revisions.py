"""Applying what a person changed to what is stored now, so that what they left alone stays as others left it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from storage import history
from storage.arenas import Arena, read_arenas, save_arenas
from storage.errors import UserError
from storage.project import Project
from storage.setups import Stimulus, Zone, read_setup, update_setups
from storage.videos import Video, unused_name

Shape = TypeVar("Shape", Zone, Arena)


@dataclass(frozen=True)
class Revision(Generic[Shape]):
    """A zone or dish as it was shown, and as it is wanted. A new one has no `before`, and a removed one no `after`."""

    before: Shape | None
    after: Shape | None


def _place(shapes: Sequence[Shape], wanted: Shape, by_name: bool) -> int | None:
    """Where a shape is, though it may have been renamed since or, with `by_name`, moved."""
    likeness = [(own.outline == wanted.outline, by_name and own.name == wanted.name) for own in shapes]
    return likeness.index(max(likeness)) if any(map(any, likeness)) else None


def revised(shapes: Sequence[Shape], revisions: Sequence[Revision[Shape]], elsewhere: bool = False) -> list[Shape]:
    """With `elsewhere`, the shapes are another video's. One that only shares a name is that video's own, and stays."""
    result: dict[int, Shape | None] = dict(enumerate(shapes))
    missing = []
    for revision in revisions:
        before, after = revision.before, revision.after
        if before and (at := _place(shapes, before, not elsewhere)) is not None:
            changed = {field: value for field, value in after or () if value != getattr(before, field)}
            result[at] = after and shapes[at].model_copy(update=changed)
        elif after and after not in shapes:
            missing.append((before, after))
    kept = [shape for shape in result.values() if shape]
    for before, after in missing:
        taken = {shape.name for shape in kept} if elsewhere else set()
        if not (before and before.name in taken):
            kept.append(after.model_copy(update={"name": unused_name(after.name, taken)}))
    return kept


def _for_each(
    stored: Mapping[Video, Sequence[Shape]], video: Video, revisions: Sequence[Revision[Shape]]
) -> dict[Video, list[Shape]]:
    results = {each: revised(shapes, revisions, each != video) for each, shapes in stored.items()}
    for each, shapes in results.items():
        if twice := [name for name, count in Counter(shape.name for shape in shapes).items() if count > 1]:
            raise UserError(f"Nothing was saved, as {each.name} would have two called {twice[0]}. Choose another name.")
    return results


def _kept_own(
    results: Mapping[Video, Sequence[Shape]], video: Video, revisions: Sequence[Revision[Shape]]
) -> list[str]:
    given = {shape.name: shape.outline for own in revisions for shape in (own.before, own.after) if shape}
    return [
        f"{other.name} keeps its own {shape.name}."
        for other, shapes in results.items()
        for shape in shapes
        if other != video and given.get(shape.name, shape.outline) != shape.outline
    ]


def revise_zones(
    project: Project, video: Video, revisions: Sequence[Revision[Zone]], others: Sequence[Video] = ()
) -> list[str]:
    """Change a video's zones, and the same zones of `others`. Returns a note for each namesake that was left alone."""
    with project.lock("setups"):
        results = _for_each({each: read_setup(project, each).zones for each in (video, *others)}, video, revisions)
        update_setups(project, {each: {"zones": zones} for each, zones in results.items()})
    return _kept_own(results, video, revisions)


def revise_arenas(
    project: Project, video: Video, revisions: Sequence[Revision[Arena]], others: Sequence[Video] = ()
) -> list[str]:
    """As `revise_zones`, for dishes."""
    with project.lock("setups"), history.step():
        results = _for_each({each: read_arenas(project, each) for each in (video, *others)}, video, revisions)
        for each, arenas in results.items():
            save_arenas(project, each, arenas)
    return _kept_own(results, video, revisions)


@dataclass(frozen=True)
class Trial:
    """The trial window, and each stimulus's name and time. A form may hold a stimulus whose time is not yet typed."""

    start_s: float = 0.0
    stop_s: float | None = None
    stimuli: tuple[tuple[str, float | None], ...] = ()

    @classmethod
    def of(cls, project: Project, video: Video) -> "Trial":
        setup = read_setup(project, video)
        return cls(setup.start_s, setup.stop_s, tuple((own.name, own.time_s) for own in setup.stimuli))


def revise_trials(project: Project, videos: Sequence[Video], before: Trial, after: Trial) -> None:
    """Give the videos each end of the window that changed, add the stimuli that came, and remove those that went."""
    ends = {end: getattr(after, end) for end in ("start_s", "stop_s") if getattr(after, end) != getattr(before, end)}
    gone, come = set(before.stimuli) - set(after.stimuli), [own for own in after.stimuli if own not in before.stimuli]

    def changes(video: Video) -> dict[str, object]:
        stimuli = dict.fromkeys([*(own for own in Trial.of(project, video).stimuli if own not in gone), *come])
        listed = [dict(zip(Stimulus.model_fields, own, strict=True)) for own in stimuli]
        return ends | ({"stimuli": listed} if gone or come else {})

    with project.lock("setups"):
        update_setups(project, {video: changes(video) for video in videos})
