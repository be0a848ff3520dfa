"""Queries over a project's views. The tables that a query names are first brought up to date, where that is quick."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import NamedTuple

import pyarrow as pa

from octron_engine.tables.views import VIEWS, Reading
from storage import damage, lake
from storage.project import Project
from storage.sandbox import Parameters, Use, execute

TIME_LIMIT_S = 120
AHEAD_ROWS = 500_000
_CATALOGUE = {"show", "information_schema", "duckdb_tables", "duckdb_views", "duckdb_columns"}
Warn = Callable[[str], object] | None


@contextmanager
def stream(
    project: Project,
    sql: str,
    parameters: Parameters = (),
    time_limit_s: float = TIME_LIMIT_S,
    warn: Warn = None,
    use: Use = "data",
    ahead: float = AHEAD_ROWS,
) -> Iterator[pa.RecordBatchReader]:
    """The result of one query, batch by batch. `warn` is told of each result that is withheld from it.

    For the `use` "display", every column that is not a number or a truth value comes as text. A video that proves
    damaged before `ahead` rows are ready is left out; after that, it is an error.
    """

    @damage.despite_damage
    def started() -> tuple[ExitStack, pa.RecordBatchReader, list[str]]:
        words, reading = set(re.findall(r"\w+", sql.lower())), Reading(project)
        views = {name: view(reading) for name, view in VIEWS.items() if name in words}
        if words & _CATALOGUE:
            views = {name: view(Reading(project, refresh=False)) for name, view in VIEWS.items()} | views
        with ExitStack() as stack:
            stack.enter_context(lake.scanning(reading.paths))
            reader = stack.enter_context(execute(sql, parameters, views, time_limit_s, use))
            rows = pa.RecordBatchReader.from_batches(reader.schema, chain(_first(reader, ahead), reader))
            return stack.pop_all(), rows, reading.omissions

    with damage.listener(warn):
        stack, rows, omissions = started()
    with stack:
        if warn:
            for omission in dict.fromkeys(omissions):
                warn(omission)
        yield rows


def _first(reader: pa.RecordBatchReader, rows: float) -> list[pa.RecordBatch]:
    """Batches until they have this many rows, or there are no more."""
    batches, count = [], 0
    for batch in reader:
        batches.append(batch)
        if (count := count + len(batch)) >= rows:
            break
    return batches


def query(
    project: Project,
    sql: str,
    parameters: Parameters = (),
    max_rows: int | None = None,
    warn: Warn = None,
    use: Use = "data",
) -> pa.Table:
    """Run a query over the project's views, keeping the first `max_rows` rows if given."""
    wanted = math.inf if max_rows is None else max_rows
    with stream(project, sql, parameters, warn=warn, use=use, ahead=wanted) as reader:
        return pa.Table.from_batches(_first(reader, wanted), reader.schema).slice(0, max_rows)


class Column(NamedTuple):
    name: str
    description: str


@damage.despite_damage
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
