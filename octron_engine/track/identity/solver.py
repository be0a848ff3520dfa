"""Assigning tracklets to identities by motion and appearance together."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from octron_engine.core.intervals import split_by
from octron_engine.track.embeddings import Embeddings, normalised, numbered
from octron_engine.track.groups import Group
from octron_engine.track.observations import Identities
from octron_engine.track.paths import fill_gaps
from octron_engine.track.swaps import Doubts, Swapper

ENOUGH = 6  # Clear detections that make one full piece of evidence.
ROUNDS = 3  # Of assigning identities and re-estimating their embeddings. It stops sooner if nothing changes.
PINNED = 1e3  # The cost of going against a person: more than any evidence.
KMEANS_STARTS, KMEANS_ROUNDS, KMEANS_PERIODS = 5, 6, 300  # More of each costs time, and lessens the risk of a poor fit.
AWAY_S = 1.0  # With no count, an animal unseen for longer than this must be recognised to keep its identity.


def surest(group: Group) -> Identities:
    """One identity, which takes the surest detection of each step."""
    number = np.full(len(group.seen), -1)
    number[[rows[group.seen.confidence[rows].argmax()] for rows in split_by(group.seen.step)]] = 0
    return Identities(number)


def by_motion(group: Group) -> Identities:
    """The cheapest paths by motion and mask overlap that keep the group's pinned names."""
    if not group.pins:
        return _identities(group, group.by_motion, group.motion_doubts)
    swapper = _settled(group, group.by_motion, np.zeros((len(group.tracklets), group.by_motion.max() + 1)))
    return _identities(group, swapper.path, Swapper(group.finder, swapper.path).doubts())


