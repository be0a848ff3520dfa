"""How to measure the distance between two animals, and when that makes an event."""

from typing import Annotated, Literal

from pydantic import Field, FiniteFloat

from octron_engine.settings import Count, Fraction, Settings
from storage.labels import Name

PartnerPoint = Literal["nearest", "centroid", "edge"]
Distance = Annotated[FiniteFloat, Field(gt=0)]
Margin = Annotated[int, Field(ge=0)]
BEHAVIOR = "interaction"
MIN_FRAMES, MARGINS = (30, 45, 60), (0, 30)  # The paper's.


class Who(Settings):
    """An individual, and which of its keypoints to use. None means all."""

    individual: Name
    keypoints: tuple[Name, ...] = ()

    def __str__(self) -> str:
        return self.individual + (f":{','.join(self.keypoints)}" if self.keypoints else "")


class Measure(Settings):
    """From the centroid of the subject's keypoints to the partner's nearest or their centroid; or mask to mask."""

    subject: Who
    partner: Who
    partner_point: PartnerPoint = "nearest"
    min_confidence: Fraction = Field(0, title="Least confidence")

    @property
    def pair(self) -> tuple[str, str]:
        return self.subject.individual, self.partner.individual


class Rule(Settings):
    max_distance: Distance = Field(title="Nearer than")
    min_frames: Count = Field(title="For at least (frames)")
    margin: Margin = Field(0, title="Merge within (frames)")


class Recipe(Settings):
    """How a set of events is computed: by a `rule`, or by the stored classifier of that id."""

    behavior: Name = Field(BEHAVIOR, title="Call them")
    measure: Measure
    rule: Rule | None = None
    classifier: Annotated[str, Field(pattern=r"^[0-9a-f]+$")] | None = None

    @property
    def source(self) -> str:
        return "rule" if self.rule else "classifier"

    def __str__(self) -> str:
        return "{}: {} with {} ({})".format(self.behavior, *self.measure.pair, self.source)


class Grid(Settings):
    """What a sweep tries. Without `distances`, the paper's for its strategies, and otherwise some to suit the data."""

    distances: Annotated[tuple[Distance, ...], Field(max_length=50)] = ()
    min_frames: Annotated[tuple[Count, ...], Field(min_length=1, max_length=12, title="Least frames")] = MIN_FRAMES
    margins: Annotated[tuple[Margin, ...], Field(min_length=1, max_length=12)] = MARGINS
