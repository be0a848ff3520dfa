"""What the judge found of a video's masks. A verdict lies beside the segmentation that it is about."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from storage import lake, results
from storage.detections import Segmentation
from storage.errors import UserError
from storage.files import Record, digest
from storage.labels import Name
from storage.masks import Mask
from storage.project import Project
from storage.videos import Video

FILE = "_verdict.json"
SOUND = 0.8  # Agreement with SAM 2, give or take a pixel of outline, below which masks are not to be trusted.
DISTRUST = "Do not trust"  # Every warning about masks begins so.


class Doubt(Record):
    """A stretch in which a mask may be wrong, and where it is at `frame`, in pixels."""

    label: Name
    frame: int
    start_frame: int
    stop_frame: int
    x: float
    y: float
    score: float


class Reference(Record):
    """SAM 2's outline of an animal in a frame: its box and run lengths, and the IoU that SAM 2 expects of it."""

    frame: int
    box: tuple[int, int, int, int]
    runs: tuple[int, ...]
    quality: float

    @classmethod
    def of(cls, frame: int, mask: Mask, quality: float) -> "Reference":
        return cls(frame=frame, box=mask.box, runs=mask.runs().tolist(), quality=quality)

    @property
    def mask(self) -> Mask:
        return Mask.decode(np.array(self.runs, "<u4").tobytes(), *self.box)


class Stratum(Record):
    """The frames around one that was checked, up to but not including `stop_frame`, for one label.

    `animals` is how many SAM 2 bears out in a frame, and `model` scores the model's masks. Of the `followed` masks
    that SAM 2 or a person drew instead, `drawn` is the mean. Scores are an IoU and an agreement.
    With a `reference`, the mask that a tracker took there can be scored, whichever that is.
    """

    label: Name
    start_frame: int
    stop_frame: int
    animals: float
    model: tuple[float, float]
    reference: Reference | None = None
    followed: int = 0
    drawn: tuple[float, float] = (0, 0)


class Verdict(Record):
    """`key` names all that went into it, and `corrected` a person's masks among that. The settings are as given.

    It has no `strata` if the masks could not be checked. `expected` is how many objects a frame should have, or 0.
    """

    key: str
    corrected: str
    model: str
    method: str
    budget: float | None
    sam: str
    by_sam: int = 0  # Masks that SAM 2 drew.
    expected: dict[Name, int] = {}  # noqa: RUF012
    strata: tuple[Stratum, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    notes: tuple[str, ...] = ()


def _path(segmentation: Segmentation) -> Path:
    return segmentation.folder / FILE


def read_verdict(segmentation: Segmentation) -> Verdict | None:
    return Verdict.read(_path(segmentation)) if _path(segmentation).is_file() else None


def save_verdict(segmentation: Segmentation, verdict: Verdict) -> None:
    verdict.write(_path(segmentation))


def judged(project: Project, video: Video, key: str) -> Segmentation | None:
    """The whole segmentation whose verdict has this key, if there is one."""
    for path in lake.partition(project, "detections", video).glob(f"run=*/{FILE}"):
        with suppress(UserError):  # A damaged one is judged again.
            if Verdict.read(path).key == key:
                found = Segmentation.load(project, video, path.parent.name.removeprefix("run="))
                return None if found.missing_parts() else found
    return None


def verdict_version(project: Project, video: Video) -> JsonValue:
    """The source of whatever reads the verdict on a video's current masks."""
    segmentation = results.current_segmentation(project, video)
    verdict = read_verdict(segmentation) if segmentation else None
    return digest(verdict.model_dump(mode="json") if verdict else None)
