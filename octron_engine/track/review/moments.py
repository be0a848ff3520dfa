"""Finding the moments at which tracks are most likely to be wrong. Only the tracks as they now stand are judged."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import expit, logit

from octron_engine.core.intervals import unbroken
from octron_engine.track.embeddings import Embeddings, normalised
from octron_engine.track.observations import CONFIDENT, Observations
from storage.files import Record
from storage.verdicts import Doubt

DOUBTFUL = 0.05  # The score from which a moment is put to a person. Lower misses fewer faults, and asks more.
CLOSE = 1.4  # Two animals meet when exchanging them would add less than this many body lengths to their paths.
BRIEF_S = 0.3  # Shorter gaps and extras are not worth a person's time.
JOIN_S = 0.4  # Faults this close in time make one question.
SIZE_CHANGE = 1.6  # Against the running median area. Lower also asks about animals that bend or turn.
COMPARED = 20  # Detections on each side of a meeting that are compared.


Fault = Literal["crossing", "jump", "missing", "extra", "size", "mask"]


class Moment(Record):
    """A row of the `moments` view, which describes the fields. Places and lengths are in pixels."""

    kind: Fault
    score: float
    individual: str | None = None
    partner: str | None = None
    frame: int
    start_frame: int
    stop_frame: int
    x: float
    y: float
    body_length: float
    question: str

    @property
    def individuals(self) -> list[str]:
        return [name for name in (self.individual, self.partner) if name]

    @property
    def doubtful(self) -> bool:
        return self.score >= DOUBTFUL


def _moment(
    seen: Observations, kind: Fault, score: float, names: Sequence[str], steps: Iterable[int], xy: np.ndarray, ask: str
) -> Moment:
    """`steps` are the moment's first, the one at which to cut, and its last."""
    values = dict(zip(("start_frame", "frame", "stop_frame"), (seen.frames[step] for step in steps), strict=True))
    who = dict(zip(("individual", "partner"), names, strict=False))
    return Moment(kind=kind, score=score, x=xy[0], y=xy[1], body_length=seen.length, question=ask, **who, **values)


@dataclass(frozen=True)
class Track:
    """One individual's rows of the observations, in time order."""

    name: str
    arena: str | None
    rows: np.ndarray
    steps: np.ndarray
    xy: np.ndarray

    def at(self, steps: np.ndarray) -> np.ndarray:
        """Positions, going straight through gaps."""
        return np.stack([np.interp(steps, self.steps, side) for side in self.xy.T], axis=-1)


def crossings(
    seen: Observations, tracks: Sequence[Track], doubt: np.ndarray, learnt: Embeddings | None
) -> Iterator[Moment]:
    """Where two animals meet. `doubt` is the tracker's own, of each row's link to the one before; NaN if none."""
    for one, other in combinations(tracks, 2):
        steps = np.arange(max(one.steps[0], other.steps[0]), min(one.steps[-1], other.steps[-1]) + 1)
        if one.arena != other.arena or len(steps) < 2:
            continue
        a, b = one.at(steps), other.at(steps)
        moves = [np.hypot(*(later[1:] - earlier[:-1]).T) for earlier, later in ((a, b), (b, a), (a, a), (b, b))]
        extra, steps = (moves[0] + moves[1] - moves[2] - moves[3]) / seen.length, steps[1:]
        unseen = ~np.isin(steps, one.steps) & ~np.isin(steps, other.steps)
        meeting = np.flatnonzero((extra < CLOSE) | unseen)
        for run in unbroken(steps[meeting], max(JOIN_S * seen.rate, 1)):
            span = meeting[run]
            closest = span[extra[span].argmin()]
            first, step, last = int(steps[span[0]]) - 1, int(steps[closest]), int(steps[span[-1]])
            inside = np.concatenate([t.rows[slice(*np.searchsorted(t.steps, (first, last + 2)))] for t in (one, other)])
            # The tracker's doubt is only a start: it does not know of later edits, or of its own blind spots.
            prior = np.clip(np.nan_to_num(doubt[inside], nan=0.15).max(initial=0), 0.02, 0.6)
            odds = logit(prior) - 2 * float(np.clip(extra[closest], -3, 0 if unseen[span].any() else CLOSE))
            if learnt:
                odds += _odds_of_exchange(learnt, one, other, step)
            question = f"Do {one.name} and {other.name} keep their identities?"
            place = (a[closest] + b[closest]) / 2
            yield _moment(seen, "crossing", expit(odds), (one.name, other.name), (first, step, last), place, question)


