"""Use cases: find the midline of every animal and which end is its head, and turn a track round."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial

import cv2
import numpy as np
import pandas as pd

from octron_engine.analysis import head_tail
from octron_engine.analysis.derivations import POSTURE
from octron_engine.analysis.midline import midline
from octron_engine.analysis.posture_tables import KEPT, posture_tables
from octron_engine.analysis.settings import PostureSettings
from octron_engine.core.intervals import split_by
from octron_engine.core.progress import Progress, silent
from octron_engine.trajectories import kinematics
from octron_engine.trajectories.loader import Trajectories, body_masks, view
from octron_engine.video.reader import VideoReader
from storage import derived, results
from storage.analysis_schemas import MIDLINE_POINTS
from storage.derived import Tables
from storage.errors import UserError
from storage.project import Project
from storage.setups import Head, read_setup, update_setup
from storage.videos import Video

NECK = 0.2  # How far down the body the heading is measured from.
SAME_END = 0.2  # In body lengths: an end this near to the head that a person chose is that head.
TRAVEL_SMOOTHING_S = 0.2  # Long enough for the direction of travel to outlast a tail beat.


def measure(project: Project, video: Video, progress: Progress, settings: PostureSettings) -> Tables:
    trial = Trajectories(project, video)
    return posture_tables(trial, *_oriented(trial, settings, progress), settings)


def postures(
    project: Project, video: Video, columns: list[str] | None = None, progress: Progress = silent
) -> pd.DataFrame:
    """A video's rows of the `postures` view, worked out first if they are missing or out of date."""
    derived.ensure(project, video, POSTURE, partial(measure, project, video, progress))
    return derived.read(project, video, POSTURE, "postures", columns).to_pandas()


def flip(project: Project, video: Video, individual: str) -> None:
    """Exchange head and tail along a whole track. It holds when the analysis is run again."""
    with derived.making(project, video, POSTURE), results.steady(project, video):
        stored = postures(project, video)
        own, points = (stored.individual == individual).to_numpy(), _midlines_of(stored)
        if not (known := own & ~np.isnan(points[:, 0, 0])).any():
            raise UserError(f"{video.name} has no postures of {individual}.")
        _turn(stored, points, own)
        surest = stored.confidence[known].idxmax()
        x, y = points[surest, 0].tolist()
        head = Head(frame=stored.frame[surest], x=x, y=y, thicker=bool(stored.thicker_end[known].sum() > 0))
        update_setup(project, video, heads=read_setup(project, video).heads | {individual: head})
        trial = Trajectories(project, video)
        rows = trial.observed().sort_index().reset_index(drop=True).assign(**stored[KEPT])
        derived.ensure(project, video, POSTURE, partial(posture_tables, trial, rows, points))


def _turn(rows: pd.DataFrame, points: np.ndarray, which: np.ndarray) -> None:
    points[which] = points[which, ::-1]
    rows.loc[which, "thicker_end"] *= -1


def _against_choices(rows: pd.DataFrame, points: np.ndarray, heads: Mapping[str, Head]) -> np.ndarray:
    """The rows of each track that runs the other way from what a person chose. A track is found by place, then name."""
    wrong = np.zeros(len(rows), bool)
    for name, head in heads.items():
        there = np.flatnonzero((rows.frame == head.frame) & ~rows.coiled)
        apart = (
            np.linalg.norm(points[there][:, [0, -1]] - (head.x, head.y), axis=2) / rows.length.to_numpy()[there, None]
        )
        if apart.min(initial=1) < SAME_END:
            row, end = divmod(int(apart.argmin()), 2)
            wrong[rows.individual == rows.individual[there[row]]] = end == 1
        else:
            own = (rows.individual == name).to_numpy()
            wrong[own] = (rows.thicker_end[own & ~rows.coiled].sum() > 0) != head.thicker
    return wrong


def _midlines_of(postures: pd.DataFrame) -> np.ndarray:
    """(n, 33, 2), NaN where there is none."""
    points, known = np.full((len(postures), MIDLINE_POINTS, 2), np.nan, np.float32), postures.midline.notna().to_numpy()
    points[known] = np.reshape(postures.midline[known].tolist(), (-1, MIDLINE_POINTS, 2))
    return points


