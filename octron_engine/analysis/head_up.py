"""Turning animals head-up, for comparing their shapes and skins."""

import numpy as np
import pandas as pd

from octron_engine.analysis.posture import postures
from octron_engine.core.progress import Progress
from octron_engine.trajectories.loader import Trajectories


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
