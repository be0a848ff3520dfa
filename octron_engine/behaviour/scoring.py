"""Scores by frame and by event. They answer different questions, and can differ widely."""

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from octron_engine.behaviour.truth import Truth, unwatched
from storage.errors import UserError
from storage.videos import Video

FRAME_SCORES = ("accuracy", "precision", "recall", "specificity", "f1")
FRAME_COUNTS = ("true_positive", "false_positive", "false_negative", "true_negative")


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


@dataclass(frozen=True)
class Counts:
    """Frames, events and seconds. Counts of several videos add up.

    `correct`, `wrong`, `duplicate`, `found` and `missed` go by any overlap, as in the paper. `matched` is how many
    pairs of one bout and one event there are, and is NaN in counts that were stored without it.
    """

    true_positive: int = 0
    false_positive: int = 0
    false_negative: int = 0
    true_negative: int = 0
    correct: int = 0
    wrong: int = 0
    duplicate: int = 0
    found: int = 0
    missed: int = 0
    watched: int = 0
    to_watch_s: float = 0
    footage_s: float = 0
    matched: float = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*map(operator.add, _values(self), _values(other)))

    def scores(self) -> dict[str, float]:
        """NaN for whatever the labels cannot tell."""
        frames = tp, fp, fn, tn = self.true_positive, self.false_positive, self.false_negative, self.true_negative
        return {
            "accuracy": _ratio(tp + tn, sum(frames)),
            "precision": _ratio(tp, tp + fp),
            "recall": _ratio(tp, tp + fn),
            "specificity": _ratio(tn, tn + fp),
            "f1": _ratio(2 * tp, 2 * tp + fp + fn),
            **{name: count if sum(frames) else math.nan for name, count in zip(FRAME_COUNTS, frames, strict=True)},
            **{"correct": self.correct, "wrong": self.wrong, "missed": self.missed if self.watched else math.nan},
            "duplicate": self.duplicate,
            "matched": self.matched,
            "event_precision": _ratio(self.matched, self.correct + self.wrong + self.duplicate),
            "event_recall": _ratio(self.matched, self.found + self.missed),
            "to_watch_s": self.to_watch_s,
            "to_watch": _ratio(self.to_watch_s, self.footage_s),
        }


_values = operator.attrgetter(*(field.name for field in fields(Counts)))


def score_table(scores: Mapping[str, Mapping[str, float]]) -> pd.DataFrame:
    """A row for each score, saying what it is counted in, and a column for each thing scored."""
    table = pd.DataFrame(scores).rename_axis("score").reset_index()
    kinds = dict.fromkeys((*FRAME_SCORES, *FRAME_COUNTS), "frame") | dict.fromkeys(("to_watch_s", "to_watch"), "time")
    table.insert(0, "by", table.score.map(kinds).fillna("event"))
    return table


def _matched(first: np.ndarray, after: np.ndarray, lengths: np.ndarray, longest: np.ndarray) -> int:
    """The most pairs that can be made, using no bout or event twice.

    Each bout overlaps the events from its `first` up to its `after`. It may pair with one whose `longest` it is within.
    """
    touched = after - first
    if touched.max(initial=1) == 1:  # The usual case, in which no bout has a choice.
        return int(np.count_nonzero(np.bincount(first[lengths <= longest[first]])))
    bout = np.repeat(np.arange(len(first)), touched)
    event = np.arange(len(bout)) + (after - np.cumsum(touched))[bout]
    fits = lengths[bout] <= longest[event]
    bout, event = bout[fits], event[fits]
    # One with three candidates wholly holds the middle one, which has no other, and so takes that.
    sure_bouts, sure_events = np.bincount(bout) > 2, np.bincount(event) > 2
    rest = ~(sure_bouts[bout] | sure_events[event])
    bout, event = bout[rest], event[rest]
    # The other candidate pairs form chains, of which every second link can be taken.
    links = np.bincount(np.cumsum((bout[1:] != bout[:-1]) & (event[1:] != event[:-1])), minlength=1)
    links[0] += len(bout) > 0
    return int(np.count_nonzero(sure_bouts) + np.count_nonzero(sure_events) + ((links + 1) // 2).sum())


def count(bouts: np.ndarray, truth: Truth, reviews: bool = False) -> Counts:
    """A bout is correct if it is the first to touch some labelled event, a duplicate if it is not, or else wrong.

    Only what touches watched frames counts. With `reviews`, the bouts that were reviewed do.
    """
    tallies = truth.tallies
    tp, fp = (int(tallies[name].within(bouts).sum()) for name in ("positive", "negative"))
    known = tallies["reviewed" if reviews else "watched"]
    kept, seconds = slice(None) if reviews else truth.watched_events, tallies["seconds"]
    events, lengths, looked_at = truth.events[kept], seconds.within(bouts), known.within(bouts) > 0
    judged = bouts[looked_at]
    first, after = np.searchsorted(events[:, 1], judged[:, 0]), np.searchsorted(events[:, 0], judged[:, 1], "right")
    hit = after > first
    first, after = first[hit], after[hit]
    new = after - first
    new[1:] = after[1:] - np.maximum(first[1:], after[:-1])
    correct, found = int(np.count_nonzero(new)), int(new.sum())
    return Counts(
        *(tp, fp, tallies["positive"].total - tp, tallies["negative"].total - fp),
        *(correct, len(hit) - len(new), len(new) - correct),
        *((0, 0) if reviews else (found, len(events) - found)),
        tallies["watched"].total,
        float(lengths.sum()),
        seconds.total,
        _matched(first, after, lengths[looked_at][hit], truth.longest_bouts[kept]),
    )


def score_bouts(bouts: Mapping[Video, np.ndarray], truths: Mapping[Video, Truth]) -> tuple[Counts, list[str]]:
    """The counts over all the videos, and what a reader needs to know about the frames behind them."""
    reviews = not any(truth.watched.any() for truth in truths.values())
    if reviews and not any(truth.reviewed.any() for truth in truths.values()):
        raise UserError(f"Labels alone do not say where the behaviour was absent. {unwatched()}")
    counts = sum((count(bouts[video], truth, reviews) for video, truth in truths.items()), Counts())
    notes = [note for truth in truths.values() for note in truth.notes]
    if reviews:
        unknown = "Only bouts that were reviewed are scored, so recall and the scores by frame are unknown."
        return counts, [f"{unknown} {unwatched()}"]
    if any(len(truth.points) for truth in truths.values()):
        notes.append("Point events have no length, so they count by event and not by frame.")
    return counts, [f"{counts.watched:,} of {sum(v.frame_count for v in truths):,} frames are scored.", *notes]
