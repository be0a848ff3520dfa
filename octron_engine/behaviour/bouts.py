"""Bouts are (n, 2) arrays of first and last frames, both included, in order and apart."""

import numpy as np

from octron_engine.behaviour.options import Rule


def runs(flags: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2) - (0, 1)


def flags_of(spans: np.ndarray, frame_count: int) -> np.ndarray:
    """Which frames lie in any of the spans. These may overlap, and reach past either end."""
    starts, stops = np.clip(np.reshape(spans, (-1, 2)).astype(np.int64) + (0, 1), 0, frame_count).T
    changes = np.bincount(starts, minlength=frame_count + 1) - np.bincount(stops, minlength=frame_count + 1)
    return np.cumsum(changes[:-1]) > 0


def merged(spans: np.ndarray, margin: int = 0) -> np.ndarray:
    """Join spans, in order of their start, where start2 − stop1 ≤ margin."""
    if not len(spans):
        return spans
    stops = np.maximum.accumulate(spans[:, 1])
    apart = spans[1:, 0] - stops[:-1] > margin
    return np.stack([spans[np.append(True, apart), 0], stops[np.append(apart, True)]], axis=1)


def lasting(near: np.ndarray, min_frames: int, margin: int) -> np.ndarray:
    """Short runs go before any are merged, so they never bridge a gap."""
    return merged(near[near[:, 1] - near[:, 0] + 1 >= min_frames], margin)


def apply_rule(distance: np.ndarray, rule: Rule) -> np.ndarray:
    """A frame whose distance is NaN is not near."""
    return lasting(runs(distance < rule.max_distance), rule.min_frames, rule.margin)


class Tally:
    """Sums of a value of each frame over any bouts, in a time that does not depend on their length."""

    def __init__(self, values: np.ndarray) -> None:
        self._before = np.concatenate([[0], np.cumsum(values)])
        self.total = self._before[-1].item()

    def within(self, bouts: np.ndarray) -> np.ndarray:
        return self._before[bouts[:, 1] + 1] - self._before[bouts[:, 0]]
