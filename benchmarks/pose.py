"""Keypoints learnt from 100 frames of the flies, against the reference in other blocks of time.

OCTRON_LAB_DATA=... python -m benchmarks.pose [--keep FOLDER] [options of train]
"""

import argparse
import io
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from benchmarks.main_job import timed
from octron_engine.exchange.import_request import ImportRequest
from octron_engine.exchange.keypoint_labels import import_keypoint_labels
from storage.project import Project

BLOCK, MARGIN = 225, 25  # Frames. Every other block is labelled, and scoring keeps a margin from those.


def errors(truth: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    """Individuals are paired once for the whole video, so a change of identity counts as error."""
    pairs = truth.merge(found, left_on=["frame", "bodypart"], right_on=["frame", "keypoint"], suffixes=("", "_found"))
    pairs["error"] = np.hypot(pairs.x - pairs.x_found, pairs.y - pairs.y_found)
    cost = pairs.pivot_table("error", "individual", "individual_found", "median").fillna(1e6)
    rows, columns = linear_sum_assignment(cost)
    pairs = pairs[
        pairs.individual.map(dict(zip(cost.index[rows], cost.columns[columns], strict=True))) == pairs.individual_found
    ]
    return truth.merge(pairs[["frame", "individual", "bodypart", "error", "confidence"]], how="left")


def run(folder: Path, options: list[str]) -> None:
    data, project = Path(os.environ["OCTRON_LAB_DATA"]) / "flies", folder / "project"
    truth = pd.read_csv(data / "truth.csv")
    frames = np.unique(truth.frame)
    offered = frames[frames // BLOCK % 2 == 0]
    labelled = offered[np.linspace(0, len(offered) - 1, 100).astype(int)]
    others = frames[np.abs(frames[:, None] - offered).min(axis=1) > MARGIN]
    timed("new", project)
    timed("add", project, data / "flies.mp4")
    truth[truth.frame.isin(labelled)].to_csv(folder / "labels.csv", index=False)
    print(import_keypoint_labels(ImportRequest(Project.open(project), folder / "labels.csv")))
    for command in (["train", project, "--task", "pose", *options], ["track", project, "--animals", 2]):
        before = sum(os.times()[2:4])
        output, seconds, _ = timed(*command)
        print(f"{output}{command[0]}: {seconds:.0f} s, {sum(os.times()[2:4]) - before:.0f} s of CPU", flush=True)
    found = pd.read_csv(io.StringIO(timed("sql", project, "SELECT * FROM keypoints", "--format", "csv")[0]))
    scored = errors(truth[truth.frame.isin(others)], found)
    scored["missed"] = scored.error.isna()
    scored["error"] = scored.error.fillna(1e6)
    print(f"On {len(others)} frames of other blocks, with a missed keypoint as the worst error:")
    table = scored.groupby("bodypart", sort=False).agg(
        median=("error", "median"),
        p90=("error", lambda own: own.quantile(0.9)),
        missed=("missed", "mean"),
        confidence=("confidence", "mean"),
    )
    print(table.round(2).to_string())
    bands = scored.groupby(pd.cut(scored.confidence, [0, 0.5, 0.75, 0.9, 1]), observed=True).error
    print(bands.agg(count="size", median="median", within_10_px=lambda own: (own <= 10).mean()).round(2).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--keep", type=Path)
    arguments, rest = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(arguments.keep or Path(scratch), rest)
