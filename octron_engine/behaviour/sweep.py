"""Trying many rules against the labels, and the paper's tests of whether the margin matters."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd

from octron_engine.behaviour.bouts import lasting
from octron_engine.behaviour.distances import STRATEGIES, animals_of
from octron_engine.behaviour.scoring import Counts, count
from octron_engine.behaviour.settings import Grid, Measure, Rule
from octron_engine.behaviour.truth import Truth, watched_truths
from octron_engine.core.intervals import flags_of, runs
from storage.damage import despite_damage
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video, undamaged

PAPER_DISTANCES = dict(zip(STRATEGIES, (range(least, 251, 25) for least in (150, 150, 100, 100)), strict=True))
TESTS = ("pearson", "adjusted_pearson", "pooled_t", "z")


def try_rules(series: Sequence[np.ndarray], truths: Sequence[Truth], grid: Grid) -> Iterator[tuple[Rule, Counts]]:
    """Every rule of the grid, with its counts over the videos, each of which has a series and a truth."""
    for distance in sorted(set(grid.distances)):
        near = [runs(values < distance) for values in series]
        for min_frames, margin in product(sorted(set(grid.min_frames)), sorted(set(grid.margins))):
            each = (count(lasting(own, min_frames, margin), truth) for own, truth in zip(near, truths, strict=True))
            yield Rule(max_distance=distance, min_frames=min_frames, margin=margin), sum(each, Counts())


def likely_distances(series: Sequence[np.ndarray], truths: Sequence[Truth]) -> tuple[float, ...]:
    """Thresholds spread over the distances at which the behaviour was seen, and a little past them."""
    during = np.concatenate(
        [own[flags_of(truth.events, len(own)) & truth.watched] for own, truth in zip(series, truths, strict=True)]
    )
    if np.isnan(during).all():
        raise UserError("The two animals are never both tracked during a labelled event that was watched.")
    steps = np.nanquantile(during, (0.2, 0.4, 0.55, 0.7, 0.8, 0.87, 0.92, 0.96, 0.98, 0.995))
    steps = np.append(steps, (1.25 * steps[-1], 1.5 * steps[-1]))
    return tuple(sorted({float(f"{step:.3g}") or 1.0 for step in steps}))


@despite_damage
def sweep(
    project: Project, videos: Sequence[Video], measures: Mapping[str, Measure], behaviors: Sequence[str], grid: Grid
) -> tuple[pd.DataFrame, list[str]]:
    """A row of scores for each named measure and rule; and notes on the frames that were scored."""
    truths = watched_truths(project, undamaged(videos), behaviors, next(iter(measures.values())).pair)
    truths = {video: truth for video, truth in truths.items() if truth.watched.any()}
    series = [[animals_of(project, video).distance(measure) for measure in measures.values()] for video in truths]
    rows, labels = [], list(truths.values())
    for name, own in zip(measures, zip(*series, strict=True), strict=True):
        distances = grid.distances or tuple(PAPER_DISTANCES.get(name, ())) or likely_distances(own, labels)
        tried = try_rules(own, labels, grid.model_copy(update={"distances": distances}))
        rows += [{"strategy": name, **dict(rule), **counts.scores()} for rule, counts in tried]
    notes = ["The best of many rules looks better on these frames than it will on others."]
    return pd.DataFrame(rows), notes + [note for truth in labels for note in truth.notes]


def best(table: pd.DataFrame) -> pd.Series:
    """The row with the highest F1 by frame; for point events, by event."""
    by_event = 2 * table.event_precision * table.event_recall / (table.event_precision + table.event_recall)
    return table.loc[table.f1.fillna(by_event).fillna(0).idxmax()]


def compare_proportions(right: tuple[int, int], totals: tuple[int, int]) -> dict[str, float]:
    """Four two-sided tests that two groups have the same share right. The adjusted χ² is Upton's, × (N − 1) / N."""
    from scipy import stats

    found = dict.fromkeys((name for test in TESTS for name in (test, f"{test}_p")), math.nan)
    total = sum(totals)
    if not all(totals) or sum(right) in (0, total):
        return found
    one, two, pooled = right[0] / totals[0], right[1] / totals[1], sum(right) / total
    spread = 1 / totals[0] + 1 / totals[1]
    z = (one - two) / math.sqrt(pooled * (1 - pooled) * spread)
    found |= {"z": z, "z_p": 2 * stats.norm.sf(abs(z))}
    for name, chi in (("pearson", z * z), ("adjusted_pearson", z * z * (total - 1) / total)):
        found |= {name: chi, f"{name}_p": stats.chi2.sf(chi, 1)}
    if squares := totals[0] * one * (1 - one) + totals[1] * two * (1 - two):
        t = (one - two) / math.sqrt(squares / (total - 2) * spread)
        found |= {"pooled_t": t, "pooled_t_p": 2 * stats.t.sf(abs(t), total - 2)}
    return found


def margin_tests(table: pd.DataFrame) -> pd.DataFrame:
    """The share of bouts that are correct, at the smallest margin and at each other, for each strategy's best rule.

    Pooling the whole sweep would count the same bouts many times over.
    """
    rows = []
    for strategy, own in table.groupby("strategy", sort=False):
        base = best(own[own.margin == own.margin.min()])
        alike = own[(own.max_distance == base.max_distance) & (own.min_frames == base.min_frames)]
        for _, other in alike[alike.margin > base.margin].iterrows():
            right = int(base.correct), int(other.correct)
            one, two = (int(row.correct + row.wrong + row.duplicate) for row in (base, other))
            rows.append(
                {"strategy": strategy, "max_distance": base.max_distance, "min_frames": base.min_frames}
                | {"margins": f"{base.margin} and {other.margin}"}
                | {"correct": f"{right[0]} of {one} and {right[1]} of {two}"}
                | compare_proportions(right, (one, two))
            )
    return pd.DataFrame(rows)
