"""How much one animal's places jitter. Places are (n, axes), in order of time within each of the (n,) stretches."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from octron_engine.core.geometry import norms
from octron_engine.core.intervals import over_runs, run_starts

QUIET = 0.25  # White noise is read from this quantile of the bends in a path, so three in four of them may be real.
MOST_NOISE = 0.05  # Of a body length. Larger swings are movement.
MOST_PIXELS = 5.0  # The same for a point, which has no length: it may be hopping about a well between slow frames.
FEWEST_WINDOWS, MOST_WINDOWS = 3, 2000
WINDOW_S, WINDOW_ROWS = 2.0, 28  # Lingering noise is read from overlapping windows at least this long ...
QUIETEST, AS_QUIET = 0.05, 1.5  # ... whose variance is at most so many times that at this quantile.
BEYOND_WHITE = 1.15  # Their σ must be this many times that of the white noise.
BOUNDED = 0.45  # A quarter of such a window has over this share of its variance. In a random walk it has a quarter.
ROUGH = 2.5  # Its squared steps over two frames are under this many times those over one. In smooth movement, 4 times.
LONGEST_S, LONGEST_ROWS = 0.5, 10  # What lingers for longer than both is movement.


class Noise(NamedTuple):
    """Standard deviations along one axis. `white` is new in each frame.

    `lingering` keeps the share `memory` from frame to frame, as after a median filter or with repeated frames.
    """

    white: float
    lingering: float = 0.0
    memory: float = 0.0

    @property
    def sigma(self) -> float:
        return max(self.white, self.lingering)

    @property
    def long_run(self) -> float:
        """The σ of white noise that would leave as much after long smoothing."""
        return max(self.white, self.lingering * ((1 + self.memory) / (1 - self.memory)) ** 0.5)

    def power(self, kernel: np.ndarray) -> float:
        """The variance that is left after filtering with a kernel."""
        lags = np.abs(np.arange(1 - len(kernel), len(kernel)))
        lingering = self.lingering**2 * np.correlate(kernel, kernel, "full") @ self.memory**lags
        return float(max(self.white**2 * kernel @ kernel, lingering))


def between(time: np.ndarray, place: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Where each row would be on the straight line between the rows `reach` before and after it."""
    before, after = (np.arange(len(time)) + side * reach for side in (-1, 1))
    start, first = time[before], place.take(before, axis=0)
    share = (time - start) / np.maximum(time[after] - start, 1e-12)
    return np.asarray(first + (place.take(after, axis=0) - first) * share[:, None])


def room_in(stretch: np.ndarray) -> np.ndarray:
    """How many rows lie between each and the nearer end of its stretch."""
    at, starts = np.arange(len(stretch)), run_starts(stretch)
    return np.asarray(np.minimum(at - over_runs(np.minimum, at, starts), over_runs(np.maximum, at, starts) - at))


def noise_of(
    time: np.ndarray, place: np.ndarray, stretch: np.ndarray, seen: np.ndarray, length: float, rate: float
) -> Noise:
    """The error in the `seen` places of a body of this `length`, which may be NaN, from `rate` rows a second."""
    unbroken = np.cumsum(np.diff(stretch, prepend=0) != 0)[seen] + np.cumsum(~seen)[seen]
    time, place, stretch = time[seen], place[seen], stretch[seen]
    step, most = _rounding(place), MOST_PIXELS if np.isnan(length) else MOST_NOISE * length
    white = max(_white(time, place, unbroken), float(step / np.sqrt(12)))
    found = (0.0, 0.0), _lingering(place, stretch, white, rate), _held(time, place, stretch, step)
    plausible = (Noise(min(white, float(most)), sigma, memory) for sigma, memory in found if sigma <= most)
    return max(plausible, key=lambda noise: (noise.long_run, noise.sigma))


def _held(time: np.ndarray, place: np.ndarray, stretch: np.ndarray, step: float) -> tuple[float, float]:
    """σ and memory if most places are repeated, and not by rounding to this `step`. Each is then one observation."""
    fresh = run_starts(*place.T)
    if len(fresh) < WINDOW_ROWS or (repeats := float(np.median(np.diff(fresh)))) < 2:
        return 0.0, 0.0
    sigma = _white(time[fresh], place[fresh], stretch[fresh])
    return (sigma, (repeats - 1) / (repeats + 1)) if sigma > 2 * step else (0.0, 0.0)


def _white(time: np.ndarray, place: np.ndarray, stretch: np.ndarray) -> float:
    """σ from the smallest bends, if each row's error is new."""
    room = room_in(stretch)
    bends = norms(place - between(time, place, np.minimum(room, 1)))[room > 0]
    usual = np.sqrt(1.5 * 2 * gammaincinv(place.shape[1] / 2, QUIET))  # For σ = 1, when bends are χ-distributed.
    return float(np.quantile(bends, QUIET) / usual) if len(bends) else 0.0


def _lingering(place: np.ndarray, stretch: np.ndarray, white: float, rate: float) -> tuple[float, float]:
    """σ and the correlation from one row to the next, where the animal is quietest; zeros if it moves even there."""
    size = 4 * round(max(WINDOW_S * rate, WINDOW_ROWS) / 4)
    starts = np.arange(0, len(place) - size + 1, max(size // 4, len(place) // MOST_WINDOWS))
    windows = place[starts[stretch[starts] == stretch[starts + size - 1], None] + np.arange(size)]
    spread = windows.var(axis=1).mean(axis=1)
    least = np.quantile(spread, QUIETEST) if len(spread) else 0.0
    # Noise never stops. If white noise explains the quietest moments, what others have besides is small movements.
    if least <= (BEYOND_WHITE * white) ** 2 or (quiet := spread <= AS_QUIET * least).sum() < FEWEST_WINDOWS:
        return 0.0, 0.0
    windows, variance = windows[quiet], spread[quiet].mean()
    one, two = (np.square(windows[:, lag:] - windows[:, :-lag]).mean() for lag in (1, 2))
    within = windows.reshape(-1, size // 4, place.shape[1]).var(axis=1).mean()
    if not (
        within > BOUNDED * variance and two < ROUGH * one and 4 * variance < max(LONGEST_S * rate, LONGEST_ROWS) * one
    ):
        return 0.0, 0.0
    after_one, after_two = np.maximum(1 - np.array([one, two]) / (2 * variance), 0)
    return float(np.sqrt(variance)), float(min(after_one, np.sqrt(after_two)))


def _rounding(place: np.ndarray) -> float:
    """The step, of at most 1, to which places are rounded; 0 if they are not.

    Rounding leaves many bends at exactly 0, which hides the noise: a box's centre flickers by half a pixel.
    """
    moves = np.abs(np.diff(place, axis=0))
    step = float(np.min(moves, where=moves > 1e-4, initial=1))
    multiples = moves[moves < 100 * step] / step  # In longer moves the step's own error would add up.
    return step if np.abs(multiples - np.round(multiples)).max(initial=0) < 0.1 else 0.0
