"""Comparing a per-animal measure between groups, with the independent replicate as the unit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from octron_engine.analysis.registry import prepare_for
from storage import sql
from storage.errors import UserError
from storage.individuals import read_individuals
from storage.project import Project
from storage.setups import read_setup
from storage.videos import list_videos

FEWEST = 3  # Replicates in each group for a test.


@dataclass(frozen=True)
class Comparison:
    """`animals` and `replicates` have group, replicate and value. With no test, `verdict` says why."""

    animals: pd.DataFrame
    replicates: pd.DataFrame
    unit: str
    verdict: str
    p: float | None = None
    effect: float | None = None


def measure_table(project: Project) -> pd.DataFrame:
    """Every measure of every animal. `name` is the measure with its zone or class."""
    prepare_for(project, "measures")
    return sql.query(project, "select *, concat_ws(': ', measure, detail) as name from measures").to_pandas()


def factors(project: Project) -> dict[str, dict[str, dict[str, str]]]:
    """The metadata columns of `video` and of `individual`, each as a mapping from name to value."""
    records = {
        "video": {v.name: read_setup(project, v).metadata for v in list_videos(project)},
        "individual": read_individuals(project),
    }
    found: dict[str, dict[str, dict[str, str]]] = {"video": {}, "individual": {}}
    for owner, by_name in records.items():
        for name, values in by_name.items():
            for column, value in values.items():
                found[owner].setdefault(column, {})[name] = value
    return found


def _column(project: Project, rows: pd.DataFrame, name: str) -> pd.Series:
    known = factors(project)
    for owner, columns in known.items():
        for column, values in columns.items():
            if column.lower() == name.lower():
                return rows[owner].map(values)
    names = ", ".join([*known["video"], *known["individual"]]) or "none yet"
    raise UserError(f"There is no metadata column {name}. There are: {names}.")


def _tanks(project: Project, rows: pd.DataFrame) -> pd.Series:
    """Each row's replicate: its video's arena, joined with any other that holds the same named animal."""
    tank, tanks = pd.factorize(rows.video + (", " + rows.arena).fillna(""))
    animal, names = pd.factorize(rows.individual.where(rows.individual.isin(list(read_individuals(project)))))
    size, named = len(tanks) + len(names), animal >= 0
    _, joined = connected_components(
        coo_array((np.ones(named.sum()), (tank[named], len(tanks) + animal[named])), (size, size)), directed=False
    )
    return pd.Series(tanks[tank], rows.index).groupby(joined[tank]).transform(lambda own: " + ".join(sorted(set(own))))


def compare(project: Project, measure: str, by: str, replicate: str | None = None, ranks: bool = False) -> Comparison:
    """`replicate` is a metadata column that names the tank, if the video's own arenas are not the right unit."""
    table = measure_table(project)
    rows = table[table.name == measure]
    if rows.empty:
        raise UserError(f"There is no measure {measure}. There are: {', '.join(table.name.unique()) or 'none yet'}.")
    rows = rows.assign(group=_column(project, rows, by)).dropna(subset="group")
    if rows.empty:
        raise UserError(f"No animal with this measure has a {by}.")
    unscaled = rows.video[rows.unit.str.contains("units")]
    if rows.unit.nunique() > 1 or unscaled.nunique() > 1:
        if len(unscaled):
            raise UserError(f"{unscaled.iloc[0]} is in the unit of its own 3D coordinates. Give it a scale in mm.")
        lacking = rows.video[rows.unit.str.contains("px")].iloc[0]
        raise UserError(
            f"{lacking} has no scale but other videos do, and pixels cannot be pooled with mm. Give it a scale."
        )
    rows = rows.assign(replicate=_column(project, rows, replicate) if replicate else _tanks(project, rows))
    if rows.replicate.isna().any():
        raise UserError(f"{rows.video[rows.replicate.isna()].iloc[0]} has no {replicate}.")
    animals = rows.dropna(subset="value")[["video", "individual", "group", "replicate", "value"]]
    replicates = animals.groupby(["group", "replicate"], as_index=False).value.mean()
    verdict, p, effect = judge(replicates, ranks)
    if not replicate and animals.groupby("replicate").video.nunique().gt(1).any():
        verdict += " Videos that share a named animal count as one replicate."
    if missing := len(rows) - len(animals):
        verdict += f" {missing} of {len(rows)} animals have no value and are left out."
    return Comparison(animals, replicates, rows.unit.iloc[0], verdict, p, effect)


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
