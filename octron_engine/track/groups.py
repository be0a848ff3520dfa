"""What a tracker works on: the animals of one kind in one arena. Whatever it asks for is computed once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from octron_engine.track.arenas import Region
from octron_engine.track.embeddings import Embeddings
from octron_engine.track.observations import Observations
from octron_engine.track.paths import PathFinder
from octron_engine.track.swaps import Doubts, Swapper
from octron_engine.track.tracklets import Tracklets, cut_tracklets


@dataclass
class Group:
    """`pins` gives the names that a person has vouched for, by row. `learn` covers all arenas' rows."""

    region: Region
    seen: Observations
    options: Mapping[str, Any]
    learn: Callable[[], Embeddings | None]
    pins: dict[int, str]
    vectors: np.ndarray | None = None  # (n, d) embeddings, for trackers that take them on trust.

    @cached_property
    def tracklets(self) -> Tracklets:
        return cut_tracklets(self.seen, self.pins)

    @cached_property
    def finder(self) -> PathFinder:
        return PathFinder(self.seen, self.tracklets, list(self.pins))

    @cached_property
    def by_motion(self) -> np.ndarray:
        """Each tracklet's path, or −1."""
        return self.finder.solve(self.region.count)

    @cached_property
    def motion_doubts(self) -> Doubts:
        return Swapper(self.finder, self.by_motion).doubts()

    @cached_property
    def at_once(self) -> int:
        """The most animals that are in view together for more than a moment."""
        present = np.bincount(self.seen.step[self.by_motion[self.tracklets.tracklet] >= 0], minlength=self.seen.steps)
        return int(np.sort(present)[-min(max(1, round(self.seen.rate / 2)), len(present))])

    @property
    def embeddings(self) -> Embeddings | None:
        """Those learnt from the recording; None if there is nobody to tell apart, or too little to learn from."""
        embeddings = self.learn() if self.at_once > 1 else None
        return embeddings.take(self.region.rows) if embeddings else None
