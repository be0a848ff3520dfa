"""The detections that one tracker call works on, as arrays."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from storage import results
from storage.detections import Segmentation
from storage.errors import UserError
from storage.labels import Label
from storage.masks import Mask
from storage.project import Project
from storage.videos import Video

CONFIDENT = 0.5  # A detection this sure is taken for an animal when sizes and counts are measured.
APART = 1e9  # Farther than any two places of one frame are.


@dataclass(frozen=True)
class Observations:
    """One label's detections, in time order. `step` counts visited frames, so it has no holes from frame skipping."""

    label: Label
    table: pa.Table
    frames: range
    rate: float  # Steps a second.
    read_masks: Callable[[np.ndarray], Iterator[Mask]]

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: np.ndarray) -> "Observations":
        return self if len(rows) == len(self) else replace(self, table=self.table.take(rows))

    def column(self, *names: str) -> np.ndarray:
        arrays = [self.table[name].to_numpy() for name in names]
        return arrays[0] if len(arrays) == 1 else np.stack(arrays, axis=1)

    def named(self, names: Mapping[int, str]) -> dict[int, str]:
        """Names that are given by detection, by row instead, in time order. Other detections are left out."""
        detections = self.column("detection")
        return {row: names[detections[row]] for row in np.flatnonzero(np.isin(detections, list(names))).tolist()}

    def masks(self, rows: np.ndarray | slice = slice(None)) -> Iterator[Mask]:
        return self.read_masks(self.column("detection")[rows])

    @cached_property
    def step(self) -> np.ndarray:
        return (self.column("frame") - self.frames.start) // self.frames.step

    @property
    def steps(self) -> int:
        return len(self.frames)

    @cached_property
    def xy(self) -> np.ndarray:
        return self.column("x", "y")

    @cached_property
    def area(self) -> np.ndarray:
        """Keypoints without a mask count as a fixed share of the square on their box's diagonal."""
        if not self.table["area"].null_count:
            return self.column("area").astype(float)
        return ((self.column("x1", "y1") - self.column("x0", "y0") + 1.0) ** 2).sum(axis=1) / 5

    @cached_property
    def confidence(self) -> np.ndarray:
        return np.nan_to_num(self.column("confidence").astype(float), nan=1)

    @cached_property
    def axis(self) -> np.ndarray:
        """(n, 2): the long axis as (cos 2θ, sin 2θ), shrinking to nothing for round masks."""
        doubled, squared = np.radians(2 * self.column("orientation_deg")), self.column("eccentricity") ** 2
        return np.stack([np.cos(doubled), np.sin(doubled)], axis=1) * (squared / (2 - squared))[:, None]

    @cached_property
    def length(self) -> float:
        """A typical body length."""
        boxes = self.column("x0", "y0", "x1", "y1")[self.confidence >= min(CONFIDENT, np.median(self.confidence))]
        length = float(np.median(np.hypot(*(boxes[:, 2:] - boxes[:, :2] + 1).T)))
        if length > 4.5 or not self.table["area"].null_count:
            return length
        return float(np.hypot(*np.ptp(self.xy, axis=0))) / 20 or 1  # Whole-number boxes cannot size a point, or metres.

    @cached_property
    def bounds(self) -> np.ndarray:
        """Rows `bounds[s]` to `bounds[s + 1]` are those of step s."""
        return np.searchsorted(self.step, np.arange(self.steps + 1))

    def by_step(self) -> Iterator[np.ndarray]:
        """The rows of every step, empty ones included."""
        return (np.arange(first, last) for first, last in pairwise(self.bounds))


@dataclass(frozen=True)
class Identities:
    """A tracker's answer for each row: an identity from 0, or −1 to leave it out; and how sure, or NaN."""

    number: np.ndarray
    confidence: np.ndarray | float = np.nan
    doubt: np.ndarray | float = np.nan  # The chance that the link from the identity's row before is wrong.


def kept_apart(xy: ArrayLike, *keys: ArrayLike) -> np.ndarray:
    """(n, 2) places as points for a KDTree in which those whose whole-number keys differ are never neighbours."""
    return np.column_stack([xy, *(np.multiply(key, APART) for key in keys)])


def observations_by_kind(segmentation: Segmentation, measures: pa.Table) -> dict[str, list[Observations]]:
    """Each kind's labels that were seen, main one first: the whole animal if it has a label, or its largest part."""
    kinds: dict[str, list[Observations]] = {}
    frames, rate = segmentation.frames, segmentation.video.fps / segmentation.run.stride
    for label in segmentation.run.labels:
        if len(table := measures.filter(pc.field("label") == label.name).combine_chunks()):
            kinds.setdefault(label.kind, []).append(Observations(label, table, frames, rate, segmentation.masks))
    return {
        kind: sorted(own, key=lambda seen: (seen.label.role == "part", -(seen.area @ seen.confidence)))
        for kind, own in kinds.items()
    }


def animals_by_kind(segmentation: Segmentation, measures: pa.Table) -> dict[str, Observations]:
    """Each kind's main label, leaving out scenery."""
    kinds = observations_by_kind(segmentation, measures)
    return {kind: seen for kind, (seen, *_) in kinds.items() if seen.label.role != "scenery"}


def current_result(project: Project, video: Video) -> tuple[results.LinkRun, Segmentation]:
    """The run that made a video's tracks, and the segmentation that it linked."""
    if (run := results.current_run(project, video)) is None:
        raise UserError(f"{video.name} has not been tracked yet.")
    return run, Segmentation.load(project, video, run.segmentation)
