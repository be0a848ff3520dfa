"""Runs of frames. Spans are an (n, 2) array of first and last frames, both included."""

import numpy as np


def runs(flags: np.ndarray) -> np.ndarray:
    """The spans, in order, in which an array of booleans is true."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2) - (0, 1)


def flags_of(spans: np.ndarray, frame_count: int) -> np.ndarray:
    """(frame_count,) booleans: which frames lie in any of the spans. These may overlap, and reach past either end."""
    starts, stops = np.clip(np.reshape(spans, (-1, 2)).astype(np.int64) + (0, 1), 0, frame_count).T
    changes = np.bincount(starts, minlength=frame_count + 1) - np.bincount(stops, minlength=frame_count + 1)
    return np.cumsum(changes[:-1]) > 0


def unbroken(frames: np.ndarray, step: float = 1) -> list[np.ndarray]:
    """Positions in ascending `frames`, grouped into the runs in which no frame is over `step` past the one before."""
    return np.split(np.arange(len(frames)), np.flatnonzero(np.diff(frames) > step) + 1) if len(frames) else []


def merged(spans: np.ndarray, margin: int = 0) -> np.ndarray:
    """Join spans, given in order of their start, where start2 − stop1 ≤ margin."""
    if not len(spans):
        return spans
    stops = np.maximum.accumulate(spans[:, 1])
    apart = spans[1:, 0] - stops[:-1] > margin
    return np.stack([spans[np.append(True, apart), 0], stops[np.append(apart, True)]], axis=1)


def split_by(number: np.ndarray) -> list[np.ndarray]:
    """The positions of each whole number that is 0 or more, in order of that number."""
    order = np.argsort(number, kind="stable")
    order = order[number[order] >= 0]
    return [order[at] for at in unbroken(number[order], 0)]


class Tally:
    """Sums of a value of each frame over any spans, in a time that does not depend on their length."""

    def __init__(self, values: np.ndarray) -> None:
        self._before = np.concatenate([[0], np.cumsum(values)])
        self.total = self._before[-1].item()

    def within(self, spans: np.ndarray) -> np.ndarray:
        return self._before[spans[:, 1] + 1] - self._before[spans[:, 0]]


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """The position at which each run of rows begins, where a run ends whenever any of the (n,) keys changes."""
    changed = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return np.flatnonzero(np.append(True, changed)[: len(keys[0])])


def run_ends(starts: np.ndarray, count: int) -> np.ndarray:
    """The position of the last row of each run, from the `run_starts` of so many rows."""
    return starts + np.diff(starts, append=count) - 1


def over_runs(combine: np.ufunc, values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """For each row, what `combine` (such as `np.add`) makes of the values of its whole run."""
    return np.repeat(combine.reduceat(values, starts), np.diff(starts, append=len(values)), axis=0)
