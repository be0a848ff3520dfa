"""When one animal is immobile. Its rows are in order of time, and `threshold` is a speed in its places' unit."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from octron_engine.core.intervals import over_runs, run_starts
from octron_engine.trajectories.keypoints import quantile
from octron_engine.trajectories.kinematics import speeds, steps
from octron_engine.trajectories.noise import noise_of
from octron_engine.trajectories.smoothing import moving

LEAVE_S = 1.0  # Immobility ends when the animal gets as far as the threshold speed would take it in this time ...
STIR_S = 0.25  # ... or when most of its keypoints do in this time.
# Keypoints are smoothed until the threshold is this many times the speed that noise gives each. Noise that they all
# share is not outvoted, and so needs more.
CLEARANCE, SHARED_CLEARANCE = 2.5, 3.25
BLIP_SIGMAS = 2.5  # Smoothed noise moves in one direction for about so many σ of the smoothing.
LONGEST_SMOOTHING_S = 1.0


def in_place(time: np.ndarray, place: np.ndarray, stretch: np.ndarray, threshold: float) -> np.ndarray:
    """(n,) booleans for (n, axes) smoothed places: where the animal goes nowhere."""
    # A row beside a slow step is the first or last of a rest, however fast its other step is.
    arriving = steps(place, stretch) / np.maximum(np.diff(time, prepend=time[0]), 1e-12)
    return ~moving(time, place, stretch, np.fmin(arriving, np.roll(arriving, -1)) >= threshold, LEAVE_S * threshold)


def stirring(time: np.ndarray, points: np.ndarray, rest: np.ndarray, threshold: float, rate: float) -> np.ndarray:
    """(n,) booleans for the (n, keypoints, axes) points of an animal that stays in place: where its body moves.

    That is turning, sniffing or grooming, as against freezing. `rest` numbers the stays, which are smoothed apart.
    """
    seen = ~np.isnan(points[..., 0])
    tracks = zip(points.swapaxes(0, 1), seen.T, strict=True)
    noise = np.median([noise_of(time, own, rest, known, np.inf, rate).long_run for own, known in tracks])
    whole = seen[:, usual := seen.mean(axis=0) > 0.5].all(axis=1) & usual.any()
    shared = noise_of(time, points[:, usual].sum(axis=1) / max(usual.sum(), 1), rest, whole, np.inf, rate).long_run
    noise = max(CLEARANCE * noise, SHARED_CLEARANCE * shared)
    # Gaussian smoothing over t seconds leaves white noise with a speed of σ / √(4 √π t³ rate).
    seconds = min(np.cbrt((noise / threshold) ** 2 / (4 * np.sqrt(np.pi) * rate)), LONGEST_SMOOTHING_S)
    sigma = max(seconds * rate, 0.1)
    at = np.arange(len(time)) + int(4 * sigma + 1) * np.cumsum(np.diff(rest, prepend=rest[0]) != 0)
    each, laid_out = np.empty(seen.shape), np.zeros((at[-1] + 1, points.shape[2] + 1))
    for keypoint, known in enumerate(seen.T):
        laid_out[at] = np.column_stack([np.nan_to_num(points[:, keypoint]), known])
        sums = gaussian_filter1d(laid_out, sigma, axis=0, mode="constant")[at]
        each[:, keypoint] = speeds(time, sums[:, :-1] / np.where(sums[:, -1:] > 0.25, sums[:, -1:], np.nan), rest)
    speed = np.nan_to_num(quantile(each, 0.5, axis=1))
    fast = speed >= threshold
    return fast & (
        over_runs(np.add, speed / rate, run_starts(fast, rest)) > max(STIR_S, BLIP_SIGMAS * seconds) * threshold
    )
