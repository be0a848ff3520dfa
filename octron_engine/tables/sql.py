"""Queries over a project's views. The tables that a query names are first brought up to date, where that is quick."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import pyarrow as pa

from octron_engine.tables.views import VIEWS, Reading
from storage.project import Project
from storage.sandbox import Parameters, Use, execute

TIME_LIMIT_S = 120
_CATALOGUE = {"show", "information_schema", "duckdb_tables", "duckdb_views", "duckdb_columns"}
Warn = Callable[[str], object] | None


def stream(
    project: Project,
    sql: str,
    parameters: Parameters = (),
    time_limit_s: float = TIME_LIMIT_S,
    warn: Warn = None,
    use: Use = "data",
) -> AbstractContextManager[pa.RecordBatchReader]:
    """The result of one query, batch by batch. `warn` is told of each result that is withheld from it.

    For the `use` "display", every column that is not a number or a truth value comes as text.
    """
    words, reading = set(re.findall(r"\w+", sql.lower())), Reading(project)
    views = {name: view(reading) for name, view in VIEWS.items() if name in words}
    if words & _CATALOGUE:
        views = {name: view(Reading(project, refresh=False)) for name, view in VIEWS.items()} | views
    if warn:
        for omission in dict.fromkeys(reading.omissions):
            warn(omission)
    return execute(sql, parameters, views, time_limit_s, use)


def query(
    project: Project,
    sql: str,
    parameters: Parameters = (),
    max_rows: int | None = None,
    warn: Warn = None,
    use: Use = "data",
) -> pa.Table:
    """Run a query over the project's views, keeping the first `max_rows` rows if given."""
    with stream(project, sql, parameters, warn=warn, use=use) as reader:
        batches, count = [], 0
        for batch in reader:
            batches.append(batch)
            count += len(batch)
            if max_rows is not None and count >= max_rows:
                break
        return pa.Table.from_batches(batches, reader.schema).slice(0, max_rows)


class Column(NamedTuple):
    name: str
    description: str


def describe(project: Project) -> dict[str, list[Column]]:
    """Each view's columns, with their meaning and unit."""

    def column(field: pa.Field) -> Column:
        notes = {key.decode(): value.decode() for key, value in (field.metadata or {}).items()}
        return Column(field.name, notes.get("description", "") + (f" ({notes['unit']})" if notes.get("unit") else ""))

    return {
        name: [column(field) for field in source(Reading(project, refresh=False)).schema]
        for name, source in VIEWS.items()
    }


def distinct_names(names: Sequence[str]) -> list[str]:
    """Column names with repeats numbered, as a join's result needs before it can be a data frame."""
    return [f"{name}:{count}" if (count := names[:at].count(name)) else name for at, name in enumerate(names)]
