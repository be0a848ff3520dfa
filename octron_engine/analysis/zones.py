"""Which zones an animal is in, without flicker at their borders."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from octron_engine.core.geometry import inside, norms
from octron_engine.core.intervals import over_runs, run_starts
from storage.setups import Zone

MOST_BORDER_POINTS = 20_000


def _clear_of(place: np.ndarray, corners: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """Which of (n, 2) places are further than their margin from a polygon's border. A thin zone has less margin."""
    ring = np.vstack([corners, corners[:1]])
    along = np.cumsum(np.append(0, norms(np.diff(ring, axis=0))))
    area = abs(ring[:-1, 0] @ ring[1:, 1] - ring[1:, 0] @ ring[:-1, 1]) / 2
    margin = np.minimum(margin, area / max(along[-1], 1e-12) / 2)
    if not (most := margin.max(initial=0)):
        return np.ones(len(place), bool)
    even = np.arange(0, along[-1], max(most / 4, along[-1] / MOST_BORDER_POINTS))
    border = KDTree(np.column_stack([np.interp(even, along, side) for side in ring.T]))
    return np.asarray(border.query(place, distance_upper_bound=most)[0] >= margin)


def zone_bits(place: np.ndarray, who: np.ndarray, margin: np.ndarray, zones: Sequence[Zone]) -> np.ndarray:
    """For (n, 2) places by animal and then time, a number whose bit k is set while in zone k.

    A crossing counts, from the moment that it is made, only if the animal then clears the border by its `margin`.
    """
    bits = np.zeros(len(place), np.int64)
    for number, zone in enumerate(zones if len(place) else ()):
        within = inside(place, zone.outline)
        clear = over_runs(np.logical_or, _clear_of(place, np.array(zone.outline), margin), run_starts(within, who))
        clear[run_starts(who)] = True  # An animal starts on the side where it is first seen.
        bits[within[np.maximum.accumulate(np.arange(len(place)) * clear)]] |= 1 << number
    return bits
