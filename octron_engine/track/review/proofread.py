"""Use cases: correct a video's tracks. Each is one entry in the log, which it returns, and can be undone."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd

from octron_engine.track.names import numbered_names
from octron_engine.track.observations import current_result
from octron_engine.track.review import EditAction
from octron_engine.track.review.moments import Moment
from octron_engine.track.review.queue import refresh_queue
from octron_engine.track.review.rebase import without
from storage import results
from storage.edits import END, RENAMING, Edit, EditKind, in_force
from storage.errors import UserError
from storage.files import new_id, now
from storage.individuals import is_numbered, update_individuals
from storage.project import Project
from storage.videos import Video


def edit(
    project: Project,
    video: Video,
    action: EditAction,
    names: Sequence[str] = (),
    first: int = 0,
    last: int | None = None,
) -> Edit:
    """Call the `Proofreader` method named `action`. Only delete, interpolate and confirm take a `last` frame."""
    if action not in get_args(EditAction):
        raise UserError(f"There is no edit {action}. Choose from: {', '.join(get_args(EditAction))}.")
    if last is not None and action not in ("delete", "interpolate", "confirm"):
        raise UserError(f"{action} runs to the end of the video, so it takes no --to.")
    method: Callable[..., Edit] = getattr(Proofreader(project, video), action)
    last = video.frame_count - 1 if last is None else last
    match action, len(names):
        case ("swap" | "rename", 2) | ("split", 1):
            return method(*names, first)
        case ("merge", 2) | ("undo", 0):
            return method(*names)
        case "delete" | "interpolate", 1:
            return method(*names, first, last)
        case "confirm", count if count:
            return method(names, first, last)
    raise UserError(f"That is the wrong number of names for {action}. See: octron-lab edit --help")


def new_edit(kind: EditKind, description: str, **fields: Any) -> Edit:
    """An `Edit` made now, with any of its other fields."""
    return Edit(id=new_id(), created=now(), kind=kind, description=description, **fields)


@dataclass(frozen=True)
class Proofreader:
    """Its edits belong to `author`. With what a page has `seen`, it refuses names that have changed meaning since."""

    project: Project
    video: Video
    author: str = ""
    seen: tuple[str, tuple[Edit, ...]] | None = None

    def as_now_seen(self) -> "Proofreader":
        return replace(self, seen=(current_result(self.project, self.video)[0].id, tuple(self.history())))

    def _check_seen(self, names: Sequence[str]) -> None:
        if self.seen is None:
            return
        run, history = self.as_now_seen().seen or self.seen
        since = [edit for edit in set(history) ^ set(self.seen[1]) if edit.kind in RENAMING]
        if run != self.seen[0] or any(edit.individual in names or edit.other in names for edit in since):
            raise UserError("Nothing was done, because these tracks have just been changed elsewhere. Look again.")

    def history(self) -> list[Edit]:
        """The edits in force, oldest first."""
        return in_force(results.edit_log(self.project, self.video, current_result(self.project, self.video)[0]))

    def answers(self, moment: Moment) -> dict[EditAction, Callable[[], Edit]]:
        """The edits that can answer a moment's question, ready to be made. The first says that all is right."""
        names, span = moment.individuals, (moment.start_frame, moment.stop_frame)
        lasts = moment.stop_frame > moment.start_frame
        offers: list[tuple[EditAction, bool, tuple[object, ...]]] = [
            ("confirm", True, (names, *span)),
            ("swap", moment.kind == "crossing", (*names, moment.frame)),
            ("interpolate", moment.kind == "missing" and lasts, (*names, *span)),
            ("split", moment.kind in ("jump", "missing") and lasts, (*names, moment.frame)),
            ("delete", moment.kind in ("size", "mask"), (*names, *span)),
            ("delete", moment.kind == "extra" and bool(names), (*names,)),
        ]
        return {action: partial(getattr(self, action), *arguments) for action, fits, arguments in offers if fits}

    def _kinds(self) -> dict[str, str]:
        return {label.name: label.kind for label in current_result(self.project, self.video)[1].run.labels}

    @contextmanager
    def _editing(self, *names: str) -> Iterator[pd.DataFrame]:
        """The observed rows, which nobody else can change meanwhile. Checks that the names can be one animal's."""
        with results.steady(self.project, self.video):
            self._check_seen(names)
            kinds, columns = self._kinds(), ["frame", "label", "individual", "arena", "detection"]
            rows = results.read_tracks(self.project, self.video, columns)
            rows = rows.filter(rows["detection"].is_valid()).to_pandas(strings_to_categorical=True)
            for name in names:
                if not (rows.individual == name).any():
                    raise UserError(f"{self.video.name} has no individual called {name}.")
            own = rows[rows.individual.isin(names)]
            if len(set(names)) < len(names):
                raise UserError("Choose two different individuals.")
            if len({kinds[label] for label in own.label.unique()}) > 1 or own.arena.nunique() > 1:
                raise UserError(f"{' and '.join(names)} are of different kinds or in different arenas.")
            yield rows
        with suppress(OSError, UserError):  # The edit is made. Whoever next reads the queue works it out.
            refresh_queue(self.project, self.video)

    def _append(self, kind: EditKind, description: str, **fields: Any) -> Edit:
        run, _ = current_result(self.project, self.video)
        results.append_edit(self.project, self.video, run, new_edit(kind, description, author=self.author, **fields))
        return results.edit_log(self.project, self.video, run)[-1]

    def swap(self, individual: str, other: str, frame: int) -> Edit:
        """Exchange two names from this frame on."""
        self.video.check_frame(frame)
        with self._editing(individual, other) as rows:
            anchors = _around(rows, [individual, other], frame - 1, frame)
            done = f"Swapped {individual} and {other} from frame {frame}"
            return self._append("swap", done, individual=individual, other=other, first=frame, anchors=anchors)

    def split(self, individual: str, frame: int) -> Edit:
        """From this frame on it is another animal, whose name is the edit's `other`."""
        with self._editing(individual) as rows:
            own = rows[rows.individual == individual]
            if not (first := own.frame.min()) < frame <= (last := own.frame.max()):
                raise UserError(f"{individual} is tracked from frame {first} to {last}; split it in there.")
            name = next(numbered_names(self._kinds()[own.label.iloc[0]], set(rows.individual.unique())))
            anchors = _around(rows, [individual], frame - 1, frame)
            done = f"Split {name} from {individual} at frame {frame}"
            return self._append("rename", done, individual=individual, other=name, first=frame, anchors=anchors)

    def merge(self, individual: str, into: str) -> Edit:
        """Make one animal of two that are never seen together."""
        with self._editing(individual, into) as rows:
            both = rows[rows.individual.isin([individual, into])]
            if len(twice := both.frame[both.duplicated(["frame", "label"])]):
                raise UserError(
                    f"{individual} and {into} are both seen in {twice.nunique()} frames, from {twice.min()} to "
                    f"{twice.max()}, so they cannot be one animal. Delete one of them there first."
                )
            changes = both.frame[both.individual != both.individual.shift()].iloc[1:].unique()
            anchors = tuple({a for frame in changes[:200] for a in _around(both, [individual, into], frame - 1, frame)})
            done = f"Merged {individual} into {into}"
            return self._append("rename", done, individual=individual, other=into, anchors=anchors)

    def rename(self, individual: str, name: str, frame: int = 0) -> Edit:
        """`frame` is where the person recognised it."""
        name = name.strip()
        if not 0 < len(name) <= 200:
            raise UserError("A name needs 1 to 200 characters.")
        with self._editing(individual) as rows:
            if (rows.individual == name).any():
                raise UserError(f"{self.video.name} already has a {name}. Swap or merge the two instead.")
            anchors, done = _around(rows, [individual], frame, frame), f"Renamed {individual} to {name}"
            if not is_numbered(name, self._kinds().values()):  # First, so that nothing can fail once the edit is made.
                update_individuals(self.project, {name: {}})
            return self._append("rename", done, individual=individual, other=name, anchors=anchors)

    def delete(self, individual: str, first: int = 0, last: int = END) -> Edit:
        """Take this individual's masks in these frames out of the tracks."""
        with self._editing(individual) as rows:
            frames = rows.frame[(rows.individual == individual) & rows.frame.between(first, last)]
            if frames.empty:
                raise UserError(f"{individual} is not seen in those frames.")
            done = f"Deleted {individual} in frames {frames.min()} to {frames.max()}"
            return self._append("delete", done, individual=individual, first=first, last=last)

    def interpolate(self, individual: str, first: int, last: int) -> Edit:
        """Fill every gap of this individual that reaches into these frames, along a straight line."""
        with self._editing(individual) as rows:
            stride, anchors = current_result(self.project, self.video)[1].run.stride, []
            for _, own in rows[rows.individual == individual].groupby("label", observed=True):
                frames = own.frame.to_numpy()
                gaps = np.flatnonzero((np.diff(frames) > stride) & (frames[1:] > first) & (frames[:-1] < last))
                anchors += own.detection.to_numpy()[gaps[:, None] + (0, 1)].ravel().tolist()
            if not anchors:
                raise UserError(f"{individual} has no gap there with a sighting on both sides.")
            done = f"Filled {individual}'s gaps in frames {first} to {last}"
            return self._append("interpolate", done, individual=individual, first=first, last=last, anchors=anchors)

    def confirm(self, individuals: Sequence[str], first: int, last: int) -> Edit:
        """Vouch that these identities are right through these frames. A new solve must keep them."""
        with self._editing(*individuals) as rows:
            done = f"Confirmed {' and '.join(individuals)} in frames {first} to {last}"
            anchors = _around(rows, individuals, first, last)
            return self._append("confirm", done, first=first, last=last, anchors=anchors)

    def undo(self, edit_id: str | None = None) -> Edit:
        """Withdraw the author's latest edit, or anyone's by its id. Later edits stay with their animals."""
        with self._editing():
            history = self.history()
            own = [edit for edit in history if (edit.id == edit_id if edit_id else edit.author == self.author)]
            if not own:
                others = " Others' edits can be undone on the Review page, under Edits." * bool(history)
                raise UserError("That edit has been undone." if edit_id else f"There is no edit to undo.{others}")
            rewrites = without(self.project, self.video, history, own[-1])
            return self._append("undo", f"Undid: {own[-1]}", undoes=own[-1].id, rewrites=rewrites)


def _around(rows: pd.DataFrame, names: Sequence[str], before: int, after: int) -> tuple[int, ...]:
    """For each name and label, the last detection up to one frame and the first from another."""
    own = rows[rows.individual.isin(names)]
    sides = (
        own[own.frame <= before].drop_duplicates(["individual", "label"], keep="last"),
        own[own.frame >= after].drop_duplicates(["individual", "label"]),
    )
    return tuple(sorted({int(detection) for side in sides for detection in side.detection}))
