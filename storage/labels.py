"""Labels (classes) and the objects that carry them."""

from typing import Annotated, Literal, NamedTuple

from pydantic import StringConstraints

from storage.files import Record

Role = Literal["animal", "part", "scenery"]
Name = Annotated[str, StringConstraints(min_length=1, max_length=200)]
Colour = Annotated[str, StringConstraints(pattern=r"^#[0-9a-fA-F]{6}$")]


class Label(Record):
    """A whole animal (fish), a part of one (head) or scenery (ground). `part_of` names a part's kind of animal."""

    name: Name
    role: Role = "animal"
    part_of: Name | None = None

    @property
    def kind(self) -> str:
        """The kind of animal that this label is counted under."""
        return (self.part_of or "animal") if self.role == "part" else self.name


class ObjectKey(NamedTuple):
    """One thing to outline in a video: an individual owns one object per label."""

    label: str
    individual: str

    def __str__(self) -> str:
        return f"{self.individual} ({self.label})"