def by_appearance(group: Group) -> Identities:
    """The paths by motion, corrected by the learnt embeddings as far as those passed their test."""
    embeddings = group.embeddings
    if embeddings is None or not embeddings.reliability.weight:
        return by_motion(group)
    given, seen, tracklet = group.region.count, group.seen, group.tracklets.tracklet
    count, path = given or group.at_once, group.by_motion
    if not given:  # Start as if no animal were ever replaced by another, using only what was taken for an animal.
        path = np.where(path >= 0, group.finder.solve(count, path >= 0), -1)
    # A second of one tracklet is one observation: neighbouring frames say little more than one does.
    second = seen.step // max(round(seen.rate), ENOUGH)
    unit, first = numbered(tracklet, second, where=embeddings.clear > 0)
    means, support = embeddings.means(unit)
    strength = embeddings.reliability.weight * np.minimum(support / ENOUGH, 1)
    prototypes = _prototypes(embeddings, path[tracklet], second // 2, count)
    for _ in range(ROUNDS):
        error = embeddings.reliability.error
        chances = (1 - error) * softmax(embeddings.reliability.sharpness * means @ prototypes.T, axis=1) + error / count
        penalty = np.zeros((len(group.tracklets), count))
        np.add.at(penalty, tracklet[first], -np.log(chances) * strength[:, None])
        swapper = _settled(group, path, penalty)
        before, path = path, swapper.path
        found, _ = embeddings.means(path[tracklet])
        prototypes[: len(found)] = found
        if (before == path).all():
            break
    if not given:
        path = group.finder.without_phantoms(_with_strangers(group, embeddings, path))
    return _identities(group, path, swapper.doubts())


def _identities(group: Group, path: np.ndarray, doubts: Doubts) -> Identities:
    tracklet = group.tracklets.tracklet
    number, link = fill_gaps(group.seen, path[tracklet]), np.zeros(len(tracklet))
    link[group.tracklets.first] = doubts.link
    return Identities(number, np.where(path[tracklet] >= 0, doubts.confidence[tracklet], 0.5), link)


def _settled(group: Group, path: np.ndarray, penalty: np.ndarray) -> Swapper:
    """Give each path its likeliest identity, then exchange stretches. Each pinned name claims an identity."""
    count, tracklet, penalty = penalty.shape[1], group.tracklets.tracklet, penalty.copy()

    def relabelled() -> np.ndarray:
        totals = np.zeros((count, count))
        np.add.at(totals, path[path >= 0], penalty[path >= 0])
        return np.append(linear_sum_assignment(totals - 1e-6 * np.eye(count))[1], -1)[path]

    if group.pins:
        path = Swapper(group.finder, relabelled(), penalty).improve().path
        names, name = np.unique(list(group.pins.values()), return_inverse=True)
        pinned, votes = tracklet[list(group.pins)], np.zeros((len(names), count + 1))
        np.add.at(votes, (name, path[pinned]), 1 + 0.1 / (1 + np.arange(len(name))))  # A tie goes to the earlier.
        for which, identity in zip(*linear_sum_assignment(-votes[:, :count]), strict=True):
            penalty[np.ix_(pinned[name == which], np.arange(count) != identity)] += PINNED
    return Swapper(group.finder, relabelled(), penalty).improve()


def _prototypes(embeddings: Embeddings, path: np.ndarray, period: np.ndarray, count: int) -> np.ndarray:
    """Each identity's embedding, by k-means in which the paths of one period must go to different identities."""
    unit, first = numbered(period, path, where=(path >= 0) & (embeddings.clear > 0))
    means, support = embeddings.means(unit)
    periods, weights = split_by(period[first]), np.minimum(support / ENOUGH, 1)
    best = (-np.inf, np.zeros((count, means.shape[1])))
    for start in sorted(periods, key=lambda units: -np.sqrt(support[units]).sum())[:KMEANS_STARTS]:
        prototypes = np.zeros((count, means.shape[1]))
        prototypes[: len(start)] = means[start]
        for _ in range(KMEANS_ROUNDS):
            sums, fit = np.zeros_like(prototypes), 0.0
            for units in periods[:: len(periods) // KMEANS_PERIODS + 1]:
                scores = means[units] @ prototypes.T * weights[units, None]
                rows, columns = linear_sum_assignment(-scores)
                sums[columns] += means[units[rows]] * weights[units[rows], None]
                fit += scores[rows, columns].sum()
            prototypes = normalised(sums)
        best = max(best, (fit, prototypes), key=lambda pair: pair[0])
    return best[1]


def _with_strangers(group: Group, embeddings: Embeddings, path: np.ndarray) -> np.ndarray:
    """Cut each path where its animal was away, and rejoin only the visits that look like one animal."""
    finder, tracklet, reliability = group.finder, group.tracklets.tracklet, embeddings.reliability
    visit, visits = np.full(len(path), -1), 0
    for tracklets in split_by(path):
        away = finder.start[tracklets[1:]] - finder.end[tracklets[:-1]] > AWAY_S * group.seen.rate
        visit[tracklets] = visits + np.concatenate([[0], np.cumsum(away)])
        visits = visit[tracklets[-1]] + 1
    means, support = embeddings.means(visit[tracklet])
    # Nothing taught the network to tell a stranger from the animal that it replaced, so the bar is set close to
    # an animal's likeness to itself.
    threshold = 1 - np.sqrt(max(1 - reliability.same, 1e-3) * (1 - reliability.different))
    members = split_by(visit)
    starts, ends = finder.start[[own[0] for own in members]], finder.end[[own[-1] for own in members]]
    animals: list[list[int]] = []
    sums = np.zeros_like(means)
    result = np.full(len(path), -1)
    for number in np.argsort(-support).tolist():
        tracklets = members[number]
        likeness = normalised(sums[: len(animals)]) @ means[number]
        if support[number] < ENOUGH:  # Too little was seen to call it a stranger, so motion decides.
            likeness = np.array([threshold + (path[members[own[0]][0]] == path[tracklets[0]]) for own in animals])
        alike = np.argsort(-likeness)[: np.count_nonzero(likeness > threshold)].tolist()
        apart = (ends < starts[number]) | (starts > ends[number])
        chosen = next((animal for animal in alike if apart[animals[animal]].all()), len(animals))
        if chosen == len(animals):
            animals.append([])
        animals[chosen].append(number)
        sums[chosen] += means[number] * support[number]
        result[tracklets] = chosen
    # More animals were in view for a moment than usually are: those keep the paths that motion gave them.
    extra = (result < 0) & (group.by_motion >= 0) & (group.tracklets.sizes >= ENOUGH)
    return np.where(extra, len(animals) + group.by_motion, result)
