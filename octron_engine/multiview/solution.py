"""What either method of making 3D returns."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Solution:
    """Individuals are those of the `leading` view. Dictionaries are by the number of a view.

    `points` is (frames, individuals, keypoints, 3), and `offered` says which of them two views saw.
    `numbers` has, for each view used, (frames, individuals): that view's own individual, or −1.
    `errors` has, for any view, its errors in pixels, (frames, individuals, keypoints), before any point was refused.
    """

    leading: int
    points: np.ndarray
    offered: np.ndarray
    numbers: dict[int, np.ndarray]
    errors: dict[int, np.ndarray]
    mm_per_unit: float | None = None
    notes: list[str] = field(default_factory=list)


def median(errors: np.ndarray) -> float:
    """Of the errors that were measured; infinite if none was."""
    measured = errors[~np.isnan(errors)]
    return float(np.quantile(measured, 0.5, method="higher")) if len(measured) else np.inf
