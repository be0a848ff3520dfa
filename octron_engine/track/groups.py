"""What a tracker works on: the animals of one kind in one arena. Whatever it asks for is computed once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from octron_engine.track.arenas import Region
from octron_engine.track.identity.looks import Looks
from octron_engine.track.identity.swaps import Doubts, Swapper
from octron_engine.track.observations import Observations
from octron_engine.track.paths import PathFinder
from octron_engine.track.pieces import Pieces, cut_pieces


@dataclass
class Group:
    """`pins` gives the names that a person has vouched for, by row. The two callables cover all arenas' rows."""

    region: Region
    seen: Observations
    options: Mapping[str, Any]
    learn: Callable[[], Looks | None]
    describe: Callable[[], np.ndarray | None]
    pins: dict[int, str] = field(default_factory=dict)

    @property
    def count(self) -> int | None:
        return self.region.count

    @cached_property
    def pieces(self) -> Pieces:
        return cut_pieces(self.seen, self.pins)

    @cached_property
    def finder(self) -> PathFinder:
        return PathFinder(self.seen, self.pieces, list(self.pins))

    @cached_property
    def by_motion(self) -> np.ndarray:
        """Each piece's path, or −1."""
        return self.finder.solve(self.count)

    @cached_property
    def motion_doubts(self) -> Doubts:
        return Swapper(self.finder, self.by_motion).doubts()

    @cached_property
    def at_once(self) -> int:
        """The most animals that are in view together for more than a moment."""
        present = np.bincount(self.seen.step[self.by_motion[self.pieces.piece] >= 0], minlength=self.seen.steps)
        return int(np.sort(present)[-min(max(1, round(self.seen.rate / 2)), len(present))])

    @property
    def looks(self) -> Looks | None:
        looks = self.learn() if self.at_once > 1 else None
        return looks.take(self.region.rows) if looks else None

    @property
    def embeddings(self) -> np.ndarray | None:
        """Appearance for trackers that take it on trust."""
        vectors = self.describe()
        return None if vectors is None else vectors[self.region.rows]
