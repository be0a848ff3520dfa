"""Improving paths by exchanging stretches between two at a time, and saying how doubtful each exchange is.

Two paths can be exchanged wherever both are between tracklets. Those cuts make a chain of yes-or-no choices, with a
cost for each stretch (appearance) and each cut (motion), so the best exchanges and the odds of each are exact.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from scipy.special import expit

from octron_engine.core.intervals import flags_of, runs, split_by
from octron_engine.core.viterbi import soft_minimum, sweeps
from octron_engine.track.paths import PathFinder

TEMPERATURE = 2.5  # The motion model's cues are not independent, so its costs overstate the odds by about this much.
ROUNDS = 12  # The most passes over the pairs of paths, which bounds the time.
RUNS_TRIED = 20  # Exchanges tried singly when all together do not help. More is slower.
BARRED = 1e3  # A cost that no evidence outweighs.


@dataclass(frozen=True)
class Doubts:
    """For each tracklet: the chance that the link into it is wrong, and that its identity is right."""

    link: np.ndarray
    confidence: np.ndarray


@dataclass(frozen=True)
class _Chain:
    tracklets: np.ndarray
    second: np.ndarray  # Whether each tracklet is on the second path.
    stretch: np.ndarray
    after: np.ndarray  # (2, cuts): each path's first tracklet after the cut, or −1.
    cut_cost: np.ndarray
    stretch_cost: np.ndarray


class Swapper:
    """`penalty[tracklet, identity]` is minus the log-likelihood of that identity, from anything but motion."""

    def __init__(self, finder: PathFinder, path: np.ndarray, penalty: np.ndarray | None = None) -> None:
        self._finder, self._penalty = finder, penalty
        count = penalty.shape[1] if penalty is not None else int(path.max()) + 1
        self._paths = [np.arange(0)] * count
        for tracklets in split_by(path):
            self._paths[path[tracklets[0]]] = tracklets

    @property
    def path(self) -> np.ndarray:
        path = np.full(len(self._finder.tracklets), -1)
        for number, tracklets in enumerate(self._paths):
            path[tracklets] = number
        return path

    def _links(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        cost, real = np.zeros(earlier.shape), (earlier >= 0) & (later >= 0)
        cost[real] = self._finder.cost(earlier[real], later[real]) / TEMPERATURE
        return cost

    def _energy(self, identity: int, tracklets: np.ndarray) -> float:
        assert self._penalty is not None
        return float(self._links(tracklets[:-1], tracklets[1:]).sum() + self._penalty[tracklets, identity].sum())

    def _pairs(self) -> Iterator[tuple[int, int]]:
        finder, reach = self._finder, 2 * self._finder.seen.rate
        if self._penalty is not None:
            yield from (p for p in combinations(range(len(self._paths)), 2) if any(len(self._paths[n]) for n in p))
            return
        spans = sorted((finder.start[p[0]], finder.end[p[-1]], n) for n, p in enumerate(self._paths) if len(p))
        for at, (_, end, one) in enumerate(spans):
            for start, _, other in (spans[later] for later in range(at + 1, len(spans))):
                if start > end + reach:
                    break
                yield one, other

    def _chain(self, one: int, other: int) -> _Chain:
        finder, paths = self._finder, (self._paths[one], self._paths[other])
        tracklets = np.sort(np.concatenate(paths))  # Tracklets are numbered in order of their start.
        second = np.isin(tracklets, paths[1])
        opens = finder.start[tracklets[1:]] > np.maximum.accumulate(finder.end[tracklets])[:-1]
        stretch = np.concatenate([[0], np.cumsum(opens)])
        places = [np.searchsorted(path, tracklets[1:][opens]) for path in paths]
        before, after = (
            np.array([np.append(p, -1)[at + step] for p, at in zip(paths, places, strict=True)]) for step in (-1, 0)
        )
        costs = self._links(np.concatenate([before, before]), np.concatenate([after, after[::-1]]))
        if self._penalty is None:  # Nothing but the first stretch says which is which.
            change = np.zeros(stretch[-1] + 1)
            change[0] = BARRED
            # An exchange with a path that has not begun, or has ended, is not free: one animal still has to vanish.
            costs += BARRED * np.array([0, 0, 1, 0])[:, None] * ((before < 0) | (after < 0)).any(axis=0)
        else:
            dearer = self._penalty[tracklets, other] - self._penalty[tracklets, one]
            change = np.bincount(stretch, np.where(second, -dearer, dearer))
        return _Chain(tracklets, second, stretch, after, costs[2:].sum(axis=0) - costs[:2].sum(axis=0), change)

    def improve(self) -> Self:
        """Make exchanges until none lowers the total cost."""
        touched = set(range(len(self._paths)))
        for _ in range(ROUNDS):
            recent, touched = touched, set()
            for one, other in self._pairs():
                if {one, other} & (recent | touched) and self._exchange(one, other):
                    touched |= {one, other}
        return self

    def _exchange(self, one: int, other: int) -> bool:
        chain = self._chain(one, other)
        forward, backward = sweeps(chain.stretch_cost, chain.cut_cost, min)
        best = (forward + backward).argmin(axis=1).astype(bool)
        if not best.any():
            return False
        now = self._energy(one, self._paths[one]) + self._energy(other, self._paths[other])
        # Neighbouring cuts can share a link, which the chain counts twice; so check the true cost before accepting.
        for exchanged in (best, *(flags_of(run, len(best)) for run in runs(best)[:RUNS_TRIED])):
            second = chain.second ^ exchanged[chain.stretch]
            if self._energy(one, chain.tracklets[~second]) + self._energy(other, chain.tracklets[second]) < now - 1e-6:
                self._paths[one], self._paths[other] = chain.tracklets[~second], chain.tracklets[second]
                return True
        return False

    def doubts(self) -> Doubts:
        link, wrong = np.zeros((2, len(self._finder.tracklets) + 1))  # The last element takes what falls on −1.
        for one, other in self._pairs():
            chain = self._chain(one, other)
            forward, backward = sweeps(chain.stretch_cost, chain.cut_cost, soft_minimum)
            total = forward + backward
            np.maximum.at(wrong, chain.tracklets, expit(total[:, 0] - total[:, 1])[chain.stretch])
            rest = backward[1:] + np.outer(chain.stretch_cost[1:], (0, 1))
            keep = np.logaddexp(*-(forward[:-1] + rest).T)
            change = np.logaddexp(*-(forward[:-1] + rest[:, ::-1]).T) - chain.cut_cost
            for side in chain.after:
                np.maximum.at(link, side, expit(change - keep))
        return Doubts(link[:-1], 1 - wrong[:-1])
