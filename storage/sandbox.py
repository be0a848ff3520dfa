"""SQL over a project's tables, and over nothing else.

DuckDB gets no access to the file system at all: the tables reach it as Arrow datasets, so even a statement that
smuggles in a COPY has nowhere to write.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from storage.errors import ADVICE, UserError

MEMORY_LIMIT = "2GB"

Parameters = Sequence[object] | Mapping[str, object]


@contextmanager
def execute(
    sql: str, parameters: Parameters, views: Mapping[str, object], time_limit_s: float
) -> Iterator[pa.RecordBatchReader]:
    """One query over Arrow tables or datasets, batch by batch. DuckDB's errors become one-line `UserError`s."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoload_known_extensions": False,
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
        "memory_limit": MEMORY_LIMIT,
        "temp_directory": "",
    }
    with duckdb.connect(":memory:", config=config) as connection:
        for name, view in views.items():
            connection.register(name, view)
        connection.execute(f"SET max_execution_time = {round(time_limit_s * 1000)}")
        # In Jupyter without ipywidgets the bar is off, and even turning it off is an error.
        if connection.sql("select current_setting('enable_progress_bar')").fetchall() == [(True,)]:
            connection.execute("SET enable_progress_bar = false")
        connection.execute("SET enable_external_access = false")
        connection.execute("SET lock_configuration = true")
        try:
            relation = connection.sql(sql, params=parameters or None) if connection.extract_statements(sql) else None
            if relation is None:
                raise UserError(
                    "That is not a query, and SQL never changes a project. Try: select * from tracks limit 10"
                )
            yield relation.to_arrow_reader(65_536)
        except (duckdb.Error, OSError, pa.ArrowInvalid) as error:
            if isinstance(error, BrokenPipeError):
                raise
            message = " ".join(str(error).split("\n\nLINE")[0].split())
            raise UserError(f"{message} {ADVICE}" if "Parquet" in message else message) from error
