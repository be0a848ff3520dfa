"""Turning animals head-up, for comparing their shapes and skins."""

import math

import cv2
import numpy as np
import pandas as pd

from octron_engine.analysis.registry import ensure
from octron_engine.analysis.trial import Trial
from octron_engine.progress import Progress
from storage import derived


def facing(trial: Trial, kind: str, progress: Progress) -> pd.DataFrame:
    """The rows of a kind that have a mask and a known `heading` of the whole body, in order of frame."""
    rows = trial.observed(kind)
    if rows.heading.notna().any() and not trial.setup.heads:
        return rows
    ensure(trial.project, "posture", [trial.video], progress)
    ends = derived.read(
        trial.project, trial.video, "postures", ["individual", "frame", "head_x", "head_y", "tail_x", "tail_y"]
    )
    ends = rows[["individual", "frame"]].astype({"individual": str}).merge(ends.to_pandas(), "left")
    return rows.assign(heading=np.arctan2(ends.head_y - ends.tail_y, ends.head_x - ends.tail_x).to_numpy()).dropna(
        subset="heading"
    )


def upright(
    picture: np.ndarray, centre: np.ndarray, heading: float, steps: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """A (rows, columns) view around `centre` with the heading up. `steps` is pixels to a cell, across and along."""
    finer = max(1, round(float(steps.max())))  # Sampling finely and then averaging avoids aliasing.
    c, s = math.cos(heading), math.sin(heading)
    linear, size = np.array([[-s, -c], [c, -s]]) * steps / finer, np.array(shape[::-1]) * finer
    matrix = np.column_stack([linear, centre - linear @ (size - 1) / 2])
    fine = cv2.warpAffine(picture, matrix, size.tolist(), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return cv2.resize(fine, shape[::-1], interpolation=cv2.INTER_AREA)
