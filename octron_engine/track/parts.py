"""Parts become animals: each run of a minor part (the head) goes to one track of the main part (the mantle)."""

import numpy as np
from scipy.spatial import KDTree

from octron_engine.core.intervals import split_by
from octron_engine.track.observations import APART, Identities, Observations, kept_apart
from octron_engine.track.tracklets import cut_tracklets

PAPER_CORRELATION = 0.9  # The OCTRON paper pairs parts whose positions correlate better than this.
REACH = 1.0  # How far, in lengths of the two parts, a part may be from where it belongs.
SPREAD = 0.25  # How far off, in the same unit, it fits 1/e as well. More suits bodies that stretch, and less a crowd.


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
    minors, mains = (KDTree(kept_apart(seen.xy / unit, seen.step)) for seen in (minor, main.take(tracked)))
    nearest = mains.query(minors.data, distance_upper_bound=APART / 2)[0]
    number, confidence = np.full(len(minor), -1), np.full(len(minor), np.nan)
    if not np.isfinite(nearest).any():
        return Identities(number)
    usual = float(np.median(nearest[np.isfinite(nearest)]))
    pairs = minors.sparse_distance_matrix(mains, usual + REACH, output_type="ndarray")
    pairs = pairs[np.argsort(pairs["i"] * len(main) + pairs["j"])]
    row, other, error = pairs["i"], tracked[pairs["j"]], np.abs(pairs["v"] - usual)

    # A tracklet is cut again wherever a main part beside it changes tracklet, since identities can change there.
    main_tracklets = cut_tracklets(main).tracklet
    offers = []
    for at in split_by(tracklets.tracklet[row] * len(main) + main_tracklets[other]):
        rows, partners = row[at], other[at]
        fit = float(np.exp(-((error[at] / SPREAD) ** 2)).mean()) * minor.confidence[rows].mean()
        together = bool((position_correlation(minor.xy[rows], main.xy[partners]) > PAPER_CORRELATION).all())
        offers.append((fit * (1 + 0.3 * together) * (1 + 0.1 * np.log(len(at))), rows, partners))
    taken = np.zeros(len(main), bool)
    for _, rows, partners in sorted(offers, key=lambda offer: -offer[0]):
        free = (number[rows] < 0) & ~taken[partners]
        number[rows[free]], taken[partners[free]] = owners.number[partners[free]], True
        confidence[rows[free]] = np.broadcast_to(owners.confidence, len(main))[partners[free]]
    return Identities(number, confidence)
