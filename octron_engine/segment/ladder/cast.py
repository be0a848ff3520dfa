"""Which animals a video should show, and so which of a model's detections a tracker would take."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octron_engine.core.geometry import inside
from octron_engine.models.protocol import CONFIDENT, Detection
from storage.arenas import Arena
from storage.masks import Mask


@dataclass(frozen=True)
class Cast:
    """By label: the `counts` that were given for the whole picture, and the most that were `boxed` in any video.

    `absent` counts, by frame and label, the objects that a person has said are not there.
    """

    counts: Mapping[str, int]
    boxed: Counter[str]
    absent: Counter[tuple[int, str]]
    arenas: Sequence[Arena]

    def usual(self, label: str) -> int:
        """How many are worth looking for."""
        return self.counts.get(label) or self.boxed[label] or 1

    def room(self, frame: int, label: str) -> float:
        """The most that a frame can hold."""
        return max(self.counts.get(label, np.inf) - self.absent[frame, label], 0)

    def _within(self, places: np.ndarray) -> np.ndarray:
        return np.any([inside(places, arena.outline) for arena in self.arenas] or [np.ones(len(places))], axis=0)

    def holds(self, mask: Mask) -> bool:
        """Whether it lies in an arena, if any are drawn."""
        return bool(self._within(np.array([mask.centroid]))[0])

    def believed(self, found: Iterable[Detection], label: str) -> list[Detection]:
        """The surest of a frame's detections in the arenas, up to the count or else down to `CONFIDENT`."""
        own = sorted((d for d in found if d.label == label and self.holds(d.mask)), key=lambda d: -d.confidence)
        return own[: self.counts[label]] if label in self.counts else [d for d in own if d.confidence >= CONFIDENT]

    def believed_rows(self, measures: pa.Table, label: str) -> pa.Table:
        """The same, of a whole video's measures."""
        own = measures.filter(pc.field("label") == label)
        own = own.filter(self._within(np.column_stack([own["x"].to_numpy(), own["y"].to_numpy()])))
        if label not in self.counts:
            return own.filter(pc.field("confidence") >= CONFIDENT)
        own = own.sort_by([("frame", "ascending"), ("confidence", "descending")])
        frames = own["frame"].to_numpy()
        return own.filter(np.arange(len(own)) - np.searchsorted(frames, frames) < self.counts[label])
