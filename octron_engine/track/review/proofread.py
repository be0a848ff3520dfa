"""Use cases: correct a video's tracks. Each is one entry in the log, and can be undone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pandas as pd

from octron_engine.track.names import numbered_names
from octron_engine.track.review.queue import refresh_queue
from storage import results
from storage.edits import END, Edit, EditKind, in_force
from storage.errors import UserError
from storage.files import new_id, now
from storage.individuals import is_numbered, update_individuals
from storage.labels import Label
from storage.project import Project
from storage.videos import Video


@dataclass(frozen=True)
class Proofreader:
    project: Project
    video: Video

    def _run(self) -> results.LinkRun:
        if (run := results.current_run(self.project, self.video)) is None:
            raise UserError(f"{self.video.name} has not been tracked yet.")
        return run

    def history(self) -> list[Edit]:
        """The edits in force, oldest first."""
        return in_force(results.edit_log(self.project, self.video, self._run()))

    def _labels(self) -> dict[str, Label]:
        segmentation = results.current_segmentation(self.project, self.video)
        return {label.name: label for label in segmentation.run.labels} if segmentation else {}

    @contextmanager
    def _editing(self, *names: str) -> Iterator[pd.DataFrame]:
        """The observed rows, which nobody else can change meanwhile. Checks that the names can be one animal's."""
        self._run()
        with results.steady(self.project, self.video):
            columns = ["frame", "label", "individual", "arena", "detection"]
            rows = results.read_tracks(self.project, self.video, columns)
            rows = rows.filter(rows["detection"].is_valid()).to_pandas(strings_to_categorical=True)
            for name in names:
                if not (rows.individual == name).any():
                    raise UserError(f"{self.video.name} has no individual called {name}.")
            own, labels = rows[rows.individual.isin(names)], self._labels()
            if len(set(names)) < len(names):
                raise UserError("Choose two different individuals.")
            if len({labels[label].kind for label in own.label.unique()}) > 1 or own.arena.nunique() > 1:
                raise UserError(f"{' and '.join(names)} are of different kinds or in different arenas.")
            yield rows
        refresh_queue(self.project, self.video)

    def _append(self, kind: EditKind, description: str, **fields: Any) -> None:
        edit = Edit(id=new_id(), created=now(), kind=kind, description=description, **fields)
        results.append_edit(self.project, self.video, self._run(), edit)

    def swap(self, individual: str, other: str, frame: int) -> None:
        """Exchange two names from this frame on."""
        self.video.check_frame(frame)
        with self._editing(individual, other) as rows:
            anchors = _around(rows, [individual, other], frame - 1, frame)
            self._append(
                "swap",
                f"Swapped {individual} and {other} from frame {frame}",
                individual=individual,
                other=other,
                first=frame,
                anchors=anchors,
            )

    def split(self, individual: str, frame: int) -> str:
        """From this frame on it is another animal. Returns that one's name."""
        with self._editing(individual) as rows:
            own = rows[rows.individual == individual]
            if not own.frame.min() < frame <= own.frame.max():
                raise UserError(
                    f"{individual} is tracked from frame {own.frame.min()} to {own.frame.max()}; split it in there."
                )
            name = next(numbered_names(self._labels()[own.label.iloc[0]].kind, set(rows.individual.unique())))
            anchors = _around(rows, [individual], frame - 1, frame)
            self._append(
                "rename",
                f"Split {name} from {individual} at frame {frame}",
                individual=individual,
                other=name,
                first=frame,
                anchors=anchors,
            )
        return name

    def merge(self, individual: str, into: str) -> None:
        with self._editing(individual, into) as rows:
            both = rows[rows.individual.isin([individual, into])]
            if len(twice := both.frame[both.duplicated(["frame", "label"])]):
                raise UserError(
                    f"{individual} and {into} are both seen in {twice.nunique()} frames, from {twice.min()} to "
                    f"{twice.max()}, so they cannot be one animal. Delete one of them there first."
                )
            changes = both.frame[both.individual != both.individual.shift()].iloc[1:].unique()
            anchors = tuple({a for frame in changes[:200] for a in _around(both, [individual, into], frame - 1, frame)})
            self._append(
                "rename", f"Merged {individual} into {into}", individual=individual, other=into, anchors=anchors
            )

    def rename(self, individual: str, name: str, frame: int = 0) -> None:
        """`frame` is where the person recognised it."""
        name = name.strip()
        if not 0 < len(name) <= 200:
            raise UserError("A name needs 1 to 200 characters.")
        with self._editing(individual) as rows:
            if (rows.individual == name).any():
                raise UserError(f"{self.video.name} already has a {name}. Swap or merge the two instead.")
            anchors = _around(rows, [individual], frame, frame)
            self._append(
                "rename", f"Renamed {individual} to {name}", individual=individual, other=name, anchors=anchors
            )
        if not is_numbered(name, {label.kind for label in self._labels().values()}):
            update_individuals(self.project, {name: {}})

    def delete(self, individual: str, first: int = 0, last: int = END) -> None:
        with self._editing(individual) as rows:
            frames = rows.frame[(rows.individual == individual) & rows.frame.between(first, last)]
            if frames.empty:
                raise UserError(f"{individual} is not seen in those frames.")
            self._append(
                "delete",
                f"Deleted {individual} in frames {frames.min()} to {frames.max()}",
                individual=individual,
                first=first,
                last=last,
            )

    def interpolate(self, individual: str, first: int, last: int) -> None:
        """Fill every gap of this individual that reaches into these frames, along a straight line."""
        with self._editing(individual) as rows:
            segmentation, anchors = results.current_segmentation(self.project, self.video), []
            assert segmentation
            for _, own in rows[rows.individual == individual].groupby("label", observed=True):
                frames, detections = own.frame.to_numpy(), own.detection.to_numpy()
                gaps = (
                    (frames[1:] - frames[:-1] > segmentation.run.stride) & (frames[1:] > first) & (frames[:-1] < last)
                )
                anchors += [
                    end for pair in zip(detections[:-1][gaps], detections[1:][gaps], strict=True) for end in pair
                ]
            if not anchors:
                raise UserError(f"{individual} has no gap there with a sighting on both sides.")
            self._append(
                "interpolate",
                f"Filled {individual}'s gaps in frames {first} to {last}",
                individual=individual,
                first=first,
                last=last,
                anchors=anchors,
            )

    def confirm(self, individuals: Sequence[str], first: int, last: int) -> None:
        """Vouch that these identities are right through these frames. A new solve must keep them."""
        with self._editing(*individuals) as rows:
            anchors = _around(rows, individuals, first, last)
            self._append(
                "confirm",
                f"Confirmed {' and '.join(individuals)} in frames {first} to {last}",
                first=first,
                last=last,
                anchors=anchors,
            )

    def undo(self) -> str:
        with self._editing():
            if not (history := self.history()):
                raise UserError("There is no edit to undo.")
            self._append("undo", f"Undid: {history[-1].description}", undoes=history[-1].id)
        return history[-1].description


def _around(rows: pd.DataFrame, names: Sequence[str], before: int, after: int) -> tuple[int, ...]:
    """For each name and label, the last detection up to one frame and the first from another."""
    own = rows[rows.individual.isin(names)]
    sides = (
        own[own.frame <= before].drop_duplicates(["individual", "label"], keep="last"),
        own[own.frame >= after].drop_duplicates(["individual", "label"]),
    )
    return tuple(sorted({int(detection) for side in sides for detection in side.detection}))
