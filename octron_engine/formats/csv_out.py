"""Writing CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

import pyarrow as pa
import pyarrow.compute as pc

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = r"^([=+\-@\t\r])"


def _cells(column: pa.Array) -> list[object]:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        column = pc.replace_substring_regex(column, _FORMULA, r"'\1")
    elif pa.types.is_float32(column.type):  # As a Python float it would print digits that it does not have.
        column = column.cast(pa.string())
    return list(column.to_pylist())


def write_csv(names: list[str], batches: Iterable[pa.RecordBatch], file: TextIO) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. NULL is an empty cell."""
    out = csv.writer(file, lineterminator="\n")
    out.writerow(_cells(pa.array(names, pa.string())))
    for batch in batches:
        out.writerows(zip(*map(_cells, batch.columns), strict=True))


def csv_bytes(table: pa.Table) -> bytes:
    text = io.StringIO()
    write_csv(table.column_names, table.to_batches(), text)
    return text.getvalue().encode("utf-8-sig")


def frame_csv(frame: "pd.DataFrame") -> bytes:
    return csv_bytes(pa.Table.from_pandas(frame, preserve_index=False))
