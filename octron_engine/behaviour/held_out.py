"""Testing the classifier beside the best rule, on frames that neither was chosen on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from octron_engine.behaviour.bouts import apply_rule
from octron_engine.behaviour.folds import Fold
from octron_engine.behaviour.learning import DOUBTS, FeatureTable, best_rule, examples_of, grow_trees
from octron_engine.behaviour.scoring import Counts, count
from octron_engine.behaviour.settings import Rule
from octron_engine.behaviour.sweep import likely_distances
from octron_engine.behaviour.truth import Truth
from octron_engine.core.intervals import flags_of, runs
from octron_engine.core.progress import Progress


def _flagged(series: Sequence[np.ndarray], rule: Rule, tested: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [flags_of(apply_rule(own, rule), len(own)) & frames for own, frames in zip(series, tested, strict=True)]


def held_out_scores(
    tables: Sequence[FeatureTable], truths: Sequence[Truth], folds: Sequence[Fold], progress: Progress
) -> dict[str, Counts]:
    fps, ruled, learnt = tables[0].fps, [], []
    for number, fold in enumerate(folds):
        progress(stage := f"Training and testing, round {number + 1} of {len(folds)}", number, len(folds) + 1)
        taught = [truth.only(frames) for truth, frames in zip(truths, fold.usable, strict=True)]
        model = grow_trees(examples_of(tables, truths, fold.usable))
        progress(stage, number + 0.5, len(folds) + 1)
        doubts = [own.doubt(model) for own in tables]
        learnt.append((doubts, best_rule(doubts, taught, DOUBTS, fps)[1], fold.tested))
        rivals = list(zip(*(own.distances for own in tables), strict=True))
        tried = [best_rule(series, taught, likely_distances(series, taught), fps) for series in rivals]
        winner = int(np.argmax([f1 for f1, _ in tried]))
        ruled.append((rivals[winner], tried[winner][1], fold.tested))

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
    return scores
