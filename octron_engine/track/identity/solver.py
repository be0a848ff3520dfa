"""Assigning pieces to identities by motion and appearance together."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from octron_engine.core.intervals import split_by
from octron_engine.track.groups import Group
from octron_engine.track.identity.looks import Looks, normalised, numbered
from octron_engine.track.identity.swaps import Doubts, Swapper
from octron_engine.track.observations import Identities
from octron_engine.track.paths import fill_gaps

ENOUGH = 6  # Clear detections that make one full piece of evidence.
ROUNDS = 3
PINNED = 1e3
AWAY_S = 1.0  # With no count, an animal unseen for longer than this must be recognised to keep its identity.


def by_motion(group: Group) -> Identities:
    if not group.pins:
        return _identities(group, group.by_motion, group.motion_doubts)
    swapper = _settled(group, group.by_motion, np.zeros((len(group.pieces), group.by_motion.max() + 1)))
    return _identities(group, swapper.path, Swapper(group.finder, swapper.path).doubts())


def by_motion_and_looks(group: Group) -> Identities:
    looks = group.looks
    if looks is None or not looks.reliability.weight:
        return by_motion(group)
    count, seen, piece = group.count or group.at_once, group.seen, group.pieces.piece
    path = group.by_motion if group.count else _closed(group, count)
    # A second of one piece is one observation: neighbouring frames say little more than one does.
    second = seen.step // max(round(seen.rate), ENOUGH)
    unit, first = numbered(piece, second, where=looks.clear > 0)
    means, support = looks.means(unit)
    strength = looks.reliability.weight * np.minimum(support / ENOUGH, 1)
    prototypes = _prototypes(looks, path[piece], second // 2, count)
    for _ in range(ROUNDS):
        error = looks.reliability.error
        chances = (1 - error) * softmax(looks.reliability.sharpness * means @ prototypes.T, axis=1) + error / count
        penalty = np.zeros((len(group.pieces), count))
        np.add.at(penalty, piece[first], -np.log(chances) * strength[:, None])
        swapper = _settled(group, path, penalty)
        before, path = path, swapper.path
        found, _ = looks.means(path[piece])
        prototypes[: len(found)] = found
        if (before == path).all():
            break
    doubts = swapper.doubts()
    return _identities(
        group, path if group.count else group.finder.without_phantoms(_with_strangers(group, looks, path)), doubts
    )


def _identities(group: Group, path: np.ndarray, doubts: Doubts) -> Identities:
    piece = group.pieces.piece
    number, link = fill_gaps(group.seen, path[piece]), np.zeros(len(piece))
    link[group.pieces.first] = doubts.link
    return Identities(number, np.where(path[piece] >= 0, doubts.confidence[piece], 0.5), link)


def _closed(group: Group, count: int) -> np.ndarray:
    """Paths as if no animal were ever replaced by another, using only what was taken for an animal."""
    return np.where(group.by_motion >= 0, group.finder.solve(count, group.by_motion >= 0), -1)


def _settled(group: Group, path: np.ndarray, penalty: np.ndarray) -> Swapper:
    """Give each path its likeliest identity, then exchange stretches. Each pinned name claims an identity."""
    count, piece, penalty = penalty.shape[1], group.pieces.piece, penalty.copy()

    def relabelled() -> np.ndarray:
        totals = np.zeros((count, count))
        np.add.at(totals, path[path >= 0], penalty[path >= 0])
        return np.append(linear_sum_assignment(totals - 1e-6 * np.eye(count))[1], -1)[path]

    if group.pins:
        free = Swapper(group.finder, relabelled(), penalty)
        free.improve()
        path, (names, name) = free.path, np.unique(list(group.pins.values()), return_inverse=True)
        pinned, votes = piece[list(group.pins)], np.zeros((len(names), count + 1))
        np.add.at(votes, (name, path[pinned]), 1 + 0.1 / (1 + np.arange(len(name))))  # A tie goes to the earlier.
        for which, identity in zip(*linear_sum_assignment(-votes[:, :count]), strict=True):
            penalty[np.ix_(pinned[name == which], np.arange(count) != identity)] += PINNED
    swapper = Swapper(group.finder, relabelled(), penalty)
    swapper.improve()
    return swapper


def _prototypes(looks: Looks, path: np.ndarray, period: np.ndarray, count: int) -> np.ndarray:
    """Each identity's look, by k-means in which the paths of one period must go to different identities."""
    unit, first = numbered(period, path, where=(path >= 0) & (looks.clear > 0))
    means, support = looks.means(unit)
    periods, weights = split_by(period[first]), np.minimum(support / ENOUGH, 1)
    best = (-np.inf, np.zeros((count, means.shape[1])))
    for start in sorted(periods, key=lambda units: -np.sqrt(support[units]).sum())[:5]:
        prototypes = np.zeros((count, means.shape[1]))
        prototypes[: len(start)] = means[start]
        for _ in range(6):
            sums, fit = np.zeros_like(prototypes), 0.0
            for units in periods[:: len(periods) // 300 + 1]:
                scores = means[units] @ prototypes.T * weights[units, None]
                rows, columns = linear_sum_assignment(-scores)
                sums[columns] += means[units[rows]] * weights[units[rows], None]
                fit += scores[rows, columns].sum()
            prototypes = normalised(sums)
        best = max(best, (fit, prototypes), key=lambda pair: pair[0])
    return best[1]


def _with_strangers(group: Group, looks: Looks, path: np.ndarray) -> np.ndarray:
    """Cut each path where its animal was away, and rejoin only the visits that look like one animal."""
    finder, piece, reliability = group.finder, group.pieces.piece, looks.reliability
    visit, visits = np.full(len(path), -1), 0
    for pieces in split_by(path):
        away = finder.start[pieces[1:]] - finder.end[pieces[:-1]] > AWAY_S * group.seen.rate
        visit[pieces] = visits + np.concatenate([[0], np.cumsum(away)])
        visits = visit[pieces[-1]] + 1
    means, support = looks.means(visit[piece])
    # Nothing taught the network to tell a stranger from the animal that it replaced, so the bar is set close to
    # an animal's likeness to itself.
    threshold = 1 - np.sqrt(max(1 - reliability.same, 1e-3) * (1 - reliability.different))
    members = split_by(visit)
    animals: list[list[int]] = []
    sums = np.zeros_like(means)
    result = np.full(len(path), -1)
    for number in np.argsort(-support).tolist():
        pieces = members[number]
        start, end = finder.start[pieces[0]], finder.end[pieces[-1]]
        likeness = normalised(sums[: len(animals)]) @ means[number]
        if support[number] < ENOUGH:  # Too little was seen to call it a stranger, so motion decides.
            likeness = np.array([threshold + (path[members[own[0]][0]] == path[pieces[0]]) for own in animals])
        chosen = len(animals)
        for candidate in np.argsort(-likeness)[: np.count_nonzero(likeness > threshold)].tolist():
            if all(finder.end[members[v][-1]] < start or finder.start[members[v][0]] > end for v in animals[candidate]):
                chosen = candidate
                break
        if chosen == len(animals):
            animals.append([])
        animals[chosen].append(number)
        sums[chosen] += means[number] * support[number]
        result[pieces] = chosen
    # More animals were in view for a moment than usually are: those keep the paths that motion gave them.
    return np.where(
        (result < 0) & (group.by_motion >= 0) & (group.pieces.sizes >= ENOUGH), len(animals) + group.by_motion, result
    )
