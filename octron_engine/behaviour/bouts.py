"""The proximity rule. Its bouts are spans of frames, in order and apart."""

import numpy as np

from octron_engine.behaviour.settings import Rule
from octron_engine.core.intervals import merged, runs


def lasting(near: np.ndarray, min_frames: int, margin: int) -> np.ndarray:
    """Short runs go before any are merged, so they never bridge a gap."""
    return merged(near[near[:, 1] - near[:, 0] + 1 >= min_frames], margin)


def apply_rule(distance: np.ndarray, rule: Rule) -> np.ndarray:
    """A frame whose distance is NaN is not near."""
    return lasting(runs(distance < rule.max_distance), rule.min_frames, rule.margin)
