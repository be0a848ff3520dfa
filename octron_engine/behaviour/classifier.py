"""Use cases: learn one behaviour from labels, and find it in videos.

What is stored is the table of examples, from which the same trees are grown again: no pickle is written or read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from octron_engine.behaviour.bouts import apply_rule
from octron_engine.behaviour.detect import detect, recipes
from octron_engine.behaviour.held_out import FOLDS, held_out_scores
from octron_engine.behaviour.learning import DOUBTS, Footage, best_rule, examples_of, grow_trees
from octron_engine.behaviour.options import Measure, Recipe, Rule
from octron_engine.behaviour.scoring import Counts, score_table
from octron_engine.behaviour.truth import Truth, watched_truths
from octron_engine.core.intervals import runs
from octron_engine.core.progress import Progress, silent
from storage import lake
from storage.errors import UserError
from storage.files import Record, new_id
from storage.project import Project
from storage.videos import Video, list_videos

POINT_S = 0.25  # A point event is learnt as this long before and after it.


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


def _path(project: Project, name: str) -> Path:
    return project.analyses / "classifiers" / f"{name}.parquet"


def _in_use(project: Project) -> set[str]:
    return {own.classifier for video in list_videos(project) for own in recipes(project, video) if own.classifier}


def read_classifier(project: Project, name: str) -> Classifier:
    if (note := lake.note(_path(project, name), "classifier")) is None:
        raise UserError("The classifier's file is missing. Train it again.")
    return Classifier.model_validate_json(note)


@lru_cache(maxsize=2)
def _model(path: Path) -> Any:
    return grow_trees(lake.read(path).to_pandas().to_numpy())


def classify(project: Project, video: Video, name: str) -> np.ndarray:
    classifier = read_classifier(project, name)
    footage = Footage.of(project, video, classifier.measures)
    if footage.axes != classifier.axes:
        raise UserError(f"The classifier learnt from tracks in {classifier.axes}D, and {video.name} is not.")
    return apply_rule(footage.doubt(_model(_path(project, name))), classifier.rule)


def _widened(truth: Truth, fps: float) -> Truth:
    around = (truth.points + round(POINT_S * fps) * np.array([-1, 1])).clip(0, len(truth.watched) - 1)
    return replace(truth, states=np.concatenate([truth.states, around]), points=truth.points[:0])


def rivals_of(measure: Measure) -> dict[str, Measure]:
    """A measure, and the same keypoints measured the other way."""
    points = ["edge"] if measure.partner_point == "edge" else [measure.partner_point, "nearest", "centroid"]
    return {point: measure.model_copy(update={"partner_point": point}) for point in points}


def learn(
    project: Project,
    videos: Sequence[Video],
    measures: Mapping[str, Measure],
    behaviors: Sequence[str],
    name: str = "",
    progress: Progress = silent,
) -> Classifier:
    """Learn from those of the videos that have labels, and store events called `name` for all of them.

    The rule may use any of the measures, and the classifier sees them all.
    """
    chosen = list(measures.values())
    labelled = watched_truths(project, videos, behaviors, chosen[0].pair)
    truths = [_widened(truth, video.fps) for video, truth in labelled.items()]
    progress("Measuring")
    footage = [Footage.of(project, video, chosen) for video in labelled]
    if len({own.axes for own in footage}) > 1:
        raise UserError("Some of these videos are tracked in 2D and some in 3D. Choose those of one kind.")
    held_out, how = held_out_scores(footage, truths, progress)
    progress("Learning from all the labels", FOLDS, FOLDS + 1)
    examples = examples_of(footage, truths, [truth.judged for truth in truths])
    model, notes = grow_trees(examples), [how, *(note for truth in truths for note in truth.notes)]
    if any(len(truth.points) for truth in labelled.values()):
        notes.append(f"A point event counts as lasting from {POINT_S} s before it to {POINT_S} s after.")
    classifier = Classifier(
        measures=tuple(chosen),
        rule=best_rule([own.doubt(model) for own in footage], truths, DOUBTS, footage[0].fps)[1],
        axes=footage[0].axes,
        frames={video.id: runs(truth.judged).tolist() for video, truth in zip(labelled, truths, strict=True)},
        held_out=held_out,
        notes=tuple(notes),
    )
    recipe = Recipe(behavior=name or behaviors[0], measure=chosen[0], classifier=new_id())
    table = pa.table({f"column{number}": values for number, values in enumerate(examples.T)})
    lake.write(_path(project, str(recipe.classifier)), table, classifier=classifier.model_dump_json())
    before = _in_use(project)
    for done, video in enumerate(videos):
        progress("Finding events", done, len(videos))
        detect(project, video, recipe)
    for replaced in before - _in_use(project):
        _path(project, replaced).unlink(missing_ok=True)
    return classifier
