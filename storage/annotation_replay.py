"""What a log of annotations comes to. Any step may be undone, and the steps after it keep their effect."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from storage.annotation_log import Action, AnnotatedObject, Entry, Keypoint, Placement, Skeleton
from storage.errors import UserError
from storage.files import digest
from storage.labels import ObjectKey
from storage.masks import Mask


@dataclass
class Step:
    """What one undo takes back."""

    id: str
    author: str | None
    actions: list[Action] = field(default_factory=list)
    undone: bool = False

    @property
    def created(self) -> datetime:
        return datetime.fromtimestamp(int(self.actions[0].id[:13], 16) // 10**6, UTC)

    @property
    def frames(self) -> list[int]:
        """Those that it changed, in the order of the changes."""
        changed = (own.frame for action in self.actions for own in action.entries or action.placements)
        return list(dict.fromkeys(changed))


@dataclass
class Cell:
    """One object in one frame. Several `heads` are a clash. `tips` are the entries that no other comes after."""

    logged_as: ObjectKey
    heads: list[Entry] = field(default_factory=list)
    tips: list[str] = field(default_factory=list)
    applied: str | None = None
    points: dict[str, Keypoint] = field(default_factory=dict)

    @property
    def entry(self) -> Entry | None:
        """Of clashing entries, a person's comes before a computed one, and then the newer."""
        return max(self.heads, key=lambda entry: (entry.source == "prompted", entry.id), default=None)


def logged_id(entry: Entry) -> str:
    """A stroke that now lies on another mask than it was painted on has a longer id than it has in the log."""
    return entry.id.partition("-")[0]


def _undone(log: Iterable[Action]) -> set[str]:
    last = {action.step: action.kind for action in log if action.kind != "do"}
    return {step for step, kind in last.items() if kind == "undo"}


def _names(log: Sequence[Action]) -> dict[ObjectKey, str]:
    names, undone = dict[ObjectKey, str](), _undone(log)
    for action in log:
        for item in action.objects:
            names.setdefault(item.logged_as, item.individual)
        names.update((rename.key, rename.name) for rename in action.renames if action.step not in undone)
    return names


