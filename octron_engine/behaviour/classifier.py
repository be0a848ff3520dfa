"""A learned classifier of one behaviour, judged beside the best rule on frames that neither has seen.

What is stored is the table of examples, from which the same trees are grown again: no pickle is written or read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from octron_engine.behaviour.bouts import apply_rule, flags_of, runs
from octron_engine.behaviour.detect import detect, recipes
from octron_engine.behaviour.distances import animals_of
from octron_engine.behaviour.features import REACH_S, WINDOWS_S, features, smoothed
from octron_engine.behaviour.options import Grid, Measure, Recipe, Rule
from octron_engine.behaviour.scoring import Counts, count, score_table
from octron_engine.behaviour.sweep import likely_distances, try_rules
from octron_engine.behaviour.truth import Truth, watched_truths
from octron_engine.progress import Progress, silent
from storage import lake
from storage.errors import UserError
from storage.files import Record, new_id
from storage.project import Project
from storage.videos import Video, list_videos

FOLDS = 4
MOST_EXAMPLES = 40_000
POINT_S = 0.25  # A point event is learnt as this long before and after it.
LEAST_S, MARGINS_S = (0, 0.2, 0.6, 1.2, 2.0, 3.0), (0, 0.3, 1.0)
DOUBTS = (0.2, 0.35, 0.5, 0.65, 0.8)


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


@dataclass(frozen=True)
class _Footage:
    """A video as the classifier sees it. Each row of `features` stands for `stride` frames."""

    features: np.ndarray
    distances: list[np.ndarray]
    inside: np.ndarray
    stride: int
    fps: float
    axes: int

    @classmethod
    def of(cls, project: Project, video: Video, measures: Sequence[Measure]) -> "_Footage":
        animals = animals_of(project, video)
        distances = [animals.distance(measure) for measure in measures]
        return cls(features(animals, measures), distances, animals.inside, animals.run.stride, video.fps, animals.axes)

    def doubt(self, model: Any) -> np.ndarray:
        """NaN where the pair has no distance nearby: what was not seen is not an event."""
        chance = smoothed(model.predict_proba(self.features)[:, 1], WINDOWS_S[0] * self.fps / self.stride)
        doubt = np.repeat(np.where(np.isnan(self.features[:, 0]), np.nan, 1 - chance), self.stride)
        return np.where(self.inside, doubt[: len(self.inside)], np.nan)


def _examples(footage: Sequence[_Footage], truths: Sequence[Truth], usable: Sequence[np.ndarray]) -> np.ndarray:
    """Rows of features and then the label. Neighbouring frames are alike, so a class with many is thinned."""
    tables = []
    for own, truth, frames in zip(footage, truths, usable, strict=True):
        rows = (truth.judged & frames)[:: own.stride] & ~np.isnan(own.features[:, 0])
        tables.append(np.column_stack([own.features[rows], truth.positive[:: own.stride][rows]]))
    table = np.concatenate(tables)
    classes = [table[table[:, -1] == label] for label in (0, 1)]
    if not all(map(len, classes)):
        raise UserError(
            "Too little is labelled to learn from one part and test on another. "
            "Label the behaviour, and frames without it, in more of the video or in more videos."
        )
    return np.concatenate([rows[:: -(-2 * len(rows) // MOST_EXAMPLES)] for rows in classes])


def _fit(examples: np.ndarray) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier

    model = HistGradientBoostingClassifier(
        max_iter=60, max_depth=4, max_bins=63, min_samples_leaf=30, early_stopping=False, random_state=0
    )
    values = examples[:, :-1]
    return model.fit(np.where(np.isnan(values).all(axis=0), 0, values), examples[:, -1])


def _choose(
    series: Sequence[np.ndarray], truths: Sequence[Truth], thresholds: Sequence[float], fps: float
) -> tuple[float, Rule]:
    """The best F1 by frame, and the rule that has it. Distances and doubts are both judged by this."""
    least, margins = ([round(seconds * fps) for seconds in each] for each in (LEAST_S, MARGINS_S))
    grid = Grid(distances=thresholds, min_frames=[max(frames, 1) for frames in least], margins=margins)
    tried = ((np.nan_to_num(counts.scores()["f1"]), rule) for rule, counts in try_rules(series, truths, grid))
    return max(tried, key=lambda pair: pair[0])


def _folds(truths: Sequence[Truth]) -> tuple[list[list[np.ndarray]], str]:
    """For each fold, the frames of each video that it tests on: whole videos if several show the behaviour."""
    showing = [at for at, truth in enumerate(truths) if (truth.positive & truth.watched).any()]
    if len(showing) > 1:
        order, count = showing + [at for at in range(len(truths)) if at not in showing], min(FOLDS, len(showing))
        return [
            [np.full(len(truth.watched), order.index(at) % count == fold) for at, truth in enumerate(truths)]
            for fold in range(count)
        ], "videos"
    blocks = [(np.cumsum(truth.watched) - 1).clip(0) * FOLDS // max(truth.watched.sum(), 1) for truth in truths]
    return [[block == fold for block in blocks] for fold in range(FOLDS)], "time blocks"


def _flagged(series: Sequence[np.ndarray], rule: Rule, tested: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [flags_of(apply_rule(own, rule), len(own)) & frames for own, frames in zip(series, tested, strict=True)]


def _evaluate(
    footage: Sequence[_Footage], truths: Sequence[Truth], progress: Progress
) -> tuple[dict[str, Counts], str]:
    folds, split = _folds(truths)
    fps, ruled, learnt = footage[0].fps, [], []
    for number, tested in enumerate(folds):
        progress("Testing on held-out frames", number, len(folds) + 1)
        guards = (round(REACH_S * own.fps) * np.array([-1, 1]) for own in footage)
        usable = [~flags_of(runs(frames) + guard, len(frames)) for frames, guard in zip(tested, guards, strict=True)]
        taught = [truth.only(frames) for truth, frames in zip(truths, usable, strict=True)]
        model = _fit(_examples(footage, truths, usable))
        doubts = [own.doubt(model) for own in footage]
        learnt.append((doubts, _choose(doubts, taught, DOUBTS, fps)[1], tested))
        rivals = list(zip(*(own.distances for own in footage), strict=True))
        tried = [_choose(series, taught, likely_distances(series, taught), fps) for series in rivals]
        winner = int(np.argmax([f1 for f1, _ in tried]))
        ruled.append((rivals[winner], tried[winner][1], tested))

    def pooled(results: Sequence[tuple[Any, Rule, Any]], **change: float) -> Counts:
        flags = [_flagged(series, rule.model_copy(update=change), tested) for series, rule, tested in results]
        bouts = (runs(np.any(own, axis=0)) for own in zip(*flags, strict=True))
        return sum(map(count, bouts, truths), Counts())

    scores = {"best rule": pooled(ruled), "classifier": pooled(learnt)}
    low, high = 0.0, 1.001
    for _ in range(14):  # Recall only grows with the threshold.
        enough = pooled(learnt, max_distance=(low + high) / 2).true_positive >= scores["best rule"].true_positive
        low, high = (low, (low + high) / 2) if enough else ((low + high) / 2, high)
    if (matched := pooled(learnt, max_distance=high)).true_positive >= scores["best rule"].true_positive:
        scores["classifier at the rule's recall"] = matched
    return scores, f"Each of {len(folds)} groups of {split} was scored by a classifier and a rule chosen on the others."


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
    return _fit(lake.read(path).to_pandas().to_numpy())


def classify(project: Project, video: Video, name: str) -> np.ndarray:
    classifier = read_classifier(project, name)
    footage = _Footage.of(project, video, classifier.measures)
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
    footage = [_Footage.of(project, video, chosen) for video in labelled]
    if len({own.axes for own in footage}) > 1:
        raise UserError("Some of these videos are tracked in 2D and some in 3D. Choose those of one kind.")
    held_out, how = _evaluate(footage, truths, progress)
    progress("Learning from all the labels", FOLDS, FOLDS + 1)
    examples = _examples(footage, truths, [truth.judged for truth in truths])
    model, notes = _fit(examples), [how, *(note for truth in truths for note in truth.notes)]
    if any(len(truth.points) for truth in labelled.values()):
        notes.append(f"A point event counts as lasting from {POINT_S} s before it to {POINT_S} s after.")
    classifier = Classifier(
        measures=tuple(chosen),
        rule=_choose([own.doubt(model) for own in footage], truths, DOUBTS, footage[0].fps)[1],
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