def _odds_of_exchange(embeddings: Embeddings, one: Track, other: Track, step: int) -> float:
    """Log-odds, from how the two look before and after, that they have been exchanged."""
    sides = []
    for track in (one, other):
        at = int(np.searchsorted(track.steps, step))
        for rows in (track.rows[max(at - 10 * COMPARED, 0) : at][::-1], track.rows[at : at + 10 * COMPARED]):
            rows = rows[np.cumsum(embeddings.clear[rows]) <= COMPARED]
            sides.append((embeddings.clear[rows] @ embeddings.vectors[rows], min(embeddings.clear[rows].sum() / 6, 1)))
    (a0, a1, b0, b1), support = normalised(np.array([side[0] for side in sides])), np.mean([side[1] for side in sides])
    reliability = embeddings.reliability
    limit = -2 * logit(reliability.error)
    return float(reliability.weight * support * np.clip(reliability.sharpness * (a0 - b0) @ (b1 - a1), -limit, limit))


def lone_faults(seen: Observations, track: Track) -> Iterator[Moment]:
    """Jumps, gaps and sudden changes of size in one track."""
    name, steps, xy, brief = track.name, track.steps, track.xy, max(2, BRIEF_S * seen.rate)
    if len(steps) > 1:
        gaps = np.diff(steps)
        speed = np.hypot(*np.diff(xy, axis=0).T) / gaps
        limit = max(seen.length, 3 * float(np.quantile(speed, 0.95)))
        for at in np.flatnonzero(speed > limit):
            score, question = 0.9 - 0.5 * limit / speed[at], f"{name} jumps. Is it the same animal?"
            yield _moment(seen, "jump", score, [name], steps[[at, at + 1, at + 1]], xy[at + 1], question)
        for at in np.flatnonzero(gaps > brief):
            seconds = (gaps[at] - 1) / seen.rate
            question = f"{name} is missing for {seconds:.1f} s. Is it the same animal afterwards?"
            score = 0.4 * seconds / (seconds + 1)
            yield _moment(seen, "missing", score, [name], steps[[at, at + 1, at + 1]], xy[at], question)
    if seen.table["area"].null_count:  # Keypoints come and go without anything being wrong.
        return
    area = np.log(seen.area[track.rows])
    change = np.abs(area - median_filter(area, 2 * round(seen.rate) + 1, mode="reflect"))
    odd = np.flatnonzero(change > np.log(SIZE_CHANGE))
    for run in unbroken(steps[odd], max(JOIN_S * seen.rate, 1)):
        worst = odd[run][change[odd[run]].argmax()]
        question = f"{name} suddenly changes size. Is its mask right?"
        score = min(0.03 * change[worst] * np.sqrt(len(run)), 0.2)
        yield _moment(seen, "size", score, [name], steps[[odd[run[0]], worst, odd[run[-1]]]], xy[worst], question)


def comings_and_goings(seen: Observations, tracks: Sequence[Track], spare: np.ndarray) -> Iterator[Moment]:
    """Tracks that start late or end early, and sure detections (the `spare` rows) that no track has."""
    brief = max(2, BRIEF_S * seen.rate)
    for track in tracks:
        name, first, last = track.name, int(track.steps[0]), int(track.steps[-1])
        if len(track.steps) < 0.1 * seen.steps:
            question = f"{name} is seen for only {len(track.steps) / seen.rate:.1f} s. Is it another animal?"
            yield _moment(seen, "extra", 0.5, [name], (first, first, last), track.xy[0], question)
            continue
        if first > brief:
            yield _moment(seen, "extra", 0.35, [name], [first] * 3, track.xy[0], f"{name} first appears. Is it new?")
        if seen.steps - 1 - last > brief:
            question = f"{name} is never seen again. Did it leave?"
            yield _moment(seen, "missing", 0.35, [name], [last] * 3, track.xy[-1], question)
    spare = spare[seen.confidence[spare] >= CONFIDENT]
    for run in unbroken(seen.step[spare]):
        rows = spare[run]
        if len(rows) > brief:
            question = "The model sees one more animal than is tracked. Was it right to leave it out?"
            score = 0.3 * seen.confidence[rows].mean()
            yield _moment(seen, "extra", score, [], seen.step[rows[[0, 0, -1]]], seen.xy[rows[0]], question)


def doubtful_masks(seen: Observations, tracks: Sequence[Track], doubts: Iterable[Doubt]) -> Iterator[Moment]:
    """The stretches that the judge of masks left in doubt, each put to the animal nearest to it."""
    for doubt in doubts if tracks else ():
        steps = [frame // seen.frames.step for frame in (doubt.start_frame, doubt.frame, doubt.stop_frame)]
        place = np.array([doubt.x, doubt.y])
        name = min(tracks, key=lambda track: np.hypot(*(track.at(np.array(steps[1])) - place))).name
        yield _moment(seen, "mask", doubt.score, [name], steps, place, f"Does the mask of {name} fit the animal?")
