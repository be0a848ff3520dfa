"""Tests of a difference between groups of replicates, each with the effect size and interval that belong to it."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

FEWEST = 3  # Replicates in each group for a test.
ALPHA = 0.05  # Intervals hold the differences that their test would not reject at this level.
PRECISION = 1e-3  # Values within this share of each other differ by rounding, or by a frame more or less.
Interval = tuple[float, float]


class Finding(NamedTuple):
    """With no test, `verdict` says why. `difference` is the second of two groups less the first."""

    verdict: str
    p: float | None = None
    effect: float | None = None
    difference: float | None = None
    interval: Interval | None = None


class _Test(NamedTuple):
    name: str
    p: float
    effect_name: str
    effect: float
    difference_name: str = ""
    difference: float | None = None
    interval: Interval | None = None


def counts(replicates: pd.DataFrame) -> str:
    return ", ".join(f"{name}: {count}" for name, count in replicates.groupby("group").size().items())


def is_paired(replicates: pd.DataFrame) -> bool:
    """Whether any replicate is in several groups."""
    return bool(replicates.replicate.duplicated().any())


def unfit_design(replicates: pd.DataFrame) -> Finding | None:
    """Why no test suits these replicates, whatever their values."""
    sizes = replicates.groupby("group").size()
    if len(sizes) < 2:
        return Finding("There is only one group, so there is nothing to test.")
    if sizes.min() < FEWEST:
        return Finding(f"No test: it needs {FEWEST} independent replicates in each group ({counts(replicates)}).")
    if is_paired(replicates) and sizes.min() < replicates.replicate.nunique():
        return Finding(
            "No test: some replicates are in several groups but not all are in all, which needs a mixed model."
        )
    return None


def three_figures(value: float) -> str:
    """Three significant figures, with no exponent: 1040 or 0.0123."""
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def difference_text(groups: Sequence[str], difference: float, interval: Interval | None) -> str:
    within = f"95% CI {' to '.join(map(three_figures, interval))}" if interval else "too few replicates for a 95% CI"
    return f"{groups[1]} − {groups[0]} = {three_figures(difference)} ({within})"


def judge(replicates: pd.DataFrame, ranks: bool = False) -> Finding:
    """Test rows of group, replicate and value. Replicates that are each in every group are tested as paired."""
    if refusal := unfit_design(replicates):
        return refusal
    wide, paired = replicates.pivot(index="replicate", columns="group", values="value"), is_paired(replicates)
    groups = [wide[name].dropna().to_numpy(float) for name in wide]
    size = float(replicates.value.abs().max())
    steady = [np.ptp(values) <= PRECISION * np.abs(values).max() for values in groups]
    if all(steady) or (paired and all(np.ptp(values - groups[0]) <= PRECISION * size for values in groups)):
        return Finding(f"No test: the {'values' if all(steady) else 'differences'} do not vary ({counts(replicates)}).")
    if len(groups) == 2:
        test = ((_welch, _mann_whitney), (_paired_t, _wilcoxon))[paired][ranks](*groups)
    elif paired:
        test = _friedman(groups)
    elif ranks:
        test = _kruskal_wallis(groups)
    elif any(steady):  # Welch's ANOVA weighs each group by the inverse of its variance.
        test = _kruskal_wallis(groups)._replace(name="Kruskal-Wallis, since a group does not vary")
    else:
        test = _welch_anova(groups)
    sizes = f"{test.effect_name} = {test.effect:.2f}"
    if test.difference is not None:
        sizes = f"{test.difference_name} {difference_text(wide.columns, test.difference, test.interval)}, {sizes}"
    verdict = f"{test.name}: p = {test.p:.2g}. {sizes}. Replicates: {counts(replicates)}."
    return Finding(verdict, float(test.p), float(test.effect), test.difference, test.interval)


def mean_difference(first: np.ndarray, second: np.ndarray) -> tuple[float, float, Interval]:
    """Welch's p, and the difference of means with its interval. At least one of the groups must vary."""
    sizes = np.array([len(first), len(second)])
    variances = np.array([first.var(ddof=1), second.var(ddof=1)]) / sizes
    spread = stats.t(variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum(), scale=np.sqrt(variances.sum()))
    difference, reach = float(second.mean() - first.mean()), float(spread.isf(ALPHA / 2))
    return float(2 * spread.sf(abs(difference))), difference, (difference - reach, difference + reach)


