"""SQL over a project's tables, and over nothing else.

DuckDB gets no access to the file system at all: the tables reach it as Arrow datasets, so even a statement that
smuggles in a COPY has nowhere to write.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeAlias

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from storage import lake, results, schemas
from storage.errors import UserError
from storage.individuals import individuals_table
from storage.project import Project
from storage.videos import list_videos

MEMORY_LIMIT = "2GB"
TIME_LIMIT_S = 120

Source: TypeAlias = pa.Table | ds.Dataset
Parameters = Sequence[object] | Mapping[str, object]


def _dataset(paths: Sequence[Path], schema: pa.Schema) -> ds.Dataset:
    return ds.dataset([str(path) for path in paths], schema=schema, format="parquet")


def _videos(project: Project) -> Source:
    rows = [video.model_dump() | {"video": video.name, "video_id": video.id} for video in list_videos(project)]
    return pa.Table.from_pylist(rows, schema=schemas.VIDEOS)


def _current(project: Project, table: str, source: str) -> list[Path]:
    """The parts of a derived table that were made from the `source` (tracks or segmentation) that is now current."""
    return [
        path
        for path in lake.parts(project, table)
        if lake.note(path, source) == lake.note(project.lake / "tracks" / path.parent.name / path.name, source)
    ]


def _regions(project: Project) -> Source:
    paths = _current(project, "regions", "segmentation")
    return _dataset(paths, pa.unify_schemas([schemas.REGIONS, *map(pq.read_schema, paths)]))


VIEWS: dict[str, Callable[[Project], Source]] = {
    "videos": _videos,
    "frames": lambda project: _dataset(lake.parts(project, "frames"), schemas.FRAMES),
    "tracks": lambda project: _dataset(lake.parts(project, "tracks"), schemas.TRACKS),
    "individuals": individuals_table,
    "quality": lambda project: _dataset(_current(project, "quality", "tracks"), schemas.QUALITY),
    "moments": lambda project: _dataset(_current(project, "moments", "tracks"), schemas.MOMENTS),
    "regions": _regions,
}


@contextmanager
def connect(project: Project, time_limit_s: float = TIME_LIMIT_S) -> Iterator[duckdb.DuckDBPyConnection]:
    """A locked-down connection with the project's views. DuckDB's errors leave it as one-line `UserError`s."""
    results.tracked_videos(project)
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoload_known_extensions": False,
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
        "memory_limit": MEMORY_LIMIT,
        "temp_directory": "",
    }
    with duckdb.connect(":memory:", config=config) as connection:
        for name, source in VIEWS.items():
            connection.register(name, source(project))
        connection.execute(f"SET max_execution_time = {round(time_limit_s * 1000)}")
        connection.execute("SET enable_progress_bar = false")
        connection.execute("SET enable_external_access = false")
        connection.execute("SET lock_configuration = true")
        try:
            yield connection
        except (duckdb.Error, OSError) as error:
            if isinstance(error, BrokenPipeError):
                raise
            raise UserError(" ".join(str(error).split("\n\nLINE")[0].split())) from error


@contextmanager
def stream(
    project: Project, sql: str, parameters: Parameters = (), time_limit_s: float = TIME_LIMIT_S
) -> Iterator[pa.RecordBatchReader]:
    """The result of one query, batch by batch."""
    with connect(project, time_limit_s) as connection:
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
