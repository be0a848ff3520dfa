"""What the classifier learns from, its trees, and the choice of a rule that turns its output into bouts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from octron_engine.behaviour.distances import animals_of
from octron_engine.behaviour.features import WINDOWS_S, features, smoothed
from octron_engine.behaviour.settings import Grid, Measure, Rule
from octron_engine.behaviour.sweep import try_rules
from octron_engine.behaviour.truth import Truth
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video

MOST_EXAMPLES = 40_000
LEAST_S, MARGINS_S = (0, 0.2, 0.6, 1.2, 2.0, 3.0), (0, 0.3, 1.0)
DOUBTS = (0.2, 0.35, 0.5, 0.65, 0.8)


@dataclass(frozen=True)
class FeatureTable:
    """A video as the classifier sees it. Each row of `features` stands for `stride` frames."""

    features: np.ndarray
    distances: list[np.ndarray]
    inside: np.ndarray
    stride: int
    fps: float
    axes: int

    @classmethod
    def of(cls, project: Project, video: Video, measures: Sequence[Measure]) -> "FeatureTable":
        animals = animals_of(project, video)
        distances = [animals.distance(measure) for measure in measures]
        return cls(features(animals, measures), distances, animals.inside, animals.stride, video.fps, animals.axes)

    def doubt(self, model: Any) -> np.ndarray:
        """NaN where the pair has no distance nearby: what was not seen is not an event."""
        chance = smoothed(model.predict_proba(self.features)[:, 1], WINDOWS_S[0] * self.fps / self.stride)
        doubt = np.repeat(np.where(np.isnan(self.features[:, 0]), np.nan, 1 - chance), self.stride)
        return np.where(self.inside, doubt[: len(self.inside)], np.nan)


def examples_of(tables: Sequence[FeatureTable], truths: Sequence[Truth], usable: Sequence[np.ndarray]) -> np.ndarray:
    """Rows of features and then the label. Neighbouring frames are alike, so a class with many is thinned."""
    examples = []
    for own, truth, frames in zip(tables, truths, usable, strict=True):
        rows = (truth.judged & frames)[:: own.stride] & ~np.isnan(own.features[:, 0])
        examples.append(np.column_stack([own.features[rows], truth.positive[:: own.stride][rows]]))
    table = np.concatenate(examples)
    classes = [table[table[:, -1] == label] for label in (0, 1)]
    if not all(map(len, classes)):
        raise UserError(
            "Too little is labelled to learn from one part and test on another. "
            "Label the behaviour, and frames without it, in more of the video or in more videos."
        )
    return np.concatenate([rows[:: -(-2 * len(rows) // MOST_EXAMPLES)] for rows in classes])


def grow_trees(examples: np.ndarray) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier

    model = HistGradientBoostingClassifier(
        max_iter=60, max_depth=4, max_bins=63, min_samples_leaf=30, early_stopping=False, random_state=0
    )
    values = examples[:, :-1]
    return model.fit(np.where(np.isnan(values).all(axis=0), 0, values), examples[:, -1])


def best_rule(
    series: Sequence[np.ndarray], truths: Sequence[Truth], thresholds: Sequence[float], fps: float
) -> tuple[float, Rule]:
    """The best F1 by frame, and the rule that has it. Distances and doubts are both judged by this."""
    least, margins = ([round(seconds * fps) for seconds in each] for each in (LEAST_S, MARGINS_S))
    grid = Grid(distances=thresholds, min_frames=[max(frames, 1) for frames in least], margins=margins)
    tried = ((np.nan_to_num(counts.scores()["f1"]), rule) for rule, counts in try_rules(series, truths, grid))
    return max(tried, key=lambda pair: pair[0])
