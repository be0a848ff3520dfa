"""Smoothing and derivatives on true timestamps, within stretches: arrays in, arrays out."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from octron_engine.core.geometry import norms
from octron_engine.core.intervals import run_starts, split_by

CHUNK = 1 << 20
TREE_POINTS = 1 << 16


def local_line(
    time: np.ndarray, values: np.ndarray, stretch: np.ndarray, sigma: float
) -> tuple[np.ndarray, np.ndarray]:
    """Value and slope of a line fitted around each row with Gaussian weights (σ in rows), for (n, d) values.

    Inside a regular stretch this is Gaussian smoothing. Unlike that, it has no bias at the ends or with uneven times.
    A stretch of one row has no slope.
    """
    spread = max(sigma, 0.4)  # Any narrower and the neighbours would have no weight left for a slope.
    reach = int(4 * spread + 0.5)
    smooth, slope = np.empty_like(values, float), np.empty_like(values, float)
    for start in range(0, len(time), CHUNK):
        low, stop = max(start - reach, 0), min(start + CHUNK, len(time))
        near = slice(low, stop + reach)
        # Stretches are laid out with empty rows between them, so that no weight reaches across.
        place = np.arange(len(time[near])) + reach * np.cumsum(np.diff(stretch[near], prepend=stretch[low]) != 0)
        t = time[near] - time[near][np.searchsorted(stretch[near], stretch[near])]
        laid_out = np.zeros((3 + 2 * values.shape[1], place[-1] + 1))
        laid_out[:, place] = np.vstack([np.ones_like(t), t, t * t, values[near].T, values[near].T * t])
        sums = gaussian_filter1d(laid_out, spread, axis=1, mode="constant")[:, place]
        mean_t, mean_tt, *rest = sums[1:] / sums[0]
        mean, product = np.split(np.array(rest), 2)
        variance = mean_tt - mean_t**2
        rate = np.divide(product - mean * mean_t, variance, out=np.full_like(mean, np.nan), where=variance > 1e-14)
        own = slice(start - low, stop - low)
        slope[start:stop], smooth[start:stop] = rate.T[own], (mean + np.nan_to_num(rate) * (t - mean_t)).T[own]
    return (smooth if sigma else values), slope


def steps(xy: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """Distance from the row before; NaN at the start of a stretch."""
    moved = norms(np.diff(xy, axis=0, prepend=xy[:1]))
    return np.where(np.diff(stretch, prepend=-1) == 0, moved, np.nan)


def _sides(values: np.ndarray, stretch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The change since the row before, and until the row after; 0 at the ends of a stretch."""
    change = np.diff(values, axis=0, prepend=values[:1])
    change[run_starts(stretch)] = 0
    return change, np.roll(change, -1, axis=0)


def slopes(time: np.ndarray, values: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """The change a second of (n, d) values, from the row before to the row after. A stretch of one row has none."""
    seconds = np.add(*_sides(time, stretch))
    return np.asarray(np.add(*_sides(values, stretch)) / np.where(seconds > 0, seconds, np.nan)[:, None])


def speeds(time: np.ndarray, place: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """(n,): the distance a second along the steps to and from each of (n, d) places, so that no corner is cut."""
    moved, seconds = norms(_sides(place, stretch)[0]), np.add(*_sides(time, stretch))
    return np.asarray((moved + np.roll(moved, -1)) / np.where(seconds > 0, seconds, np.nan))


def nearest_neighbour(xy: np.ndarray, moment: np.ndarray) -> np.ndarray:
    """For (n, d) places, the distance to the nearest other with the same whole number `moment`; NaN if alone."""
    found, apart = np.full(len(xy), np.nan), 2 * float(np.ptp(xy, axis=0).sum()) + 1 if len(xy) else 1
    rank = np.unique(moment, return_inverse=True)[1]
    # Moments lie along one more axis, further apart than any two places. Many small trees are quicker than one.
    for rows in split_by(np.cumsum(np.bincount(rank))[rank] // TREE_POINTS):
        points = np.column_stack([xy[rows], rank[rows] * apart])
        tree = KDTree(points, leafsize=16, balanced_tree=False, compact_nodes=False)
        found[rows] = tree.query(points, [2], distance_upper_bound=0.75 * apart, workers=-1)[0][:, 0]
    return np.where(np.isinf(found), np.nan, found)


def bearing(angle: np.ndarray) -> np.ndarray:
    """Radians as degrees from 0 up to 360."""
    return np.round(np.degrees(angle), 4) % 360
