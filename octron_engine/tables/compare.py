"""Use case: compare a per-animal measure between groups, with the independent replicate as the unit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from octron_engine.analysis.statistics import judge
from octron_engine.tables import sql
from storage.errors import UserError
from storage.individuals import read_individuals
from storage.project import Project
from storage.setups import read_setup
from storage.videos import list_videos


@dataclass(frozen=True)
class Comparison:
    """`animals` and `replicates` have group, replicate and value. With no test, `verdict` says why."""

    animals: pd.DataFrame
    replicates: pd.DataFrame
    unit: str
    verdict: str
    p: float | None = None
    effect: float | None = None


def measure_table(project: Project, warn: sql.Warn = None) -> pd.DataFrame:
    """Every measure of every animal. `name` is the measure with its zone or class."""
    return sql.query(project, "select *, concat_ws(': ', measure, detail) as name from measures", warn=warn).to_pandas()


def factors(project: Project) -> dict[str, dict[str, dict[str, str]]]:
    """The metadata columns of `video` and of `individual`, each as a mapping from name to value."""
    videos = {video.name: read_setup(project, video).metadata for video in list_videos(project)}
    records = {"video": videos, "individual": read_individuals(project)}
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