class Replay:
    """The state after `log`, which is in order of id. Objects have the names that they had in the step `names_at`."""

    def __init__(self, log: Sequence[Action], read: Callable[[Entry], Mask | None], names_at: str | None) -> None:
        self._read, self._undone = read, _undone(log)
        self._names = _names([a for a in log if names_at is None or a.id < names_at or a.step == names_at])
        self._earlier: dict[str, tuple[str, ...]] = {}
        self._repainted: dict[str, Mask] = {}
        self.steps: dict[str, Step] = {}
        self.redoable: dict[str | None, list[str]] = defaultdict(list)
        self.skeletons: list[Skeleton] = []
        self.cells: dict[int, dict[ObjectKey, Cell]] = {}
        self.declared = self._declared(log)
        self.objects: dict[ObjectKey, AnnotatedObject] = {}
        self.members: dict[ObjectKey, list[ObjectKey]] = {}  # What the log calls each object; several after a merge.
        for logged, item in self.declared.items():
            key = self.shown_as(logged)
            members = self.members.setdefault(key, [])
            members.insert(0 if item.key == key else len(members), logged)
            self.objects[key] = self.declared[members[0]].model_copy(
                update={"individual": key.individual, "alias": None}
            )
        for action in log:
            self._apply(action)

    def extend(self, action: Action) -> bool:
        """Go on with the next action. Returns False, with nothing done, if it changes what earlier ones come to."""
        if action.kind != "do" or action.objects or action.renames or set(action.annotated) - self.declared.keys():
            return False
        self._apply(action)
        return True

    def shown_as(self, logged: ObjectKey) -> ObjectKey:
        return ObjectKey(logged.label, self._names.get(logged, logged.individual))

    def shown(self, entry: Entry) -> Entry:
        return entry.model_copy(update={"individual": self.shown_as(entry.key).individual})

    def mask(self, entry: Entry) -> Mask | None:
        return self._repainted.get(entry.id) or self._read(entry)

    def _declared(self, log: Sequence[Action]) -> dict[ObjectKey, AnnotatedObject]:
        """An object stays as long as anyone's work on it does, even if its adding is undone."""
        declared, known = dict[ObjectKey, AnnotatedObject](), dict[ObjectKey, AnnotatedObject]()
        for action in log:
            known.update((item.logged_as, item) for item in action.objects if not item.removed)
            if action.step in self._undone:
                continue
            for item in action.objects:
                if item.removed:
                    declared.pop(item.logged_as, None)
                else:
                    declared[item.logged_as] = item
            for key in action.annotated if action.author is not None else ():
                if key in known:
                    declared.setdefault(key, known[key])
        return declared

    def _apply(self, action: Action) -> None:
        if action.kind != "do":
            for steps in self.redoable.values():
                steps[:] = [step for step in steps if step != action.step]
            if action.kind == "undo" and action.step in self.steps:
                self.redoable[action.author].append(action.step)
            return
        in_force = action.step not in self._undone
        if action.step not in self.steps:
            self.steps[action.step] = Step(action.step, action.author, undone=not in_force)
            self.redoable[action.author].clear()
        self.steps[action.step].actions.append(action)
        for entry in action.entries:
            self._earlier[entry.id] = earlier = (*entry.replaces, *entry.follows)
            if cell := self._cell(entry.key, entry.frame):
                cell.tips = [*(tip for tip in cell.tips if tip not in earlier), entry.id]
                if in_force:
                    self._enter(cell, entry)
        if in_force:
            self.skeletons += action.skeletons
            for placed in action.placements:
                if cell := self._cell(placed.key, placed.frame):
                    self._place(cell, placed)

    def _cell(self, logged: ObjectKey, frame: int) -> Cell | None:
        if logged not in self.declared:
            return None
        return self.cells.setdefault(frame, {}).setdefault(self.shown_as(logged), Cell(logged))

    def _comes_after(self, entry: Entry, other: str) -> bool:
        waiting, visited = [entry.id], set[str]()
        while waiting:
            earlier = self._earlier.get(waiting.pop(), ())
            if other in earlier:
                return True
            waiting += set(earlier) - visited
            visited.update(earlier)
        return False

    def _enter(self, cell: Cell, entry: Entry) -> None:
        # What an entry does not come after was written without its author knowing: both stay.
        rivals = [head for head in cell.heads if not self._comes_after(entry, logged_id(head))]
        returned = [head for head in cell.heads if head not in rivals and logged_id(head) not in entry.replaces]
        if entry.source == "propagated" and any(head.source != "propagated" for head in returned):
            return
        in_turn = not rivals and (cell.applied is None or self._comes_after(entry, cell.applied))
        cell.applied, cell.logged_as = entry.id, entry.key
        if in_turn:
            entry = self._repaint(entry, cell.entry)
        cell.heads = rivals if entry.state == "cleared" else [*rivals, self.shown(entry)]

    def _repaint(self, entry: Entry, base: Entry | None) -> Entry:
        """A stroke goes onto whatever now lies under it, so that undoing one stroke leaves the later ones."""
        if entry.stroke is None or entry.stroke.on == (under := base.id if base else None):
            return entry
        if base and entry.stroke.erase and not base.mask:
            return base
        try:
            mask = entry.stroke.over(self.mask(base) if base else None)
        except (UserError, ValueError):  # A damaged file must not make the whole log unreadable.
            return entry
        if mask is None:
            return entry.model_copy(update={"state": "cleared"})
        self._repainted[own := f"{entry.id}-{digest(under)}"] = mask
        return entry.model_copy(update={"id": own, "state": "mask", "mask": entry.mask or (base and base.mask)})

    @staticmethod
    def _place(cell: Cell, placed: Placement) -> None:
        cell.logged_as = placed.key
        for name, point in placed.points.items():
            if point is None:
                cell.points.pop(name, None)
            elif not point.carried or cell.points.get(name, point).carried:
                cell.points[name] = point
