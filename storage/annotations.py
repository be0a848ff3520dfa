"""A video's annotations: an append-only log of JSON actions, with each mask as a small Zarr array.

No file is ever changed and every name is unique. So a crash cannot damage earlier work, undo is one more action,
and a colleague's folder merges by being copied over this one or next to it.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import FiniteFloat

from storage.arrays import open_array, read_array
from storage.errors import ADVICE, UserError
from storage.files import Id, Record, atomic, new_id
from storage.labels import Colour, Label, Name, ObjectKey
from storage.masks import Mask
from storage.project import Project
from storage.videos import Hash, Video, list_videos

# An object with no entry in a frame is unknown there. "flagged" is unknown with a reason; "cleared" deletes.
State = Literal["mask", "absent", "flagged", "cleared"]
Source = Literal["prompted", "propagated", "model"]


class Prompt(Record):
    """What a person gave SAM 2: (x, y, include) points, a box, and an outline as a mask prompt.

    `window` (x0, y0, width, height) is the part of the frame that SAM 2 was shown.
    """

    points: tuple[tuple[float, float, bool], ...] = ()
    box: tuple[float, float, float, float] | None = None
    outline: tuple[tuple[float, float], ...] = ()
    window: tuple[int, int, int, int] | None = None


class StoredMask(Record):
    array: Id
    x0: int
    y0: int


class Entry(Record):
    """What is known of one object in one frame."""

    id: Id
    label: Name
    individual: Name
    frame: int
    state: State
    source: Source
    mask: StoredMask | None = None
    prompt: Prompt | None = None
    note: str = ""
    replaces: tuple[Id, ...] = ()

    @property
    def key(self) -> ObjectKey:
        return ObjectKey(self.label, self.individual)


class AnnotatedObject(Record):
    label: Label
    individual: Name
    colour: Colour
    removed: bool = False

    @property
    def key(self) -> ObjectKey:
        return ObjectKey(self.label.name, self.individual)


class Keypoint(Record):
    """`at` is None for one that is hidden. A `carried` one came along with a mask, and no person has checked it."""

    at: tuple[FiniteFloat, FiniteFloat] | None = None
    carried: bool = False


class Placement(Record):
    """Changes to some of one object's keypoints in one frame. None takes a keypoint away."""

    label: Name
    individual: Name
    frame: int
    points: dict[Name, Keypoint | None]

    @classmethod
    def of(cls, key: ObjectKey, frame: int, points: Mapping[str, Keypoint | None]) -> "Placement":
        return cls(label=key.label, individual=key.individual, frame=frame, points=points)


class Skeleton(Record):
    """A label's keypoints. Of all that a project's videos hold for one label, the newest counts."""

    id: Id
    label: Name
    names: tuple[Name, ...]


class Action(Record):
    """One file of the log. Actions of one `step` (a click, a whole propagation) are undone together."""

    id: Id
    step: Id
    kind: Literal["do", "undo", "redo"] = "do"
    objects: tuple[AnnotatedObject, ...] = ()
    entries: tuple[Entry, ...] = ()
    skeletons: tuple[Skeleton, ...] = ()
    placements: tuple[Placement, ...] = ()


