"""A video's annotations: an append-only log of JSON actions, with each mask as a small Zarr array.

No file is ever changed and every name is unique. So a crash cannot damage earlier work, undo is one more action,
and a colleague's folder merges by being copied over this one or next to it.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from storage.annotation_log import (
    Action,
    AnnotatedObject,
    Entry,
    Keypoint,
    Placement,
    Prompt,
    Rename,
    Skeleton,
    Source,
    State,
    StoredMask,
    Stroke,
)
from storage.annotation_replay import Cell, Replay, Step, logged_id
from storage.arrays import open_array, read_array
from storage.damage import despite_damage, finding, left_out
from storage.errors import ADVICE, UserError
from storage.files import Record, atomic, new_id
from storage.labels import Label, ObjectKey
from storage.masks import Mask
from storage.project import Project
from storage.videos import Hash, Video, list_videos, record_path, refuse_if_removed


class Header(Record):
    video_hash: Hash
    video_name: str


def _is_of(project: Project, header: Path, video: Video) -> bool:
    """A damaged header is an error, unless its folder has the name of another video."""
    if (name := header.parent.name) == video.id or not record_path(project, name).is_file():
        return Header.read(header).video_hash == video.hash
    with suppress(UserError), finding({}):  # Nor is that video then left out of what the caller is doing.
        return Header.read(header).video_hash == video.hash
    return False


@dataclass(frozen=True)
class Change:
    """An entry to be written."""

    key: ObjectKey
    frame: int
    state: State
    source: Source = "prompted"
    mask: Mask | None = None
    prompt: Prompt | None = None
    note: str = ""


_actions: dict[str, Action] = {}


@lru_cache(maxsize=20_000)
def _read_runs(path: Path, x0: int, y0: int) -> tuple[bytes, int, int, int, int]:
    """Kept as run lengths, which stay small however large the mask."""
    pixels = np.asarray(read_array(open_array(path)), bool)
    if pixels.ndim != 2 or not pixels.any():
        raise UserError(f"The mask {path} is damaged. {ADVICE}")
    mask = Mask(x0, y0, pixels)
    return mask.encode(), *mask.box


class Annotations:
    """The state of one video's log when it was last read. `refresh` picks up what others have written since.

    What is written through it belongs to `author`, and `undo` and `redo` reach only that author's steps.
    """

    def __init__(self, project: Project, video: Video, root: Path | None = None, author: str = "") -> None:
        self.project, self.video, self.author = project, video, author
        self._root = root or project.annotations
        self._home = self._root / video.id
        self._log: dict[str, Action] = {}
        self._folders: list[Path] = []
        self._names_at: str | None = None
        self._now = self._replayed()
        self.refresh()

    def refresh(self) -> None:
        headers = sorted(self._root.glob("*/video.json"))
        self._folders = [path.parent for path in headers if _is_of(self.project, path, self.video)]
        stored = []
        for folder in self._folders:
            for file in os.scandir(folder / "actions") if (folder / "actions").is_dir() else ():
                if file.name.endswith(".json") and not file.name.startswith("."):
                    if file.path not in _actions:
                        _actions[file.path] = Action.read(Path(file.path))
                    stored.append(_actions[file.path])
        if self._log.keys() - {action.id for action in stored}:  # They were removed, with the video or the annotator.
            self._log = {}
            self._now = self._replayed()
        self._extend([action for action in stored if action.id not in self._log])

    def _extend(self, actions: list[Action]) -> None:
        fresh = sorted({action.id: action for action in actions}.values(), key=lambda action: action.id)
        in_order = not fresh or fresh[0].id > self._newest
        self._log.update((action.id, action) for action in fresh)
        if not (in_order and all(self._now.extend(action) for action in fresh)):
            self._log = dict(sorted(self._log.items()))
            self._now = self._replayed()

    def _replayed(self, *more: Action) -> Replay:
        return Replay([*self._log.values(), *more], self._stored_mask, self._names_at)

    @property
    def _newest(self) -> str:
        return next(reversed(self._log), "")

    @property
    def version(self) -> str:
        """Changes whenever the log does."""
        return f"{len(self._log)}-{self._newest}"

    @property
    def objects(self) -> dict[ObjectKey, AnnotatedObject]:
        return self._now.objects

    @property
    def skeletons(self) -> list[Skeleton]:
        return self._now.skeletons

    @property
    def steps(self) -> dict[str, Step]:
        """Everyone's, by id, in the order in which they began."""
        return self._now.steps

    def lasting_keys(self, key: ObjectKey) -> list[ObjectKey]:
        """What an object can be found by, through `current_key`, whatever it is renamed to."""
        return self._now.members.get(key, [])

    def current_key(self, lasting: ObjectKey, removed_too: bool = False) -> ObjectKey:
        if lasting not in self._now.declared and not removed_too:
            raise UserError("That object has been removed. Choose another, or add one.")
        return self._now.shown_as(lasting)

    def at(self, frame: int) -> dict[ObjectKey, Entry]:
        """Each object's entry in a frame. Of clashing ones, a person's comes before a computed one, then the newer."""
        return {key: entry for key, cell in self._now.cells.get(frame, {}).items() if (entry := cell.entry)}

    def points(self, frame: int) -> dict[ObjectKey, dict[str, Keypoint]]:
        """Each object's keypoints in a frame, by name. One that is not listed is unknown."""
        return {key: dict(cell.points) for key, cell in self._now.cells.get(frame, {}).items() if cell.points}

    def frames(self) -> list[int]:
        return sorted(n for n, cells in self._now.cells.items() if any(c.heads or c.points for c in cells.values()))

    def entries(self) -> list[Entry]:
        return [entry for frame in sorted(self._now.cells) for entry in self.at(frame).values()]

    def clashes(self) -> list[list[Entry]]:
        """Groups of entries for one object and frame that were made independently, as by two people."""
        cells = (cell for _, own in sorted(self._now.cells.items()) for cell in own.values())
        return [cell.heads for cell in cells if len(cell.heads) > 1]

    def mask(self, entry: Entry) -> Mask | None:
        return self._now.mask(entry)

    def _stored_mask(self, entry: Entry) -> Mask | None:
        if entry.mask is None:
            return None
        paths = [folder / "masks.zarr" / entry.mask.array for folder in self._folders]
        return Mask.decode(*_read_runs(next((p for p in paths if p.is_dir()), paths[0]), entry.mask.x0, entry.mask.y0))

    def masks(self, frame: int) -> dict[ObjectKey, Mask]:
        return {key: mask for key, entry in self.at(frame).items() if (mask := self.mask(entry))}

    @contextmanager
    def steady(self) -> Iterator[None]:
        """Read the log afresh, and keep others from changing it."""
        with self.project.lock(f"annotations-{self.video.id}"):
            refuse_if_removed(self.project, self.video)
            if self._root.parent == self.project.evaluation and not self._root.is_dir():
                raise UserError("This annotator has been removed. The history can restore them.")
            self.refresh()
            yield

    def begin_step(self) -> str:
        """Start a step that another process will fill, so that it can be undone from now on."""
        with self.steady():
            self._append(self._action(step := new_id(after=self._newest)))
            return step

    def hold_names(self, step: str | None = None) -> str:
        """For long work: objects keep, here, the names that they had when `step`, or else a new step, began.

        Returns the step. What is written for an object reaches it, whatever it has been renamed to meanwhile.
        """
        self._names_at = step or new_id(after=self._newest)
        self._now = self._replayed()
        return self._names_at

    def write(
        self,
        changes: Iterable[Change] = (),
        objects: Sequence[AnnotatedObject] = (),
        step: str | None = None,
        overrule: bool = False,
        placements: Sequence[Placement] = (),
        skeletons: Sequence[Skeleton] = (),
    ) -> list[Entry]:
        """Store changes as one action, leaving out those of objects that have been removed.

        Unless `overrule`, propagated ones leave alone what a person has entered.
        """
        with self.steady():
            if step in self.steps and self.steps[step].undone:
                raise UserError("It was undone while it ran, so it has stopped.")
            self._make_home()
            declared = [own for item in objects for own in self._declarations(item)]
            logged = {item.key: item.logged_as for item in declared} | {k: m[0] for k, m in self._now.members.items()}

            def cell(key: ObjectKey, frame: int) -> Cell:
                return self._now.cells.get(frame, {}).get(key) or Cell(logged[key])

            entries = []
            for change in (change for change in changes if change.key in logged):
                own = cell(change.key, change.frame)
                if overrule or change.source != "propagated" or all(h.source == "propagated" for h in own.heads):
                    entries.append(self._entry(change, own))
            placed = [
                Placement.of(cell(p.key, p.frame).logged_as, p.frame, p.points) for p in placements if p.key in logged
            ]
            content = {"objects": declared, "entries": entries, "placements": placed, "skeletons": skeletons}
            if any(content.values()):
                self._append(self._action(step, **content))
            return [self._now.shown(entry) for entry in entries]

    def paint(self, key: ObjectKey, frame: int, pixels: Mask, erase: bool = False) -> None:
        """Add pixels to an object's mask, or take them from it."""
        with self.steady():
            cell = self._now.cells.get(frame, {}).get(key) or Cell(self._now.members[key][0])
            stroke = Stroke.of(pixels, erase, cell.entry.id if cell.entry else None)
            if (current := self.mask(cell.entry) if cell.entry else None) or not erase:
                self._make_home()
                mask = stroke.over(current)
                entry = self._entry(Change(key, frame, "mask" if mask else "cleared", mask=mask), cell)
                self._append(self._action(entries=[entry.model_copy(update={"stroke": stroke})]))

    def rename(self, keys: Sequence[ObjectKey], name: str) -> None:
        """Where another object of its label has the name already, an object becomes one with it."""
        with self.steady():
            joined = [*keys, *(ObjectKey(key.label, name) for key in keys)]
            renames = [Rename(**own._asdict(), name=name) for key in joined for own in self.lasting_keys(key)]
            self._append(self._action(renames=renames))

    @property
    def to_undo(self) -> Step | None:
        """The author's latest step that is in force."""
        return next(
            (s for s in reversed(self.steps.values()) if (s.author or "") == self.author and not s.undone), None
        )

    @property
    def to_redo(self) -> Step | None:
        """The last step that the author has undone since doing anything new."""
        return self.steps[steps[-1]] if (steps := self._now.redoable[self.author]) else None

    def undo(self, step: str | None = None) -> bool:
        """Take back the author's latest step, or anyone's by its id."""
        with self.steady():
            return self._toggle("undo", self.steps[step] if step else self.to_undo)

    def redo(self, step: str | None = None) -> bool:
        with self.steady():
            return self._toggle("redo", self.steps[step] if step else self.to_redo)

    def _toggle(self, kind: Literal["undo", "redo"], step: Step | None) -> bool:
        if step is None or step.undone != (kind == "redo"):
            return False
        action = self._action(step.id, kind=kind)
        concerned = {item.logged_as for own in step.actions for item in own.objects}
        if concerned := concerned | {rename.key for own in step.actions for rename in own.renames}:
            together = [concerned, *map(set, self._now.members.values())]
            for key, members in self._replayed(action).members.items():
                if len(members) > 1 and not any(group.issuperset(members) for group in together):
                    raise UserError(f"That would give two objects the name {key.individual}. Rename the other first.")
        self._append(action)
        return True

    def _action(self, step: str | None = None, **content: Any) -> Action:
        # A colleague's clock may run ahead of ours, and the log is replayed in order of id.
        return Action(id=new_id(after=self._newest), step=step or new_id(), author=self.author, **content)

    def _append(self, action: Action) -> None:
        self._make_home()
        action.write(self._home / "actions" / f"{action.id}.json")
        self._extend([action])

    def _make_home(self) -> None:
        if self._home not in self._folders:
            with atomic(self._home / "masks.zarr" / "zarr.json") as temporary:
                temporary.write_text('{"zarr_format": 3, "node_type": "group", "attributes": {}}', encoding="utf-8")
            Header(video_hash=self.video.hash, video_name=self.video.name).write(self._home / "video.json")
            self._folders.append(self._home)

    def _declarations(self, item: AnnotatedObject) -> list[AnnotatedObject]:
        """An object as the log knows it."""
        if members := self.lasting_keys(item.key):
            change = {"label": item.label, "colour": item.colour, "removed": item.removed}
            return [self._now.declared[member].model_copy(update=change) for member in members]
        return [item.model_copy(update={"alias": f"{item.individual[:150]} #{new_id()}"})]

    def _entry(self, change: Change, cell: Cell) -> Entry:
        entry_id, seen = new_id(), [logged_id(head) for head in cell.heads]
        return Entry(
            id=entry_id,
            label=cell.logged_as.label,
            individual=cell.logged_as.individual,
            frame=change.frame,
            state=change.state,
            source=change.source,
            mask=self._store(entry_id, change.mask) if change.mask else None,
            prompt=change.prompt,
            note=change.note,
            replaces=seen,
            follows=[tip for tip in cell.tips if tip not in seen],
        )

    def _store(self, name: str, mask: Mask) -> StoredMask:
        import zarr

        with atomic(self._home / "masks.zarr" / name) as temporary:
            zarr.create_array(
                temporary,
                data=mask.pixels,
                chunks=mask.pixels.shape,
                chunk_key_encoding={"name": "default", "separator": "."},
                dimension_names=("y", "x"),
                attributes={"x0": mask.x0, "y0": mask.y0},
            )
        return StoredMask(array=name, x0=mask.x0, y0=mask.y0)


