"""The records of a video's log of annotations."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Literal

from pydantic import FiniteFloat

from storage.files import Id, Record
from storage.labels import Colour, Label, Name, ObjectKey
from storage.masks import Box, Mask, union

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


class Stroke(Record):
    """The pixels that were painted or erased, as the run lengths of their box, and the entry that they were put on."""

    box: Box
    runs: str
    erase: bool
    on: Id | None

    @classmethod
    def of(cls, mask: Mask, erase: bool, on: str | None) -> "Stroke":
        return cls(box=mask.box, runs=b64encode(mask.encode()).decode(), erase=erase, on=on)

    def over(self, base: Mask | None) -> Mask | None:
        own = Mask.decode(b64decode(self.runs), *self.box)
        return (base and base.without(own)) if self.erase else union([own, base or own])


class Entry(Record):
    """What is known of one object in one frame.

    It `replaces` the entries that its author saw there, and `follows` the log's others, such as undone ones.
    """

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
    follows: tuple[Id, ...] = ()
    stroke: Stroke | None = None

    @property
    def is_correction(self) -> bool:
        """Whether a person made this mask, or said that there is none."""
        return self.source == "prompted" and self.state in ("mask", "absent")

    @property
    def key(self) -> ObjectKey:
        return ObjectKey(self.label, self.individual)


class AnnotatedObject(Record):
    """The log calls an object by its `alias`, which is unique and outlasts renaming. Older logs use its name."""

    label: Label
    individual: Name
    colour: Colour
    removed: bool = False
    alias: Name | None = None
    from_tracks: bool = False  # Its name was a track's, and so need not last beyond this video.

    @property
    def key(self) -> ObjectKey:
        return ObjectKey(self.label.name, self.individual)

    @property
    def logged_as(self) -> ObjectKey:
        return ObjectKey(self.label.name, self.alias or self.individual)


class Rename(Record):
    """The name that people see from now on. Objects of one label that have one name are one object."""

    label: Name
    individual: Name
    name: Name

    @property
    def key(self) -> ObjectKey:
        return ObjectKey(self.label, self.individual)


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

    @property
    def key(self) -> ObjectKey:
        return ObjectKey(self.label, self.individual)


class Skeleton(Record):
    """A label's keypoints. Of all that a project's videos hold for one label, the newest counts."""

    id: Id
    label: Name
    names: tuple[Name, ...]


class Action(Record):
    """One file of the log. Actions of one `step` (a click, a whole propagation) are undone together.

    `author` is a tab of the dashboard, or empty for commands and Python. Older logs have none.
    """

    id: Id
    step: Id
    kind: Literal["do", "undo", "redo"] = "do"
    author: str | None = None
    objects: tuple[AnnotatedObject, ...] = ()
    renames: tuple[Rename, ...] = ()
    entries: tuple[Entry, ...] = ()
    skeletons: tuple[Skeleton, ...] = ()
    placements: tuple[Placement, ...] = ()

    @property
    def annotated(self) -> list[ObjectKey]:
        """The objects that it gives a mask, a state or a keypoint."""
        entered = [entry.key for entry in self.entries if entry.state != "cleared"]
        return entered + [placed.key for placed in self.placements if any(placed.points.values())]
