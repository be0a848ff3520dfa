"""Default measures on real tracks: immobility against people's freezing labels, and one mouse's distance twice over.

OCTRON_LAB_DATA=... python -m benchmarks.real_measures
"""

import os
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.main_job import run
from octron_engine.api import Study


def freezing_f1(data: Path, project: Path) -> float:
    study = Study(project)
    study.import_(data / "freezing.csv", "mouse", fps=30)
    frozen = pd.read_csv(data / "freezing_labels.csv").query("freezing > 0").frame
    found = study.sql("select frame from kinematics where immobile").frame
    return float(2 * frozen.isin(found).sum() / (len(frozen) + len(found)))


def distances(data: Path, project: Path) -> dict[str, float]:
    """In pixels, by recording: from our masks, and from the reference's positions."""
    print(run("open-field", data, project), flush=True)
    study = Study(project)
    study.import_(data / "truth.csv", "reference", fps=study.videos().fps[0])
    found = study.measures().query("measure == 'distance'")
    return dict(zip(found.video, found.value.round().tolist(), strict=True))


def main() -> None:
    if not (data := os.environ.get("OCTRON_LAB_DATA")):
        sys.exit("Skipped: OCTRON_LAB_DATA does not name the folder of public sample recordings.")
    with tempfile.TemporaryDirectory() as scratch:
        print(f"freezing F1 {freezing_f1(Path(data, 'behaviour'), Path(scratch, 'freezing')):.3f}", flush=True)
        print("distance", distances(Path(data, "open-field"), Path(scratch, "open-field")))


if __name__ == "__main__":
    main()