@despite_damage
def annotated_videos(project: Project, root: Path | None = None) -> list[Annotations]:
    """The annotations of every video of the project that has any."""
    headers, damaged = (root or project.annotations).glob("*/video.json"), left_out()
    hashes = {Header.read(path).video_hash for path in headers if path.parent.name not in damaged}
    return [Annotations(project, video, root) for video in list_videos(project) if video.hash in hashes]


def newest_keypoints(skeletons: Iterable[Skeleton]) -> dict[str, tuple[str, ...]]:
    newest = {skeleton.label: skeleton.names for skeleton in sorted(skeletons, key=lambda skeleton: skeleton.id)}
    return {label: names for label, names in sorted(newest.items()) if names}


def project_skeletons(project: Project) -> list[Skeleton]:
    return [skeleton for annotations in annotated_videos(project) for skeleton in annotations.skeletons]


def project_keypoints(project: Project) -> dict[str, tuple[str, ...]]:
    """The names of the keypoints of each label that has some."""
    return newest_keypoints(project_skeletons(project))


def project_labels(project: Project) -> dict[str, Label]:
    labels: dict[str, Label] = {}
    for annotations in annotated_videos(project):
        labels.update({item.label.name: item.label for item in annotations.objects.values()})
    return dict(sorted(labels.items()))
