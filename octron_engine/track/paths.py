"""Joining tracklets into whole paths: the set of paths that explains the most detections with the least surprise."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from octron_engine.core.intervals import split_by
from octron_engine.track.motion import CEILING, Motion
from octron_engine.track.observations import CONFIDENT, Observations
from octron_engine.track.tracklets import Tracklets

WORTH = 14.0  # What explaining a detection earns for each unit of confidence above DOUBTFUL.
DOUBTFUL = 0.3  # Explaining a detection that is less sure than this costs instead.
ARRIVAL = 22.0  # The cost of an animal appearing or vanishing mid-video, when their number is not known.
BEST_LINKS = 8  # Candidates kept at each end of a tracklet. More is slower, and less likely to miss the right one.
LONG = 8  # Tracklets of this many detections also get candidates among themselves, past any debris between them.
PHANTOM_AREA = 0.65  # A path below this share of the usual area needs more confidence to count as an animal.
FILL_REACH, FILL_AREA = 0.75, 0.25  # A gap's filler lies within so many body lengths, and has this share of the area.

Edges = tuple[np.ndarray, np.ndarray]


class PathFinder:
    """`vouched` rows, which a person has named, are always on a path. `start` and `end` are each tracklet's steps."""

    def __init__(self, seen: Observations, tracklets: Tracklets, vouched: Sequence[int] = ()) -> None:
        self.seen, self.tracklets, self.motion = seen, tracklets, Motion(seen, tracklets)
        self.start, self.end = seen.step[tracklets.first], seen.step[tracklets.last]
        # A model that is never confident still ranks its detections.
        self._believable = min(CONFIDENT, 0.75 * float(np.quantile(seen.confidence, 0.9)))
        doubtful = self._believable * DOUBTFUL / CONFIDENT
        self.worth = np.bincount(tracklets.tracklet, WORTH * (seen.confidence - doubtful))
        self._vouched = tracklets.tracklet[list(vouched)]
        self.worth[self._vouched] += 10 * CEILING
        self._reach = 3 * int(np.quantile(np.diff(seen.bounds), 0.95)) + 12

    def cost(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """The motion cost of each `later` tracklet following the `earlier` one."""
        return self.motion.cost(self.tracklets.last[earlier], self.tracklets.first[later])

    def solve(self, count: int | None, allowed: np.ndarray | bool = True) -> np.ndarray:
        """Each tracklet's path, or −1. With a `count`, there are at most that many."""
        worth = np.where(allowed, self.worth, -CEILING)
        everything = np.arange(len(self.tracklets))
        long = np.flatnonzero(self.tracklets.sizes >= LONG)
        edges = [self._candidates(among, among) for among in (everything, long)]
        # A first solution shows where paths really begin and end, which is where the long jumps are needed.
        successor, used = self._match(_merged(edges), None, everything, worth)
        heads, tails = np.setdiff1d(everything[used], successor), everything[used & (successor < 0)]
        edges += [self._candidates(*pair) for pair in ((tails, heads), (tails, everything), (everything, heads))]
        outermost = everything[: self._reach], np.argsort(self.end)[-self._reach :]
        ends = np.unique(np.concatenate([heads, tails, *outermost]))
        successor, used = self._match(_merged(edges), count, ends if len(everything) > 2000 else everything, worth)
        path = np.full(len(everything), -1)
        for number, tracklet in enumerate(np.setdiff1d(everything[used], successor).tolist()):
            while tracklet >= 0:
                path[tracklet], tracklet = number, successor[tracklet]
        return path if count else self.without_phantoms(path)

    def without_phantoms(self, path: np.ndarray) -> np.ndarray:
        """With no count to go by, drop paths that are mostly doubted, or are a small piece of another animal."""
        seen, number = self.seen, path[self.tracklets.tracklet]
        if number.max() < 0:
            return path
        usual_area, usual_confidence = np.median(seen.area[number >= 0]), np.median(seen.confidence[number >= 0])
        for rows in split_by(number):
            small = np.median(seen.area[rows]) < PHANTOM_AREA * usual_area
            # A reflection comes and goes, and is fainter than the animals.
            needed = max(self._believable, (0.9 if small else 0.8) * usual_confidence * (len(rows) < 0.2 * seen.steps))
            phantom = seen.confidence[rows].mean() < needed or (small and self.tracklets.touching[rows].mean() > 0.9)
            if phantom and not np.isin(self._vouched, self.tracklets.tracklet[rows]).any():
                path[self.tracklets.tracklet[rows]] = -1
        return path

    def _candidates(self, earlier: np.ndarray, later: np.ndarray) -> Edges:
        """For each tracklet, the few cheapest links to those that start soonest after it or end last before it."""
        by_end = earlier[np.argsort(self.end[earlier], kind="stable")]
        offsets = np.arange(self._reach)
        after = np.searchsorted(self.start[later], self.end[earlier], side="right")[:, None] + offsets
        before = np.searchsorted(self.end[by_end], self.start[later])[:, None] - 1 - offsets
        found: list[Edges] = [(np.arange(0), np.arange(0))]
        for own, options, positions, forward in ((earlier, later, after, True), (later, by_end, before, False)):
            for chunk in range(0, len(own) if len(options) else 0, 4096):
                at = positions[chunk : chunk + 4096]
                valid = (at >= 0) & (at < len(options))
                pair = np.broadcast_to(own[chunk : chunk + 4096, None], at.shape), options[np.where(valid, at, 0)]
                first, second = pair if forward else pair[::-1]
                cost = np.full(at.shape, np.inf)
                cost[valid] = self.cost(first[valid], second[valid])
                keep = valid & (cost <= np.partition(cost, BEST_LINKS, axis=1)[:, BEST_LINKS, None])
                found.append((first[keep], second[keep]))
        return _merged(found)

    def _match(
        self, edges: Edges, count: int | None, ends: np.ndarray, worth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Minimum-cost flow, as a matching of each tracklet's end to a tracklet's start. Matching its own skips it.

        Returns each tracklet's successor, and whether it is used.
        """
        size = len(self.tracklets)
        own, (first, second) = np.arange(size), edges
        blocks = [(first, second, self.cost(first, second)), (own, own, worth)]
        if count is None:  # Each tracklet has a source and a sink. Those left over pair up along the links taken.
            blocks += [(size + own, own, ARRIVAL * (self.start > 0))]
            blocks += [(own, size + own, ARRIVAL * (self.end < self.seen.steps - 1))]
            blocks += [(size + second, size + first, np.zeros(len(first))), (size + own, size + own, np.zeros(size))]
        else:
            slots = size + np.arange(count)
            slot, tracklet, free = np.repeat(slots, len(ends)), np.tile(ends, count), np.zeros(count * len(ends))
            blocks += [(slot, tracklet, free), (tracklet, slot, free), (slots, slots, np.zeros(count))]
        rows, columns, costs = (np.concatenate(arrays) for arrays in zip(*blocks, strict=True))
        # The solver takes zero for "no edge", and can loop on nearly equal fractions: give it positive whole numbers.
        weights = np.round(100 * (costs - costs.min())) + 1
        _, partner = min_weight_full_bipartite_matching(coo_array((weights, (rows, columns))).tocsr())
        used = partner[:size] != own
        return np.where(used & (partner[:size] < size), partner[:size], -1), used


def _merged(edges: list[Edges]) -> Edges:
    first, second = (np.concatenate(side).astype(np.int64) for side in zip(*edges, strict=True))
    unique = np.unique(first << 32 | second)
    return unique >> 32, unique & 0xFFFFFFFF


def fill_gaps(seen: Observations, number: np.ndarray) -> np.ndarray:
    """Give detections that no path took to an identity that is missing in their frame and ought to be just there."""
    spare = np.flatnonzero(number < 0)
    offers = []
    for rows in split_by(number):
        steps = seen.step[rows]
        inside = spare[slice(*np.searchsorted(seen.step[spare], (steps[0], steps[-1])))]
        inside = inside[~np.isin(seen.step[inside], steps)]
        expected = np.stack([np.interp(seen.step[inside], steps, side) for side in seen.xy[rows].T], axis=1)
        distance = np.linalg.norm(seen.xy[inside] - expected, axis=1) / seen.length
        near = (distance < FILL_REACH) & (seen.area[inside] > FILL_AREA * np.median(seen.area[rows]))
        offers += [(row, number[rows[0]], cost) for row, cost in zip(inside[near], distance[near], strict=True)]
    filled, table = number.copy(), np.array(sorted(offers)).reshape(-1, 3)
    for at in split_by(seen.step[table[:, 0].astype(int)]):
        (rows, row), (names, name) = (np.unique(table[at, side].astype(int), return_inverse=True) for side in (0, 1))
        cost = np.full((len(rows), len(names)), 1e3)
        cost[row, name] = table[at, 2] - seen.confidence[rows[row]]
        for a, b in zip(*linear_sum_assignment(cost), strict=True):
            if cost[a, b] < 1e3:
                filled[rows[a]] = names[b]
    return filled
