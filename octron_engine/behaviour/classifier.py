"""A trained classifier of one behaviour.

What is stored is the table of examples, from which the same trees are grown again: no pickle is written or read.
"""

import math
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from octron_engine.behaviour.bouts import apply_rule
from octron_engine.behaviour.learning import FeatureTable, grow_trees
from octron_engine.behaviour.scoring import Counts, score_table
from octron_engine.behaviour.settings import Measure, Rule
from storage import lake
from storage.errors import UserError
from storage.files import Record
from storage.project import Project
from storage.videos import Video


class Classifier(Record):
    """`rule` turns doubt, one minus the smoothed chance of the behaviour, into bouts. `frames` were learnt from."""

    measures: tuple[Measure, ...]
    rule: Rule
    axes: int
    frames: dict[str, list[tuple[int, int]]]
    held_out: dict[str, Counts]
    notes: tuple[str, ...]

    def table(self) -> pd.DataFrame:
        return score_table({name: counts.scores() for name, counts in self.held_out.items()})

    def __str__(self) -> str:
        return " ".join(self.notes)


def classifier_path(project: Project, name: str) -> Path:
    return project.analyses / "classifiers" / f"{name}.parquet"


def read_classifier(project: Project, name: str) -> Classifier:
    if (note := lake.note(classifier_path(project, name), "classifier")) is None:
        raise UserError("The classifier's file is missing. Train it again.")
    stored = Classifier.model_validate_json(note)
    if '"matched":' in note:
        return stored
    unmatched = {title: replace(counts, matched=math.nan) for title, counts in stored.held_out.items()}  # Release 0.2.
    return stored.model_copy(update={"held_out": unmatched})


@lru_cache(maxsize=2)
def _model(path: Path) -> Any:
    return grow_trees(lake.read(path).to_pandas().to_numpy())


def classify(project: Project, video: Video, name: str) -> np.ndarray:
    classifier = read_classifier(project, name)
    table = FeatureTable.of(project, video, classifier.measures)
    if table.axes != classifier.axes:
        raise UserError(f"The classifier learnt from tracks in {classifier.axes}D, and {video.name} is not.")
    return apply_rule(table.doubt(_model(classifier_path(project, name))), classifier.rule)
