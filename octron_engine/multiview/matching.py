"""Which animal in one view is which in another, moment by moment, from geometry alone."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import linear_sum_assignment

from storage.keypoints import mean_where

MOMENTS_A_SECOND = 10
NEAR_S, AROUND_S, OVERALL = 0.3, 3.0, 0.1  # The two spans that `pair_scores` smooths over; the whole trial's weight.

Scores = Mapping[tuple[int, int], np.ndarray]


def moment_frames(fps: float) -> int:
    return max(1, round(fps / MOMENTS_A_SECOND))


def pair_scores(
    one: np.ndarray, other: np.ndarray, error: Callable[[np.ndarray, np.ndarray], np.ndarray], tolerance: float
) -> np.ndarray:
    """(moments, animals, other animals), positive where two are one, from (moments, animals, keypoints, 2) each.

    What is seen at the moment counts most, so that an exchange of names in one view is followed. The seconds around it,
    and then the whole trial, decide while animals are in line or hidden.
    """
    agreement = np.zeros((len(one), one.shape[1], other.shape[1]), np.float32)
    for a, b in np.ndindex(agreement.shape[1:]):
        squared = (error(one[:, a], other[:, b]) / tolerance) ** 2
        agreement[:, a, b] = np.nan_to_num(mean_where((1 - squared) / (1 + squared), ~np.isnan(squared)))
    near, around = (gaussian_filter1d(agreement, s * MOMENTS_A_SECOND, axis=0) for s in (NEAR_S, AROUND_S))
    return np.asarray(near + around + OVERALL * agreement.mean(axis=0))


def assign(scores: Scores, views: Sequence[int], forced: bool = False) -> dict[int, np.ndarray]:
    """For each view, (moments, animals of the first view): its own animal's number, or −1.

    `scores` has each pair of views, the lower number first. `forced` also pairs animals that disagree.
    """

    def between(one: int, other: int) -> np.ndarray:
        return scores[one, other] if one < other else scores[other, one].transpose(0, 2, 1)

    moments, animals, _ = between(views[0], views[1]).shape
    found = {views[0]: np.tile(np.arange(animals), (moments, 1))}
    for view in views[1:]:
        total = np.zeros_like(between(views[0], view))
        for known, own in found.items():
            total += np.take_along_axis(between(known, view), own[..., None], axis=1) * (own[..., None] >= 0)
        found[view] = np.full((moments, animals), -1)
        for moment, gains in enumerate(total if forced else np.maximum(total, 0)):
            rows, columns = linear_sum_assignment(gains, maximize=True)
            found[view][moment, rows] = np.where(forced | (gains[rows, columns] > 0), columns, -1)
    return found


def arranged(values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """(frames, animals, ...) in the order of `numbers`, which is (frames, animals); NaN where that is −1."""
    taken = values[np.arange(len(values))[:, None], numbers]
    taken[numbers < 0] = np.nan
    return np.asarray(taken)