def _welch(first: np.ndarray, second: np.ndarray) -> _Test:
    (p, difference, interval), freedom = mean_difference(first, second), len(first) + len(second) - 2
    deviation = np.sqrt((len(first) * first.var() + len(second) * second.var()) / freedom)
    g = difference / deviation * (1 - 3 / (4 * freedom - 1))
    return _Test("Welch's t-test", p, "Hedges' g", g, "Mean", difference, interval)


def _paired_t(first: np.ndarray, second: np.ndarray) -> _Test:
    found, change = stats.ttest_rel(second, first), second - first
    low, high = map(float, found.confidence_interval(1 - ALPHA))
    d = change.mean() / change.std(ddof=1)
    return _Test("Paired t-test", found.pvalue, "Cohen's dz", d, "Mean", float(change.mean()), (low, high))


def _mann_whitney(first: np.ndarray, second: np.ndarray) -> _Test:
    found, shifts = stats.mannwhitneyu(second, first), np.subtract.outer(second, first).ravel()
    r = 2 * found.statistic / len(shifts) - 1
    shift, interval = _hodges_lehmann(shifts, lambda shift: stats.mannwhitneyu(second - shift, first).pvalue)
    return _Test("Mann-Whitney", found.pvalue, "rank-biserial r", r, "Hodges-Lehmann shift", shift, interval)


def _wilcoxon(first: np.ndarray, second: np.ndarray) -> _Test:
    change = second - first
    moved = change[change != 0]
    order, averages = stats.rankdata(np.abs(moved)), np.add.outer(change, change)[np.triu_indices(len(change))] / 2
    r = (order * np.sign(moved)).sum() / order.sum()
    shift, interval = _hodges_lehmann(averages, lambda shift: stats.wilcoxon(change - shift).pvalue)
    return _Test(
        "Wilcoxon", stats.wilcoxon(change).pvalue, "rank-biserial r", r, "Hodges-Lehmann shift", shift, interval
    )


def _hodges_lehmann(shifts: np.ndarray, p_at: Callable[[float], float]) -> tuple[float, Interval | None]:
    """The median of `shifts`, and the range that the test does not reject. Its p changes only at one of them."""
    median, ends = float(np.median(shifts)), []
    for side in (-1, 1):
        edges = side * np.unique(side * np.append(shifts, median))
        edges = edges[side * edges >= side * median]
        beyond = (edges + np.append(edges[1:], edges[-1] + side * np.ptp(shifts))) / 2
        if (at := bisect_left(beyond, True, key=lambda shift: p_at(shift) < ALPHA)) == len(edges):
            return median, None
        ends.append(float(edges[at]))
    return median, (ends[0], ends[1])


def _welch_anova(groups: list[np.ndarray]) -> _Test:
    found = stats.f_oneway(*groups, equal_var=False)
    excess = (len(groups) - 1) * max(found.statistic - 1, 0)
    return _Test("Welch's ANOVA", found.pvalue, "ω²", excess / (excess + sum(map(len, groups))))


def _kruskal_wallis(groups: list[np.ndarray]) -> _Test:
    found = stats.kruskal(*groups)
    return _Test("Kruskal-Wallis", found.pvalue, "ε²", found.statistic / (sum(map(len, groups)) - 1))


def _friedman(groups: list[np.ndarray]) -> _Test:
    found = stats.friedmanchisquare(*groups)
    return _Test("Friedman", found.pvalue, "Kendall's W", found.statistic / (len(groups[0]) * (len(groups) - 1)))
