"""Slips of identity, and gaps. Rows are by individual and then frame, with `length` the body's, NaN if it has none."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd

from octron_engine.core.geometry import norms
from octron_engine.trajectories.keypoints import lone_outliers

FLICKER_S = 0.5  # A leap that is taken back within this time was a slip of identity, not a movement.
LEAP_LENGTHS, LEAP_STEPS = 2, 6  # A leap is over this many body lengths, and this many of the usual fast steps.
RESTING_GAPS = 5  # An animal that rests in one place on both sides of a gap is bridged over this many longest gaps.
REST_S, REST_LENGTHS = 0.5, 0.15  # It rests if it stays within so many body lengths for this long on each side.
AXES = ["x", "y", "z"]


def taken(rows: pd.DataFrame, at: np.ndarray) -> pd.DataFrame:
    """The rows at these places, numbered from 0. They are copied once, where `reset_index` would copy them again."""
    rows = rows.take(at)
    rows.index = pd.RangeIndex(len(at))
    return rows


def by_animal(rows: pd.DataFrame) -> pd.DataFrame:
    """In order of individual and then frame."""
    return taken(rows, np.lexsort((rows.frame, rows.individual.cat.codes)))


def _places(rows: pd.DataFrame) -> np.ndarray:
    return np.column_stack([rows[axis] for axis in AXES if axis in rows])


def _leaps(rows: pd.DataFrame, joined: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows after which comes a step far longer than any animal here makes, and the length of every step."""
    moves, frames = norms(np.diff(_places(rows), axis=0)), np.maximum(np.diff(rows.frame), 1)
    speeds = (moves / frames)[joined]
    usual = np.quantile(speeds[:: len(speeds) // 100_000 + 1], 0.95) if len(speeds) else 0
    least = np.fmax(LEAP_LENGTHS * rows.length.to_numpy()[1:], LEAP_STEPS * usual * frames)
    return np.flatnonzero(joined & (moves > least)), moves


def _same_animal(rows: pd.DataFrame, within_s: float) -> np.ndarray:
    """(n − 1,): which rows are followed, within this time, by another of their animal."""
    return (np.diff(rows.individual.cat.codes) == 0) & (np.diff(rows.time_s) <= within_s)


def without_slips(rows: pd.DataFrame, step_s: float) -> pd.DataFrame:
    """Without lone outliers, and without what lies between a leap and the leap straight back. Other leaps are darts."""
    place, time, length = _places(rows), rows.time_s.to_numpy(), rows.length.to_numpy()
    joined = _same_animal(rows, FLICKER_S + 1.5 * step_s)
    wrong, (leaps, _) = lone_outliers(place, length, joined), _leaps(rows, joined)
    for leap, following in pairwise(leaps):
        soon = time[following] - time[leap] <= FLICKER_S and joined[leap:following].all()
        if soon and not wrong[leap] and math.dist(place[following + 1], place[leap]) < length[leap]:
            wrong[leap + 1 : following + 1] = True
    return taken(rows, np.flatnonzero(~wrong)) if wrong.any() else rows


def joins(rows: pd.DataFrame, stride: int, paused: np.ndarray, step_s: float, longest_gap_s: float) -> np.ndarray:
    """(n − 1,): which rows the next follows on from, directly or across a gap that can be bridged.

    It does not after a pause in the recording, which `paused` flags for each tracked frame; nor after a leap to where
    another animal just was, which is a change of identity.
    """
    place, frame, length = _places(rows), rows.frame.to_numpy(), rows.length.to_numpy()
    pauses = np.cumsum(np.append(0, paused))[frame // stride]
    possible = _same_animal(rows, np.inf) & (np.diff(pauses) == 0)
    gap_s = np.diff(rows.time_s) - step_s - 1e-6
    joined = possible & ((np.diff(frame) == stride) | (gap_s <= longest_gap_s))
    who, rest = rows.individual.cat.codes.to_numpy(), max(1, round(REST_S / step_s))
    for at in np.flatnonzero(possible & ~joined & (gap_s <= RESTING_GAPS * longest_gap_s)):
        around = slice(max(at - rest, 0), at + rest + 2)
        joined[at] = norms(place[around][who[around] == who[at]] - place[at]).max() < REST_LENGTHS * length[at]
    leaps, moves = _leaps(rows, joined)
    others = np.flatnonzero(np.isin(frame, frame[leaps]))
    by_frame = pd.Series(others).groupby(frame[others]).indices
    for leap in leaps:
        near = length[leap] if length[leap] > 0 else moves[leap] / 5
        joined[leap] = not (norms(place[others[by_frame[frame[leap]]]] - place[leap + 1]) < near).any()
    return joined


def with_gaps_filled(
    rows: pd.DataFrame, which: np.ndarray, stride: int, times: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """Rows with a copy of the one before in each tracked frame of some gaps; and which are those copies.

    `which` (n − 1,) flags the rows after which to fill. Only `frame` and `time_s` are brought up to date.
    """
    counts = np.append(np.where(which, np.diff(rows.frame) // stride, 1), 1)[: len(rows)]
    if (counts == 1).all():
        return rows, np.zeros(len(rows), bool)
    source = np.repeat(np.arange(len(rows)), counts)
    ahead = np.arange(len(source)) - (np.cumsum(counts) - counts)[source]
    rows = taken(rows, source)
    rows["frame"] += ahead * stride
    rows["time_s"] = times[rows.frame.to_numpy()]
    return rows, ahead > 0


def bridged(rows: pd.DataFrame, joined: np.ndarray, stride: int, times: np.ndarray) -> pd.DataFrame:
    """Rows numbered by `stretch`, with `interpolated` ones on a straight line across each gap that is `joined`."""
    rows["stretch"] = np.cumsum(np.append(0, ~joined))[: len(rows)]
    rows, added = with_gaps_filled(rows, joined, stride, times)
    if added.any():
        clock = rows.time_s.to_numpy() + rows.stretch.to_numpy() * (times[-1] + 1)  # Rises through all the stretches.
        beside = ~added & (np.roll(added, 1) | np.roll(added, -1))
        for axis in rows.filter(AXES):
            rows.loc[added, axis] = np.interp(clock[added], clock[beside], rows[axis].to_numpy()[beside])
        for name in ("area", "extent", "heading", "confidence", *rows.filter(regex=r"^detection")):
            rows[name] = rows[name].mask(added)
        rows["interpolated"] |= added
    return rows
