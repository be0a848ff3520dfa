"""The OCTRON paper's check that parts belong together: position correlations between every two part tracks."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from octron_engine.track.parts import position_correlation
from octron_engine.trajectories.loader import Trajectories
from storage.project import Project
from storage.videos import Video

FEWEST_FRAMES = 10


def part_correlations(project: Project, video: Video, first: str, second: str) -> pd.DataFrame:
    """r in x, in y and their mean, between each individual's `first` part and each one's `second`."""
    tracks = Trajectories(project, video, filled=False).tracks.astype({"individual": str}).set_index("frame")
    sides = [dict(iter(tracks[tracks.label == label].groupby("individual"))) for label in (first, second)]
    rows = []
    for one, other in product(*sides):
        a, b = sides[0][one][["x", "y"]].align(sides[1][other][["x", "y"]], join="inner", axis=0)
        r = position_correlation(a.to_numpy(), b.to_numpy()) if len(a) >= FEWEST_FRAMES else np.full(2, np.nan)
        rows.append((video.name, one, other, one == other, *r, r.mean()))
    return pd.DataFrame(rows, columns=["video", "first", "second", "paired", "r_x", "r_y", "r"])


def paired_against_others(correlations: pd.DataFrame) -> tuple[float, float] | None:
    """Two-sided Mann-Whitney U and p for r within animals against r between them; None without both."""
    paired, others = (correlations.r[correlations.paired == wanted].dropna() for wanted in (True, False))
    if not (len(paired) and len(others)):
        return None
    test = mannwhitneyu(paired, others)
    return float(test.statistic), float(test.pvalue)
