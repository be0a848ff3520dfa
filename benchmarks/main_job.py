"""From one box an animal to tracks on the public recordings, through the commands, with default settings.

OCTRON_LAB_DATA=... python -m benchmarks.main_job [zebrafish flies mice worm open-field] [--keep FOLDER]
"""

import argparse
import io
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from benchmarks.commands import timed

# Annotated video, tracked video, animals, and the reference's body part and matching radius.
SAMPLES = {
    "zebrafish": ("test_A.avi", "test_B.avi", 8, ("centroid", 29)),
    "flies": ("flies.mp4", "flies.mp4", 2, ("thorax", 35)),
    "mice": ("mice.mp4", "mice.mp4", 2, None),
    "worm": ("worm.mp4", "worm.mp4", 1, None),
    "open-field": ("mouse.mp4", "mouse.mp4", 1, None),
}


def score(truth: pd.DataFrame, tracks: pd.DataFrame, radius: float) -> dict[str, float]:
    pairs = truth.merge(tracks, on="frame", suffixes=("", "_track"))
    near = pairs[np.hypot(pairs.x - pairs.x_track, pairs.y - pairs.y_track) < radius]

    def matched(rows: pd.DataFrame) -> int:
        counts = pd.crosstab(rows.individual, rows.individual_track).to_numpy()
        return int(counts[linear_sum_assignment(-counts)].sum())

    found = sum(matched(rows) for _, rows in near.groupby("frame")) / len(truth)
    return {"found": round(found, 4), "IDF1": round(2 * matched(near) / (len(truth) + len(tracks)), 4)}


def run(name: str, data: Path, project: Path) -> dict[str, object]:
    annotated, tracked, animals, reference = SAMPLES[name]
    commands = {
        "new": [],
        "add": [data / video for video in dict.fromkeys([annotated, tracked])],
        "annotate": [annotated, "--prompts", data / "prompts.csv"],
        "train": [],
        "track": [tracked, "--animals", animals],
        "sql": ["select frame, individual, x, y from tracks", "--format", "csv"],
    }
    results = {command: timed(command, project, *arguments) for command, arguments in commands.items()}
    tracks = pd.read_csv(io.StringIO(results["sql"].output))
    row: dict[str, object] = {"sample": name} | {
        command: round(result.seconds, 1) for command, result in results.items()
    }
    row["total s"] = round(sum(result.seconds for result in results.values()))
    row["peak GB"] = round(max(result.peak_gb for result in results.values()), 2)
    row["individuals"] = tracks.individual.nunique()
    if reference:
        truth = pd.read_csv(data / "truth.csv").dropna()
        row |= score(truth[truth.bodypart == reference[0]], tracks, reference[1])
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="*", default=list(SAMPLES))
    parser.add_argument("--keep", type=Path, help="keep the projects in this folder")
    arguments = parser.parse_args()
    if not os.environ.get("OCTRON_LAB_DATA"):
        sys.exit("Skipped: OCTRON_LAB_DATA does not name the folder of public sample recordings.")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.samples:
            print(
                run(name, Path(os.environ["OCTRON_LAB_DATA"], name), Path(arguments.keep or scratch, name)), flush=True
            )


if __name__ == "__main__":
    main()
