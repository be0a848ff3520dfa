"""Times to something that may never happen. A `censored` time is one at which watching stopped before it had."""

import numpy as np
import pandas as pd
from scipy import stats

from octron_engine.analysis.statistics import (
    ALPHA,
    PRECISION,
    Finding,
    counts,
    difference_text,
    is_paired,
    judge,
    mean_difference,
    three_figures,
    unfit_design,
)

CHI_SQUARED_FROM = 10  # In smaller groups the log-rank test's χ² rejects up to twice as often as it should.


def horizon(animals: pd.DataFrame) -> float:
    """The time up to which every group's curve is known, from rows of group, value, censored and trial_s."""
    ends = []
    for _, own in animals.groupby("group"):
        last = own.value.max()
        ends.append(last if own.censored[own.value == last].any() else own.trial_s.max())
    return float(min(ends))


def _risks(times: np.ndarray, censored: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The moments at which it happened and, as (animals, moments), who was still waiting and to whom it happened."""
    moments = np.unique(times[~censored])
    return moments, times[:, None] >= moments, (times[:, None] == moments) & ~censored[:, None]


def restricted_times(times: np.ndarray, censored: np.ndarray, limit: float) -> np.ndarray:
    """Each animal's part in the area under its group's Kaplan-Meier curve up to `limit`: a jackknife pseudo-value.

    Where nobody was lost before the limit, it is the animal's own time, or else the limit.
    """
    times, censored = np.minimum(times, limit), censored | (times > limit)
    if not (censored & (times < limit)).any():
        return times
    moments, waiting, happened = _risks(times, censored)

    def area(waiting: np.ndarray, happened: np.ndarray) -> np.ndarray:
        return limit - (1 - np.cumprod(1 - happened / np.maximum(waiting, 1), axis=-1)) @ np.diff(moments, append=limit)

    whole, without = area(waiting.sum(0), happened.sum(0)), area(waiting.sum(0) - waiting, happened.sum(0) - happened)
    return len(times) * whole - (len(times) - 1) * without


def log_rank(times: np.ndarray, censored: np.ndarray, groups: np.ndarray) -> tuple[str, float]:
    """The test's name and p, for any number of groups of independent animals."""
    _, waiting, happened = _risks(times, censored)
    member = groups == np.unique(groups)[:, None]
    at_risk, events = waiting.sum(0), happened.sum(0)
    scores = happened.sum(1) - waiting @ (events / at_risk)  # A group's sum is what was observed less the expected.
    if member.sum(1).min() < CHI_SQUARED_FROM:
        found = stats.permutation_test(
            [scores[own] for own in member],
            lambda *parts, axis: sum(part.sum(axis) ** 2 / part.shape[axis] for part in parts),
            alternative="greater",
            rng=0,
        )
        return "Log-rank by permutation", float(found.pvalue)
    shares = member.astype(float) @ waiting / at_risk
    weighted = shares * events * (at_risk - events) / np.maximum(at_risk - 1, 1)
    variance, excess = (np.diag(weighted.sum(1)) - weighted @ shares.T)[1:, 1:], (member @ scores)[1:]
    return "Log-rank", float(stats.chi2.sf(excess @ np.linalg.pinv(variance) @ excess, len(excess)))


def judge_latency(animals: pd.DataFrame, replicates: pd.DataFrame, limit: float, ranks: bool = False) -> Finding:
    """`animals` has group, value and censored. `replicates` has the means of their `restricted_times` as its values.

    The log-rank test takes every time as independent. Where they are not, the replicates' restricted means are tested.
    """
    if refusal := unfit_design(replicates):
        return refusal
    censored = (animals.censored | (animals.value > limit)).to_numpy()
    if censored.all():
        return Finding(f"No test: no animal entered within {limit:.4g} s ({counts(replicates)}).")
    if len(animals) > len(replicates) or is_paired(replicates):
        found = judge(replicates, ranks)
        reason = "Animals of one replicate are not independent, so its restricted mean is tested, not the log-rank."
        return found._replace(verdict=f"{found.verdict} {reason}")
    if np.ptp(replicates.value) <= PRECISION * replicates.value.max():
        return Finding(f"No test: the values do not vary ({counts(replicates)}).")
    name, p = log_rank(np.minimum(animals.value.to_numpy(), limit), censored, animals.group.to_numpy())
    groups = {str(group): own.to_numpy() for group, own in replicates.groupby("group").value}
    difference = interval = None
    sizes = ", ".join(f"{group}: {_mean_text(own)}" for group, own in groups.items())
    if len(groups) == 2:
        first, second = groups.values()
        difference = float(second.mean() - first.mean())
        if np.ptp(first) or np.ptp(second):
            interval = mean_difference(first, second)[2]
            sizes += f"; {difference_text([*groups], difference, interval)}"
    verdict = f"{name}: p = {p:.2g}. Restricted mean in s, {sizes}. Replicates: {counts(replicates)}."
    if interval and (p < ALPHA) == (interval[0] <= 0 <= interval[1]):
        verdict += " The test and the interval disagree: the test reads only the order of the times. Report both."
    return Finding(verdict, p, difference, difference, interval)


def _mean_text(values: np.ndarray) -> str:
    mean, reach = values.mean(), stats.t.isf(ALPHA / 2, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))
    middle, low, high = map(three_figures, (mean, max(mean - reach, 0), mean + reach))
    return middle + f" (95% CI {low} to {high})" * bool(np.ptp(values))