def _oriented(trial: Trajectories, settings: PostureSettings, progress: Progress) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows that have masks, and their midlines from head to tail."""
    observed = trial.observed()
    rows, count = observed.sort_index().reset_index(drop=True), len(observed)
    points = np.zeros((count, MIDLINE_POINTS, 2), np.float32)
    profiles = np.zeros((count, 2, MIDLINE_POINTS), np.float32)
    ends, looped = np.ones((count, 2)), np.zeros(count, bool)
    by_looks = settings.method == "robust" and rows.heading.isna().any()
    with ExitStack() as stack:
        reader, shown = stack.enter_context(VideoReader(trial.project, trial.video)) if by_looks else None, -1
        places = zip(
            observed.index.argsort().argsort(), observed.frame, body_masks(trial.segmentation, observed), strict=True
        )
        for done, (at, frame, mask) in enumerate(places):
            progress(f"Tracing midlines in {trial.video.name}", done, count)
            line = midline(mask)
            points[at], profiles[at, 0] = line.points, line.widths
            ends[at], looped[at] = line.end_thickness, line.looped
            if reader:
                if frame != shown:
                    grey, shown = reader.read(frame, "gray"), frame
                profiles[at, 1] = cv2.remap(grey, points[at][None], None, cv2.INTER_LINEAR)[0]  # type: ignore[call-overload]

    coiled = head_tail.is_coiled(points, profiles[:, 0], looped, rows.individual.cat.codes.to_numpy())
    rows = rows.assign(coiled=coiled, filled=False, thickness_confidence=1 - ends.min(axis=1) / ends.max(axis=1))
    if settings.method == "paper":
        reverse, rows["confidence"], rows["neck"] = ends[:, 1] > ends[:, 0], rows.thickness_confidence, NECK
    else:
        chance = _chance_reversed(rows, points, profiles, trial.rate)
        reverse, rows["confidence"] = chance > 0.5, np.maximum(chance, 1 - chance)
        # On a stout body a fifth of the length is too short a lever: use the body's own thickness.
        stoutness = pd.Series(2 * profiles[:, 0].max(axis=1) / np.maximum(head_tail.lengths(points), 1))
        rows["neck"] = stoutness.groupby(rows.individual, observed=True).transform("median").clip(NECK, 0.5)
    rows["thicker_end"] = np.sign(ends[:, 0] - ends[:, 1])
    _turn(rows, points, reverse)
    _turn(rows, points, _against_choices(rows, points, trial.setup.heads))
    points[coiled] = np.nan
    if settings.method == "paper":
        rows["filled"] = _fill_unsure(rows, points, settings)
    rows.loc[np.isnan(points[:, 0, 0]), "confidence"] = np.nan
    return rows, points


def _chance_reversed(rows: pd.DataFrame, points: np.ndarray, profiles: np.ndarray, rate: float) -> np.ndarray:
    time, stretch = rows.time_s.to_numpy(), rows.stretch.to_numpy()
    travel = kinematics.local_line(time, rows[["x", "y"]].to_numpy(), stretch, TRAVEL_SMOOTHING_S * rate)[1]
    in_picture = np.nan_to_num(travel) @ (1, 1j) / view(rows)  # As the midlines are.
    velocity = np.column_stack([in_picture.real, in_picture.imag])
    chance = np.full(len(rows), 0.5)
    for at in split_by(np.where(rows.coiled, -1, rows.kind.cat.codes)):
        heading = rows.heading.to_numpy()[at]
        if np.isnan(heading).all():
            joined = (np.diff(at) == 1) & (np.diff(stretch[at]) == 0) & (np.diff(time[at]) < 2.5 / rate)
            chance[at] = head_tail.chance_reversed(
                points[at], profiles[at], velocity[at], joined, rows.duration_s.to_numpy()[at]
            )
        else:  # An animal in parts has its head marked.
            axis = points[at, 0] - points[at, -1]
            chance[at] = axis[:, 0] * np.cos(heading) + axis[:, 1] * np.sin(heading) < 0
    return chance


def _fill_unsure(rows: pd.DataFrame, points: np.ndarray, settings: PostureSettings) -> np.ndarray:
    """The paper's rule, in place: unsure midlines are removed, and short runs of them interpolated."""
    unsure = (rows.thickness_confidence < settings.min_confidence).to_numpy() & ~rows.coiled.to_numpy()
    points[unsure] = np.nan
    time, stretch, filled = rows.time_s.to_numpy(), rows.stretch.to_numpy(), np.zeros(len(rows), bool)
    known = np.flatnonzero(~np.isnan(points[:, 0, 0]))
    for before, after in zip(known[:-1][np.diff(known) > 1], known[1:][np.diff(known) > 1], strict=True):
        gap = slice(before + 1, after)
        short = time[after] - time[before + 1] <= settings.max_gap_s + 1e-9
        if short and stretch[before] == stretch[after] and unsure[gap].all():
            share = ((time[gap] - time[before]) / (time[after] - time[before]))[:, None, None]
            points[gap], filled[gap] = (1 - share) * points[before] + share * points[after], True
    return filled


def facing(trial: Trajectories, kind: str, progress: Progress) -> pd.DataFrame:
    """The rows of a kind that have a mask and a known `heading` of the whole body, in order of frame."""
    rows = trial.observed(kind)
    if rows.heading.notna().any() and not trial.setup.heads:
        return rows
    columns = ["individual", "frame", "head_x", "head_y", "tail_x", "tail_y"]
    ends = postures(trial.project, trial.video, columns, progress)
    ends = rows[["individual", "frame"]].astype({"individual": str}).merge(ends, "left")
    return rows.assign(heading=np.arctan2(ends.head_y - ends.tail_y, ends.head_x - ends.tail_x).to_numpy()).dropna(
        subset="heading"
    )
