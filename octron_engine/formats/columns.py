"""Long or wide tables of numbers, read a column at a time. They may have millions of rows."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from octron_engine.formats.table import DECIMAL_COMMA, MISSING, THOUSANDS_OR_DECIMALS, Header, rows_under
from storage.errors import UserError

MAX_BYTES = 8_000_000_000
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def read_columns(head: Header, numeric: Collection[int], text: Collection[int]) -> dict[int, np.ndarray]:
    """The chosen columns of the rows under the header, by position. A missing number is NaN."""
    name, pieces = head.path.name, {at: list[np.ndarray]() for at in (*numeric, *text)}
    if head.path.stat().st_size > MAX_BYTES:
        raise UserError(f"{name} is larger than the limit for tracks, {MAX_BYTES // 10**9} GB.")
    try:
        for batch in _batches(head):
            cells = {at: pc.utf8_trim_whitespace(batch[at]) for at in pieces}
            used = np.any([pc.not_equal(own, "").to_numpy(False) for own in cells.values()], axis=0)
            used &= ~np.all(
                [pc.equal(own, head.lines[head.at][at]).to_numpy(False) for at, own in cells.items()], axis=0
            )
            cells = {at: own.filter(used) for at, own in cells.items()}
            commas = [at for at in numeric if pc.any(pc.match_substring(cells[at], ",")).as_py()]
            decimal = any(_first(cells[at], f"^{DECIMAL_COMMA}$") for at in commas)
            for at, own in cells.items():
                place = f"{name}, column {at + 1} ({head.lines[head.at][at]})"
                pieces[at].append(own.to_numpy(False) if at in text else _numbers(own, place, at in commas, decimal))
    except pa.ArrowInvalid as error:
        raise UserError(f"{name} cannot be read as a table ({str(error)[:200]}).") from None
    if not sum(map(len, next(iter(pieces.values())))):
        raise UserError(f"{name} has no rows under its header.")
    return {at: np.concatenate(own) for at, own in pieces.items()}


def _batches(head: Header) -> list[pa.RecordBatch] | csv.CSVStreamingReader:
    names = [str(at) for at in range(len(head.lines[head.at]))]
    below = [len(cells) for cells in head.lines[head.at + 1 :] if any(cells)]
    if head.path.suffix.lower() == ".xlsx" or set(below) != {len(names)}:
        rows = rows_under(Header(head.path, head.separator, head.lines, head.at + 1), names)
        return pa.table(
            {name: pa.array([row.cells.get(name, "") for row in rows], "string") for name in names}
        ).to_batches()
    return csv.open_csv(
        head.path,
        csv.ReadOptions(column_names=names, skip_rows=head.at + 1, block_size=1 << 25),
        csv.ParseOptions(
            delimiter=head.separator, invalid_row_handler=lambda row: "error" if row.text.strip(",;\t| ") else "skip"
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )


def _first(cells: pa.Array, pattern: str, matching: bool = True) -> str | None:
    found = cells.filter(pc.equal(pc.match_substring_regex(cells, pattern), matching))
    return str(found[0]) if len(found) else None


def _numbers(cells: pa.Array, place: str, commas: bool, decimal: bool) -> np.ndarray:
    if commas and not decimal and (cell := _first(cells, f"^{THOUSANDS_OR_DECIMALS}$")):
        raise UserError(f"{place} holds {cell}, where the comma may mark thousands or decimals; write it without one.")
    cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(MISSING)), None, cells)
    plain = pc.replace_substring(cells, ",", ".") if commas else cells
    try:
        return np.asarray(plain.cast(pa.float64()).to_numpy(False))
    except pa.ArrowInvalid:
        wrong = cells.filter(pc.invert(pc.match_substring_regex(plain, _NUMBER)))[0].as_py()
        raise UserError(f"{place} should hold numbers, got {wrong[:40]!r}.") from None
