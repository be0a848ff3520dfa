"""Parts become animals: each run of a minor part (the head) goes to one track of the main part (the mantle)."""

import numpy as np

from octron_engine.core.intervals import split_by
from octron_engine.track.observations import Identities, Observations
from octron_engine.track.tracklets import cut_tracklets

PAPER_CORRELATION = 0.9
REACH = 1.0  # How far, in lengths of the two parts, a part may be from where it belongs.


def position_correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pearson's r in x and in y between two (n, 2) tracks; NaN where one does not move."""
    a, b = first - first.mean(axis=0), second - second.mean(axis=0)
    spread = np.sqrt((a**2).sum(axis=0) * (b**2).sum(axis=0))
    return np.divide((a * b).sum(axis=0), spread, out=np.full(2, np.nan), where=spread > 0)


def attach(main: Observations, owners: Identities, minor: Observations) -> Identities:
    """The identity of the main part that each detection of the minor part belongs to, one to one in every frame.

    Correlation alone cannot tell schooling animals apart and says nothing of still ones, so it only adds to the
    evidence that two parts keep the distance at which parts of one body lie.
    """
    tracklets, unit = cut_tracklets(minor), (main.length + minor.length) / 2
    tracked = np.flatnonzero(owners.number >= 0)
    first, last = (np.searchsorted(main.step[tracked], minor.step, side) for side in ("left", "right"))
    row = np.repeat(np.arange(len(minor)), last - first)
    other = tracked[np.arange(len(row)) - np.repeat(np.cumsum(last - first) - last, last - first)]
    distance = np.linalg.norm(minor.xy[row] - main.xy[other], axis=1) / unit
    number, confidence = np.full(len(minor), -1), np.full(len(minor), np.nan)
    if not len(row):
        return Identities(number)
    nearest = np.full(len(minor), np.inf)
    np.minimum.at(nearest, row, distance)
    usual = float(np.median(nearest[np.isfinite(nearest)]))
    near = distance < usual + REACH
    row, other, error = row[near], other[near], np.abs(distance[near] - usual)

    # A tracklet is cut again wherever a main part beside it changes tracklet, since identities can change there.
    main_tracklets = cut_tracklets(main).tracklet
    offers = []
    for at in split_by(tracklets.tracklet[row] * len(main) + main_tracklets[other]):
        rows, partners = row[at], other[at]
        fit = float(np.exp(-((error[at] / 0.25) ** 2)).mean()) * minor.confidence[rows].mean()
        together = bool((position_correlation(minor.xy[rows], main.xy[partners]) > PAPER_CORRELATION).all())
        offers.append((fit * (1 + 0.3 * together) * (1 + 0.1 * np.log(len(at))), rows, partners))
    taken = np.zeros(len(main), bool)
    for _, rows, partners in sorted(offers, key=lambda offer: -offer[0]):
        free = (number[rows] < 0) & ~taken[partners]
        number[rows[free]], taken[partners[free]] = owners.number[partners[free]], True
        if owners.confidence is not None:
            confidence[rows[free]] = owners.confidence[partners[free]]
    return Identities(number, confidence)
