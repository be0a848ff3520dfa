"""SQL over a project's tables, and over nothing else.

DuckDB gets no access to the file system at all: the tables reach it as Arrow datasets, so even a statement that
smuggles in a COPY has nowhere to write.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import duckdb
import pyarrow as pa

from octron_engine.tables.views import VIEWS
from storage import results
from storage.errors import ADVICE, UserError
from storage.project import Project

MEMORY_LIMIT = "2GB"
TIME_LIMIT_S = 120
_CATALOGUE = {"show", "information_schema", "duckdb_tables", "duckdb_views", "duckdb_columns"}

Parameters = Sequence[object] | Mapping[str, object]


@contextmanager
def connect(project: Project, sql: str, time_limit_s: float = TIME_LIMIT_S) -> Iterator[duckdb.DuckDBPyConnection]:
    """A locked-down connection with the views that `sql` needs. DuckDB's errors become one-line `UserError`s."""
    results.tracked_videos(project)
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoload_known_extensions": False,
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
        "memory_limit": MEMORY_LIMIT,
        "temp_directory": "",
    }
    with duckdb.connect(":memory:", config=config) as connection:
        words = set(re.findall(r"\w+", sql.lower()))
        for name in VIEWS if words & _CATALOGUE else words & VIEWS.keys():
            connection.register(name, VIEWS[name](project))
        connection.execute(f"SET max_execution_time = {round(time_limit_s * 1000)}")
        connection.execute("SET enable_progress_bar = false")
        connection.execute("SET enable_external_access = false")
        connection.execute("SET lock_configuration = true")
        try:
            yield connection
        except (duckdb.Error, OSError, pa.ArrowInvalid) as error:
            if isinstance(error, BrokenPipeError):
                raise
            message = " ".join(str(error).split("\n\nLINE")[0].split())
            raise UserError(f"{message} {ADVICE}" if "Parquet" in message else message) from error


@contextmanager
def stream(
    project: Project, sql: str, parameters: Parameters = (), time_limit_s: float = TIME_LIMIT_S
) -> Iterator[pa.RecordBatchReader]:
    """The result of one query, batch by batch."""
    with connect(project, sql, time_limit_s) as connection:
        relation = connection.sql(sql, params=parameters or None) if connection.extract_statements(sql) else None
        if relation is None:
            raise UserError("That is not a query, and SQL never changes a project. Try: select * from tracks limit 10")
        yield relation.to_arrow_reader(65_536)


def query(project: Project, sql: str, parameters: Parameters = (), max_rows: int | None = None) -> pa.Table:
    """Run a query over the project's views, keeping the first `max_rows` rows if given."""
    with stream(project, sql, parameters) as reader:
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

    return {name: [column(field) for field in source(project).schema] for name, source in VIEWS.items()}


def distinct_names(names: Sequence[str]) -> list[str]:
    """Column names with repeats numbered, as a join's result needs before it can be a data frame."""
    return [f"{name}:{count}" if (count := names[:at].count(name)) else name for at, name in enumerate(names)]
