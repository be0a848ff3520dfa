"""Tests of a difference between groups of replicates."""

import numpy as np
import pandas as pd
from scipy import stats

FEWEST = 3  # Replicates in each group for a test.


def judge(replicates: pd.DataFrame, ranks: bool = False) -> tuple[str, float | None, float | None]:
    """A sentence, p and the effect size. Replicates that are each in every group are tested as paired."""
    wide = replicates.pivot(index="replicate", columns="group", values="value")
    groups = [wide[name].dropna().to_numpy() for name in wide]
    counts = ", ".join(f"{name}: {len(values)}" for name, values in zip(wide, groups, strict=True))
    paired = bool(wide.notna().all(axis=None))
    if len(groups) < 2:
        return "There is only one group, so there is nothing to test.", None, None
    if min(map(len, groups)) < FEWEST:
        return f"No test: it needs {FEWEST} independent replicates in each group ({counts}).", None, None
    if not paired and (wide.count(axis=1) > 1).any():
        return (
            "No test: some replicates are in several groups and others are not, which needs a mixed model.",
            None,
            None,
        )
    differences = groups[1] - groups[0] if paired else None
    if (
        np.ptp(differences) == 0
        if differences is not None and len(groups) == 2
        else min(map(np.ptp, groups)) == 0 and (len(groups) > 2 or max(map(np.ptp, groups)) == 0)
    ):
        return f"No test: the values do not vary ({counts}).", None, None
    if len(groups) > 2:
        name, test = (
            ("Friedman", stats.friedmanchisquare)
            if paired
            else ("Kruskal-Wallis", stats.kruskal)
            if ranks
            else ("Welch's ANOVA", lambda *g: stats.f_oneway(*g, equal_var=False))
        )
        p, everything = float(test(*groups).pvalue), np.concatenate(groups)
        effect = float(
            sum(len(g) * (g.mean() - everything.mean()) ** 2 for g in groups) / (len(everything) * everything.var())
        )
        return f"{name}: p = {p:.2g}, η² = {effect:.2f}. Replicates: {counts}.", p, effect
    first, second = groups
    parametric = stats.ttest_rel(second, first) if paired else stats.ttest_ind(second, first, equal_var=False)
    name, p = "Paired t-test" if paired else "Welch's t-test", float(parametric.pvalue)
    if ranks:
        name, p = (
            ("Wilcoxon", float(stats.wilcoxon(second, first).pvalue))
            if paired
            else ("Mann-Whitney", float(stats.mannwhitneyu(second, first).pvalue))
        )
    spreads = [differences] if differences is not None else groups
    freedom = sum(len(values) - 1 for values in spreads)
    deviation = np.sqrt(sum(len(values) * values.var() for values in spreads) / freedom)
    difference, (low, high) = second.mean() - first.mean(), parametric.confidence_interval()
    effect = float(difference / deviation * (1 - 3 / (4 * freedom - 1)))
    change = f"{wide.columns[1]} − {wide.columns[0]} = {difference:.3g} (95% CI {low:.3g} to {high:.3g})"
    return f"{name}: p = {p:.2g}. {change}, Hedges' g = {effect:.2f}. Replicates: {counts}.", p, effect
