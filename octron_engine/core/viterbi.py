"""Viterbi and forward-backward on a chain of two states, with a cost for yes and a cost for each change of state."""

import math
from collections.abc import Callable

import numpy as np

Combine = Callable[[float, float], float]


def soft_minimum(a: float, b: float) -> float:
    """The cost of either of two alternatives, where costs are minus log-probabilities."""
    return min(a, b) - math.log1p(math.exp(-abs(a - b)))


def _sweep(yes_cost: list[float], change_cost: list[float], combine: Combine) -> np.ndarray:
    costs = [(0.0, 0.0)]
    for own, change in zip(yes_cost, change_cost, strict=False):
        no, yes = costs[-1][0], costs[-1][1] + own
        costs.append((combine(no, yes + change), combine(yes, no + change)))
    return np.array(costs)


def sweeps(yes_cost: np.ndarray, change_cost: np.ndarray, combine: Combine) -> tuple[np.ndarray, np.ndarray]:
    """For no and for yes, (n, 2): the cost of all choices up to and including each, and of all those after it."""
    forward = _sweep(yes_cost.tolist(), change_cost.tolist(), combine) + np.outer(yes_cost, (0, 1))
    return forward, _sweep(yes_cost[::-1].tolist(), change_cost[::-1].tolist(), combine)[::-1]


def odds_of_yes(yes_cost: np.ndarray, change_cost: np.ndarray) -> np.ndarray:
    total = np.add(*sweeps(yes_cost, change_cost, soft_minimum))
    return np.asarray(total[:, 0] - total[:, 1])
