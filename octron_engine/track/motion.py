"""How surprising it would be for one detection to be the same animal as a later one, learnt from the video itself."""

import numpy as np

from octron_engine.track.observations import CONFIDENT, Observations
from octron_engine.track.tracklets import Tracklets

TAILS = 4  # Degrees of freedom of the Student's t distributions: animals dart.
DIMENSIONS = np.array([2, 1, 1, 1])  # How much position, velocity, axis and area each count.
SLACK = 1.6  # Masks are worse where links are in doubt than where the scales were measured.
OVERLAP_WEIGHT = 4.0  # The cost of masks that share no pixel. More trusts overlap over velocity in a crossing.
CEILING = 120.0  # Even a cut in the film can be bridged by tracklets that are long enough.


class Motion:
    def __init__(self, seen: Observations, tracklets: Tracklets) -> None:
        self._seen, self._tracklets = seen, tracklets
        self._log_area = np.log(seen.area)
        floor = np.array([0.03 * seen.length, 0.03 * seen.length, 0.1, 0.06])
        lags, carries, scales = [], [], []
        earlier, lag = tracklets.previous, 1
        while lag <= 64:
            late = np.flatnonzero((earlier >= 0) & (seen.confidence >= min(CONFIDENT, seen.confidence.max())))
            late = late[:: len(late) // 20_000 + 1]
            if len(late) < 10:
                break
            early = earlier[late]
            velocity = (tracklets.arriving[early] + tracklets.leaving[late]) / 2
            moved = seen.xy[late] - seen.xy[early]
            carry = float(np.clip((moved * velocity).sum() / ((velocity**2).sum() + 1e-9), 0, lag))
            lags.append(lag)
            carries.append(carry)
            scales.append(np.hypot(floor, SLACK * np.median(self._changes(early, late, np.array(carry)), axis=0)))
            earlier, lag = np.where(earlier >= 0, earlier[earlier], -1), 2 * lag
        if not lags:
            lags, carries, scales = [1], [1.0], [floor * 4]
        self._lags, self._carries = np.log(lags), carries
        self._scales = np.maximum.accumulate(scales)
        self._roaming = max(float(np.hypot(*seen.xy.std(axis=0))), seen.length, self._scales[-1, 0])

    def _changes(self, early: np.ndarray, late: np.ndarray, carry: np.ndarray) -> np.ndarray:
        seen, arriving, leaving = self._seen, self._tracklets.arriving[early], self._tracklets.leaving[late]
        missed = seen.xy[late] - seen.xy[early] - carry[..., None] * (arriving + leaving) / 2
        vectors = missed, leaving - arriving, seen.axis[late] - seen.axis[early]
        growth = np.abs(self._log_area[late] - self._log_area[early])
        return np.stack([*(np.hypot(*vector.T) for vector in vectors), growth], axis=1)

    def cost(self, early: np.ndarray, late: np.ndarray) -> np.ndarray:
        """Negative log-likelihood, against a perfect link, of each row of `late` following that of `early`."""
        gap = self._seen.step[late] - self._seen.step[early]
        lag = np.log(gap)
        scales = np.stack([np.interp(lag, self._lags, column) for column in self._scales.T], axis=1)
        # Past the longest lag measured, an unseen animal spreads like a random walk until it could be anywhere.
        scales[:, 0] = np.minimum(scales[:, 0] * np.exp(np.maximum(lag - self._lags[-1], 0) / 2), self._roaming)
        surprise = self._changes(early, late, np.interp(lag, self._lags, self._carries)) / scales
        terms = (TAILS + 2) / 2 * np.log1p(surprise**2 / TAILS) + 2 * np.log(scales / self._scales[0])
        cost = terms @ (DIMENSIONS / 2) + 0.2 * surprise[:, 0]
        shared = np.zeros(len(cost))
        adjacent = np.flatnonzero(gap == 1)
        pairs = zip(early[adjacent].tolist(), late[adjacent].tolist(), strict=True)
        shared[adjacent] = [self._tracklets.overlaps.get(pair, 0.0) for pair in pairs]
        return np.minimum(cost + OVERLAP_WEIGHT * (1 - shared), CEILING)
