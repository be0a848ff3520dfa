"""Smoothing a path by its own noise. Places are (n, axes), in order of time within each of the (n,) stretches."""

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from octron_engine.core.geometry import norms
from octron_engine.core.intervals import over_runs, run_ends, run_starts
from octron_engine.trajectories.kinematics import speeds
from octron_engine.trajectories.noise import Noise, between, room_in

COARSEST_S, FEWEST_SCALES = 0.3, 3  # Detail is judged at scales of 1, 2, 4, ... frames, up to about this long.
SIGNIFICANT = 3.0  # Detail is kept where it has over this many times the power that noise would give it.
REST_SPEED, REST_NOISES = 0.1, 3.0  # Slower than so many body lengths a second, or times what noise leaves, is rest.
HALT_S = 0.25  # A shorter one is part of the movement: a stride, or frames that the camera repeated.
STEADY_ROWS = 5  # A rest is judged by the median of this many rows, since a long one has some large errors.
EDGE_NOISES = 2.2  # Nine in ten places of a still animal lie within this many σ of where it is.
STILL_NOISES, STILL_LENGTHS = 4.0, 0.03  # At rest, what stays within so many σ, or body lengths, is not travel.


def denoised(
    time: np.ndarray, place: np.ndarray, stretch: np.ndarray, noise: Noise, length: float, rate: float
) -> np.ndarray:
    """One animal's path without its jitter, from `rate` rows a second.

    The path is split into details of doubling scale, and each is kept only where it stands out from the noise. So a
    sharp turn or a startle stays sharp, and a path with no noise stays as it is.
    """
    raw, room, kept, kernel = place, room_in(stretch), np.zeros_like(place), np.ones(1)
    for scale in (2**level for level in range(max(FEWEST_SCALES, int(COARSEST_S * rate).bit_length()))):
        coarser = (place + between(time, place, np.minimum(room, scale))) / 2
        wider = (np.pad(kernel, (0, 2 * scale)) + 2 * np.pad(kernel, scale) + np.pad(kernel, (2 * scale, 0))) / 4
        detail, expected = place - coarser, place.shape[1] * noise.power(np.pad(kernel, scale) - wider)
        power = uniform_filter1d(np.einsum("ij,ij->i", detail, detail), 4 * scale + 1)
        kept += detail * np.maximum(1 - (SIGNIFICANT * expected / np.maximum(power, 1e-18)) ** 2, 0)[:, None]
        place, kernel = coarser, wider
    place = place + kept
    left = rate * np.sqrt(place.shape[1] * noise.power(np.diff(kernel)))  # The speed of noise alone.
    reach = float(np.fmax(STILL_NOISES * noise.sigma, STILL_LENGTHS * length))
    fast = speeds(time, place, stretch) > np.fmax(REST_NOISES * left, REST_SPEED * length)
    # From one side of a resting place to the other, and for more than one row: errors are now and then very large.
    resting = ~moving(time, _steady(place, room, 3), stretch, fast, 2 * reach)
    place[resting] = _settled(time[resting], place[resting], (stretch + np.cumsum(~resting))[resting], reach)
    for side in (-1, 1):
        _lengthen_rests(
            raw, place, resting, stretch, side * np.arange(1, kernel.size // 2 + 1), EDGE_NOISES * noise.sigma
        )
    return place


def _steady(place: np.ndarray, room: np.ndarray, rows: int) -> np.ndarray:
    """The running median of so many rows, wherever there is `room` for them."""
    median = np.column_stack([median_filter(axis, rows, mode="mirror") for axis in place.T])
    return np.where(room[:, None] >= rows // 2, median, place)


def _lengthen_rests(
    raw: np.ndarray, place: np.ndarray, resting: np.ndarray, stretch: np.ndarray, offsets: np.ndarray, within: float
) -> None:
    """Smoothing spreads a start or a stop into the rest beside it. Give back, in place, the rows that were still there.

    Each rest takes as many of the rows at these `offsets` past its end as lie, on the whole, `within` its last place.
    """
    ends = np.flatnonzero(resting & ~np.roll(resting, -offsets[0]))
    at = np.clip(ends[:, None] + offsets, 0, len(place) - 1)
    free = np.logical_and.accumulate(~resting[at] & (stretch[at] == stretch[ends, None]), axis=1)
    gain = np.cumsum(np.where(free, within**2 - np.square(raw[at] - place[ends, None]).sum(axis=2), -np.inf), axis=1)
    taken = (np.arange(len(offsets)) <= gain.argmax(axis=1, keepdims=True)) & (gain.max(axis=1, keepdims=True) > 0)
    place[at[taken]], resting[at[taken]] = place[ends[np.nonzero(taken)[0]]], True


def moving(time: np.ndarray, place: np.ndarray, stretch: np.ndarray, fast: np.ndarray, reach: float) -> np.ndarray:
    """Those of the runs of `fast` rows in which the animal gets further than `reach`. A brief halt ends no run."""
    first = run_starts(fast, stretch)
    last, edges = run_ends(first, len(fast)), np.diff(stretch[first], prepend=-1, append=-1) != 0
    halts = ~edges[:-1] & ~edges[1:] & (time[last] - time[first] < HALT_S)
    starts = run_starts(fast := fast | np.repeat(halts, last - first + 1), stretch)
    earlier = np.where(np.diff(stretch, prepend=-1)[:, None] == 0, np.roll(place, 1, axis=0), place)
    high, low = (extreme.reduceat(extreme(place, earlier), starts) for extreme in (np.maximum, np.minimum))
    return fast & np.repeat(norms(high - low) > reach, np.diff(starts, append=len(fast)))


def _settled(time: np.ndarray, place: np.ndarray, rest: np.ndarray, reach: float) -> np.ndarray:
    """Each rest as one place or, if it drifts, as the few straight lines that stay within `reach` of it."""
    if not len(place) or not reach:
        return place
    starts = run_starts(rest)
    place = _steady(place, room_in(rest), STEADY_ROWS)
    middle = over_runs(np.add, place, starts) / over_runs(np.add, np.ones((len(place), 1)), starts)
    still = over_runs(np.maximum, norms(place - middle), starts) <= reach
    settled, rows = np.where(still[:, None], middle, place), np.flatnonzero(~still)
    pieces = rest[rows]
    while len(rows):  # Douglas and Peucker's method, in time, for all the pieces at once.
        starts = run_starts(pieces)
        first, last = over_runs(np.minimum, rows, starts), over_runs(np.maximum, rows, starts)
        share = (time[rows] - time[first]) / np.maximum(time[last] - time[first], 1e-12)
        settled[rows] = place[first] + (place[last] - place[first]) * share[:, None]
        error = norms(settled[rows] - place[rows])
        worst = over_runs(np.maximum, error, starts)
        # A cut near an end would take as many rounds as there are rows, so it is kept to the middle.
        cut = np.clip(
            over_runs(np.maximum, rows * (error == worst), starts),
            first + (last - first) // 8,
            last - (last - first) // 8,
        )
        again = worst > reach
        pieces, rows = (2 * first + (rows > cut))[again], rows[again]
    return settled