class Header(Record):
    video_hash: Hash
    video_name: str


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
    """The state of one video's log when it was last read. `refresh` picks up what others have written since."""

    def __init__(self, project: Project, video: Video, root: Path | None = None) -> None:
        self.project, self.video = project, video
        self._root = root or project.annotations
        self._home = self._root / video.id
        self._log: dict[str, Action] = {}
        self._folders: list[Path] = []
        self.objects: dict[ObjectKey, AnnotatedObject] = {}
        self._heads: dict[int, dict[ObjectKey, list[Entry]]] = {}
        self.skeletons: list[Skeleton] = []
        self._points: dict[int, dict[ObjectKey, dict[str, Keypoint]]] = {}
        self._undoable: list[str] = []
        self._redoable: list[str] = []
        self.refresh()

    def refresh(self) -> None:
        headers = sorted(self._root.glob("*/video.json"))
        self._folders = [path.parent for path in headers if Header.read(path).video_hash == self.video.hash]
        fresh = []
        for folder in self._folders:
            for file in os.scandir(folder / "actions") if (folder / "actions").is_dir() else ():
                if file.name.endswith(".json") and not file.name.startswith("."):
                    if file.path not in _actions:
                        _actions[file.path] = Action.read(Path(file.path))
                    if _actions[file.path].id not in self._log:
                        fresh.append(_actions[file.path])
        self._extend(fresh)

    def _extend(self, actions: list[Action]) -> None:
        actions = sorted({action.id: action for action in actions}.values(), key=lambda action: action.id)
        in_order = not actions or actions[0].id > next(reversed(self._log), "")
        self._log.update((action.id, action) for action in actions)
        if in_order and all(action.kind == "do" for action in actions) and not (actions and self._redoable):
            for action in actions:
                self._apply(action)
        else:
            self._replay()

    def _replay(self) -> None:
        self._log = dict(sorted(self._log.items()))
        undone: set[str] = set()
        self._redoable = []
        for action in self._log.values():
            if action.kind == "undo":
                undone.add(action.step)
                self._redoable.append(action.step)
            elif action.kind == "redo":
                undone.discard(action.step)
                self._redoable = [step for step in self._redoable if step != action.step]
            else:
                self._redoable = []
        self.objects, self._heads, self._undoable = {}, {}, []
        self.skeletons, self._points = [], {}
        for action in self._log.values():
            if action.kind == "do" and action.step not in undone:
                self._apply(action)

    def _apply(self, action: Action) -> None:
        if action.step in self._undoable:
            self._undoable.remove(action.step)
        self._undoable.append(action.step)
        for declared in action.objects:
            if declared.removed:
                self.objects.pop(declared.key, None)
            else:
                self.objects[declared.key] = declared
        for entry in action.entries:
            heads = self._heads.setdefault(entry.frame, {})
            # What an entry does not name as replaced was written without its author knowing: both stay.
            rivals = [head for head in heads.get(entry.key, []) if head.id not in entry.replaces]
            heads[entry.key] = rivals if entry.state == "cleared" else [*rivals, entry]
        self.skeletons += action.skeletons
        for placed in action.placements:
            own = self._points.setdefault(placed.frame, {}).setdefault(ObjectKey(placed.label, placed.individual), {})
            for name, point in placed.points.items():
                if point is None:
                    own.pop(name, None)
                elif not point.carried or own.get(name, point).carried:
                    own[name] = point

    @property
    def version(self) -> str:
        """Changes whenever the log does."""
        return f"{len(self._log)}-{next(reversed(self._log), '')}"

    @property
    def latest_frame(self) -> int | None:
        """Where the last change was made; for an undo or redo, where the step that it concerns began."""
        actions = list(self._log.values())
        if actions and actions[-1].kind != "do":
            actions = [action for action in reversed(actions) if action.step == actions[-1].step]
        for action in reversed(actions):
            if action.entries:
                return action.entries[0].frame
            for placed in action.placements:
                if not any(point and point.carried for point in placed.points.values()):
                    return placed.frame
        return None

    def at(self, frame: int) -> dict[ObjectKey, Entry]:
        """Each object's entry in a frame. Of clashing ones, a person's comes before a computed one, then the newer."""
        return {
            key: max(heads, key=lambda entry: (entry.source == "prompted", entry.id))
            for key, heads in self._heads.get(frame, {}).items()
            if heads and key in self.objects
        }

    def points(self, frame: int) -> dict[ObjectKey, dict[str, Keypoint]]:
        """Each object's keypoints in a frame, by name. One that is not listed is unknown."""
        return {key: dict(own) for key, own in self._points.get(frame, {}).items() if own and key in self.objects}

    def frames(self) -> list[int]:
        return sorted(frame for frame in {*self._heads, *self._points} if self.at(frame) or self.points(frame))

    def entries(self) -> list[Entry]:
        return [entry for frame in sorted(self._heads) for entry in self.at(frame).values()]

    def clashes(self) -> list[list[Entry]]:
        """Groups of entries for one object and frame that were made independently, as by two people."""
        return [
            heads
            for frame in sorted(self._heads)
            for key, heads in self._heads[frame].items()
            if len(heads) > 1 and key in self.objects
        ]

    def mask(self, entry: Entry) -> Mask | None:
        if entry.mask is None:
            return None
        paths = [folder / "masks.zarr" / entry.mask.array for folder in self._folders]
        return Mask.decode(*_read_runs(next((p for p in paths if p.is_dir()), paths[0]), entry.mask.x0, entry.mask.y0))

    def masks(self, frame: int) -> dict[ObjectKey, Mask]:
        return {key: mask for key, entry in self.at(frame).items() if (mask := self.mask(entry))}

    def write(
        self,
        changes: Iterable[Change] = (),
        objects: Sequence[AnnotatedObject] = (),
        step: str | None = None,
        overrule: bool = False,
        placements: Sequence[Placement] = (),
        skeletons: Sequence[Skeleton] = (),
    ) -> list[Entry]:
        """Store changes as one action. Unless `overrule`, propagated ones leave alone what a person has entered."""
        with self.project.lock(f"annotations-{self.video.id}"):
            self.refresh()
            self._make_home()
            entries = []
            for change in changes:
                heads = self._heads.get(change.frame, {}).get(change.key, [])
                if not overrule and change.source == "propagated" and any(h.source != "propagated" for h in heads):
                    continue
                entries.append(self._entry(change, heads))
            content = {"objects": objects, "entries": entries, "placements": placements, "skeletons": skeletons}
            if any(content.values()):
                self._append(Action(id=new_id(), step=step or new_id(), **content))
            return entries

    def undo(self) -> bool:
        return self._toggle("undo")

    def redo(self) -> bool:
        return self._toggle("redo")

    def _toggle(self, kind: Literal["undo", "redo"]) -> bool:
        with self.project.lock(f"annotations-{self.video.id}"):
            self.refresh()
            steps = self._undoable if kind == "undo" else self._redoable
            if not steps:
                return False
            self._make_home()
            self._append(Action(id=new_id(), step=steps[-1], kind=kind))
            return True

    def _append(self, action: Action) -> None:
        # A colleague's clock may run ahead of ours, and the log is replayed in order of id.
        action = action.model_copy(update={"id": new_id(after=next(reversed(self._log), ""))})
        action.write(self._home / "actions" / f"{action.id}.json")
        self._extend([action])

    def _make_home(self) -> None:
        if self._home not in self._folders:
            with atomic(self._home / "masks.zarr" / "zarr.json") as temporary:
                temporary.write_text('{"zarr_format": 3, "node_type": "group", "attributes": {}}', encoding="utf-8")
            Header(video_hash=self.video.hash, video_name=self.video.name).write(self._home / "video.json")
            self._folders.append(self._home)

    def _entry(self, change: Change, heads: list[Entry]) -> Entry:
        entry_id = new_id()
        return Entry(
            id=entry_id,
            label=change.key.label,
            individual=change.key.individual,
            frame=change.frame,
            state=change.state,
            source=change.source,
            mask=self._store(entry_id, change.mask) if change.mask else None,
            prompt=change.prompt,
            note=change.note,
            replaces=tuple(head.id for head in heads),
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


def annotated_videos(project: Project, root: Path | None = None) -> list[Annotations]:
    """The annotations of every video of the project that has any."""
    hashes = {Header.read(path).video_hash for path in (root or project.annotations).glob("*/video.json")}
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
