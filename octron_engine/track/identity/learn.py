"""Learning appearance from the recording, with no labels: one tracklet is one animal, and coexisting ones are not.

A network can also tell identical animals apart for a moment, by their posture or their lighting. So it first learns
from short blocks of time only, and is tested on whether what it learnt still holds two blocks away.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from octron_engine.core.intervals import split_by
from octron_engine.core.progress import Progress
from octron_engine.models.embedders.contrastive import DIMENSIONS, TEMPERATURE, Draw, Embedder
from octron_engine.track.embeddings import Embeddings, Reliability, numbered
from octron_engine.track.groups import Group
from octron_engine.track.identity.crops import Framing, body_crops
from octron_engine.track.identity.solver import AWAY_S
from octron_engine.track.observations import Observations
from octron_engine.video.reader import VideoReader

TRAINING_CROPS = 16_000  # The most that are held in memory.
CROPS_A_SECOND = 6  # For each animal, when there are too many detections to look at all.
FIRST_STEPS, SECOND_STEPS = 500, 600  # Of training: within blocks, then on whole stretches.
SHORTEST = 4  # Detections in a tracklet that is learnt from. Shorter ones show too little variety.
SHORTEST_S = 3  # Of a recording: in less, appearance cannot be tested.
TOUCHING = 0.2  # How much the crop of an animal that touches another counts, against a clear one.
SMALLEST, LARGEST = 0.65, 1.4  # Of an animal's usual area. Smaller is one half hidden; larger is two animals as one.
SAFE_LINK = 0.02  # The most doubt within a stretch. More gives longer stretches, and more that mix two animals.
STAGE = "Learning what the animals look like"


@dataclass(frozen=True)
class _Rows:
    """One element a detection, over all arenas. A `stretch` is a part of a motion path with no doubtful link."""

    arena: np.ndarray
    tracklet: np.ndarray
    stretch: np.ndarray
    path: np.ndarray
    clear: np.ndarray

    @classmethod
    def of(cls, groups: Sequence[Group], count: int) -> "_Rows":
        arena, tracklet, stretch, path = np.zeros((4, count), np.int64)
        clear = np.zeros(count, np.float32)
        for number, group in enumerate(groups):
            rows, tracklets, seen = group.region.rows, group.tracklets, group.seen
            stretches, order = np.zeros(len(tracklets), np.int64), np.argsort(group.by_motion, kind="stable")
            fresh = np.diff(group.by_motion[order], prepend=-2) != 0
            if not group.region.count:  # Whoever comes back may then be another animal.
                fresh[1:] |= group.finder.start[order[1:]] - group.finder.end[order[:-1]] > AWAY_S * seen.rate
            stretches[order] = np.cumsum(fresh | (group.motion_doubts.link[order] > SAFE_LINK))
            local, paths = tracklets.tracklet, group.by_motion[tracklets.tracklet]
            arena[rows], path[rows] = number, paths + 1
            tracklet[rows], stretch[rows] = tracklet.max() + 1 + local, stretch.max() + stretches[local]
            for own in split_by(paths):
                size = seen.area[own] / np.median(seen.area[own])
                whole = (size > SMALLEST) & (size < LARGEST)
                clear[rows[own]] = np.where(tracklets.touching[own], TOUCHING, 1) * whole
        return cls(arena, tracklet, stretch, path, clear)


def learn_embeddings(
    reader: VideoReader, seen: Observations, groups: Sequence[Group], device: str, progress: Progress
) -> Embeddings | None:
    """An embedding for each row of `seen`; None if the recording never shows two animals together for long enough."""
    if seen.steps < SHORTEST_S * seen.rate:
        return None
    rows, framing = _Rows.of(groups, len(seen)), Framing.fitting(seen)
    # The test needs several blocks within one stretch.
    stretch_steps = np.median(np.bincount(rows.stretch)[rows.stretch])
    block_steps = np.clip(min(seen.steps / 10, stretch_steps / 4), seen.rate / 2, 6 * seen.rate)
    block = seen.step // max(SHORTEST, round(block_steps))
    every = 1 if len(seen) <= TRAINING_CROPS else max(1, round(seen.rate / CROPS_A_SECOND))
    order, looked_at = np.argsort(rows.tracklet, kind="stable"), seen.step % every == 0
    looked_at[np.unique(rows.tracklet, return_index=True)[1]] = True
    trained_on = looked_at & (block // 3 % -(-np.count_nonzero(looked_at) // TRAINING_CROPS) == 0)
    # Animals that are nearly always in contact have to be learnt in contact.
    usable = trained_on & (rows.clear >= (1 if np.mean(rows.clear == 1) > 0.3 else TOUCHING))
    usable &= np.bincount(rows.tracklet)[rows.tracklet] >= SHORTEST
    crop_of = np.cumsum(trained_on) - 1
    first = _drawing(seen, rows, numbered(rows.tracklet, block, where=usable)[0], crop_of)
    if first is None:
        return None

    progress(STAGE, 0, FIRST_STEPS + SECOND_STEPS)
    crops = np.array(list(body_crops(reader, seen, np.flatnonzero(trained_on), framing)))
    embedder = Embedder(crops, device, strangers=not all(group.region.count for group in groups))
    vectors = np.zeros((len(seen), DIMENSIONS), np.float32)

    def trained(draw: Draw, before: int, steps: int) -> Reliability:
        embedder.train(draw, steps, lambda step: progress(STAGE, before + step, FIRST_STEPS + SECOND_STEPS))
        vectors[trained_on] = embedder.embed(crops)
        untested = Embeddings(vectors, rows.clear * usable, Reliability())
        return _test(untested, rows, block, TEMPERATURE / embedder.temperature)

    reliability = trained(first, 0, FIRST_STEPS)
    if reliability.weight and (second := _drawing(seen, rows, numbered(rows.stretch, where=usable)[0], crop_of)):
        # It has now been trained on the test's answers, so the accuracy stays the one measured before.
        reliability = trained(second, FIRST_STEPS, SECOND_STEPS).model_copy(update={"accuracy": reliability.accuracy})

    rest = np.flatnonzero(looked_at & ~trained_on) if reliability.weight else np.arange(0)
    stream = body_crops(reader, seen, rest, framing)
    for at in range(0, len(rest), 2048):
        progress("Looking at every animal", at, len(rest))
        vectors[rest[at : at + 2048]] = embedder.embed(np.array(list(islice(stream, 2048))))
    # A row that was not looked at takes the embedding of the one before it in its tracklet.
    latest = np.maximum.accumulate(np.where(looked_at[order], np.arange(len(order)), 0))
    vectors[order] = vectors[order[latest]]
    return Embeddings(vectors, rows.clear, reliability)


def _drawing(seen: Observations, rows: _Rows, unit: np.ndarray, crop_of: np.ndarray) -> Draw | None:
    """Draws the units that share an arena at a random moment."""
    members = [crop_of[own] for own in split_by(unit)]
    moments = [unit[own] for own in split_by(numbered(seen.step, rows.arena, where=unit >= 0)[0]) if len(own) > 1]
    if len(moments) < SHORTEST:
        return None
    return lambda rng: [members[number] for number in moments[rng.integers(len(moments))]]


def _test(embeddings: Embeddings, rows: _Rows, block: np.ndarray, gain: float) -> Reliability:
    """`gain` makes up for an embedding whose animals lie closer together than usual."""
    unit, first = numbered(rows.stretch, block, where=embeddings.clear > 0)
    means, support = embeddings.means(unit)
    solid = np.flatnonzero(support >= 0.5 * np.quantile(support, 0.25)).tolist()
    place = {(rows.stretch[first[number]], block[first[number]]): number for number in solid}
    together: dict[tuple[int, int], list[int]] = {}
    for number in solid:
        together.setdefault((rows.arena[first[number]], block[first[number]]), []).append(number)
    same, rivals = [], []
    for (stretch, when), number in place.items():
        row = first[number]
        for then in (when + 2, when + 3, when - 2, when - 3):
            others = [n for n in together.get((rows.arena[row], then), []) if rows.path[first[n]] != rows.path[row]]
            if (stretch, then) in place and others:
                same.append(means[number] @ means[place[stretch, then]])
                rivals.append(means[others] @ means[number])
                break
    if not same:
        return Reliability()
    margins = np.concatenate([own - other for own, other in zip(same, rivals, strict=True)])
    slopes = np.linspace(0, 12, 25)  # The likeliest is taken, with a weak pull towards 0.
    odds = max(slopes, key=lambda k: -np.logaddexp(0, -k * gain * margins).mean() * len(same) - k * k / 100)
    return Reliability(
        tests=(len(same) + 1) // 2,  # Each block takes part in about two.
        accuracy=float(np.mean(margins > 0)),
        sharpness=float(odds * gain),
        same=float(np.median(same)),
        different=float(np.median([other.max() for other in rivals])),
    )
