"""Which cameras of a rig agree with each other."""

import math
from collections.abc import Callable
from functools import cache

Rig = tuple[int, ...]

NEGLIGIBLE = 0.25  # Of the limit. No camera is blamed for less, however well the others agree.
CLEARER = 2.0
# How many times better the rest must fit for a camera to be left out of a rig that is within the limit.
# A pair is checked along one direction only, so it often fits well by chance.
BETTER, BETTER_AS_A_PAIR = 3.0, 6.0


def agreeing(count: int, misfit: Callable[[Rig], float], limit: float) -> Rig | None:
    """The cameras to keep, always a majority; None if they disagree and nothing shows which are right.

    `misfit` is the median reprojection error of the worst camera when only these are used.
    """
    misfit = cache(misfit)

    def noise(rig: Rig) -> float:
        """Fewer cameras always fit better, since each point takes three of their numbers. This allows for it."""
        return misfit(rig) * math.sqrt(2 * len(rig) / (2 * len(rig) - 3))

    kept = rig = tuple(range(count))
    while len(rig) - 1 > count / 2 and misfit(kept) > NEGLIGIBLE * limit:
        rig, second, *_ = sorted((tuple(c for c in rig if c != out) for out in rig), key=noise)
        better = noise(kept) > (BETTER if len(rig) > 2 else BETTER_AS_A_PAIR) * noise(rig)
        clear = noise(second) > CLEARER * noise(rig) and misfit(second) > NEGLIGIBLE * limit
        if misfit(rig) <= limit and clear and (better or misfit(kept) > limit):
            kept = rig
    return kept if misfit(kept) <= limit else None
