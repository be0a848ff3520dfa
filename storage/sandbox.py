"""SQL over a project's tables, and over nothing else.

DuckDB gets no access to the file system at all: the tables reach it as Arrow datasets, so even a statement that
smuggles in a COPY has nowhere to write.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal

import duckdb
import pyarrow as pa

from storage.errors import UserError

MEMORY_LIMIT = "2GB"

Parameters = Sequence[object] | Mapping[str, object]
Use = Literal["data", "parquet", "display"]

# For each use of a result, the types that DuckDB turns into text first, since they would not arrive as they are.
_GARBLED = r"\b(UHUGEINT|BIGNUM|BIT|GEOMETRY|VARIANT|UNION|TIME WITH TIME ZONE)\b"
_AS_TEXT: dict[Use, str] = {
    "data": _GARBLED,
    "parquet": rf"{_GARBLED}|\bINTERVAL\b|\[\d+\]|\b(STRUCT|TUPLE)\b(?!\([^)])",
    "display": rf'{_GARBLED}|^(?!(BOOLEAN|[A-Z]*INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d,]+\)|VARCHAR|"NULL")$)',
}


@contextmanager
def execute(
    sql: str, parameters: Parameters, views: Mapping[str, object], time_limit_s: float, use: Use = "data"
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
            yield _fit_for(use, relation).to_arrow_reader(65_536)
        except (duckdb.Error, OSError, pa.ArrowInvalid) as error:
            if isinstance(error, OSError) and error.errno:  # The system's, such as a closed pipe or a full disk.
                raise
            message = " ".join(str(error).split("\n\nLINE")[0].split())
            raise UserError(message) from error


def _fit_for(use: Use, relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    casts = ["::varchar" if re.search(_AS_TEXT[use], str(kind)) else "" for kind in relation.types]
    if not any(casts):
        return relation
    names = [name.replace('"', '""') for name in relation.columns]
    return relation.project(", ".join(f'#{at + 1}{casts[at]} as "{name}"' for at, name in enumerate(names)))
