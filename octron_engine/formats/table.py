"""CSV and spreadsheet tables, as people save or type them: the one place that knows their habits.

Small tables are read by row, and those with millions of numbers by column. What is written is safe in a spreadsheet.
"""

import csv
import io
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, TypeVar
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from pydantic import ValidationError

from storage.errors import UserError
from storage.files import Record
from storage.wording import first_problem

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES, MAX_COLUMN_BYTES = 200_000_000, 8_000_000_000  # Of a file that is read by row, and by column.
HEAD_LINES = 200  # How far down a header is looked for.
MISSING = ("", "na", "nan", "n/a", "#n/a", "null")
THOUSANDS_OR_DECIMALS = r"[-+]?[1-9]\d{0,2},\d{3}"
DECIMAL_COMMA = r"[-+]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d{3})"  # One such cell settles it for the whole table.
_AMBIGUOUS = "where the comma may mark thousands or decimals; write it without one"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_FORMULA = r"^([=+\-@\t\r])"
_SEPARATORS = ",;\t|"
_TRUTH = dict.fromkeys(("1", "true", "yes", "y", "t", "wahr", "vrai"), True)
_TRUTH |= dict.fromkeys(("0", "false", "no", "n", "f", "falsch", "faux"), False)

Checked = TypeVar("Checked", bound=Record)


@dataclass(frozen=True)
class Row:
    """Cells as typed, by normalised column name. Values are converted on request, so errors can name their place."""

    place: str
    cells: dict[str, str]
    decimal_commas: bool = False

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.place}: {problem}.")

    def record(self, kind: type[Checked], **fields: object) -> Checked:
        """A record of these fields. One that is refused is reported as this row's mistake."""
        try:
            return kind(**fields)
        except ValidationError as error:
            raise self.error(first_problem(error)) from None

    def with_cell(self, column: str, cell: str) -> "Row":
        """For reading a piece of a cell, or a value from above the table, by the same rules."""
        return Row(self.place, {column: cell}, self.decimal_commas)

    def has(self, *columns: str) -> bool:
        """Whether any of these holds a number, as opposed to nothing or a mark for a missing one."""
        return any(self.cells.get(column, "").lower() not in MISSING for column in columns)

    def text(self, column: str) -> str:
        if not self.cells.get(column):
            raise self.error(f"{column} is empty")
        return self.cells[column]

    def number(self, column: str) -> float:
        cell = self.text(column)
        if not self.decimal_commas and re.fullmatch(THOUSANDS_OR_DECIMALS, cell):
            raise self.error(f"{column} is {cell}, {_AMBIGUOUS}")
        try:
            value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} should be a number, got {cell[:40]!r}")
        return value

    def integer(self, column: str) -> int:
        value = self.number(column)
        if not value.is_integer() or re.fullmatch(r"[1-9]\d{0,2}\.000", self.cells[column]):
            raise self.error(f"{column} should be a whole number with no separator, got {self.cells[column]!r}")
        return int(value)

    def flag(self, column: str) -> bool:
        cell = re.sub(r"[.,]0+$", "", self.text(column).lower())
        if cell not in _TRUTH:
            raise self.error(f"{column} should be 1 or 0 (or true or false), got {self.cells[column][:40]!r}")
        return _TRUTH[cell]


def column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().lower())


@dataclass(frozen=True)
class TableHeader:
    """The first lines of a table, split by the separator that gave a header. `at` is that header's position."""

    path: Path
    separator: str
    lines: list[list[str]]
    at: int

    @property
    def names(self) -> list[str]:
        return [column_name(cell) for cell in self.lines[self.at]]


def _lines(path: Path, separator: str) -> Iterator[list[str]]:
    try:
        if path.suffix.lower() == ".xlsx":
            import openpyxl

            with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
                for cells in book.worksheets[0].iter_rows(values_only=True):
                    yield ["" if cell is None else str(cell).strip() for cell in cells]
            return
        with path.open(encoding="utf-8-sig", newline="") as file:
            for row in csv.reader(file, delimiter=separator, skipinitialspace=separator != "\t"):
                yield [cell.strip() for cell in row]
    except UnicodeDecodeError:
        raise UserError(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (csv.Error, BadZipFile, KeyError) as error:
        raise UserError(f"{path.name} cannot be read as a table ({error}).") from None


def find_header(path: Path, is_header: Callable[[list[str]], object]) -> TableHeader | None:
    """The first line whose normalised cells satisfy `is_header`, under whichever separator makes them do so."""
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    for separator in _SEPARATORS:
        lines = list(islice(_lines(path, separator), HEAD_LINES))
        for at, cells in enumerate(lines):
            if is_header([column_name(cell) for cell in cells]):
                return TableHeader(path, separator, lines, at)
    return None


def rows_under(head: TableHeader, header: list[str] | None = None) -> list[Row]:
    """The rows below the header line; or, given the `header` that the file lacks, from that line on."""
    name, first, header = head.path.name, head.at + (header is None), header or head.names
    if head.path.stat().st_size > MAX_BYTES:
        raise UserError(f"{name} is larger than the limit for a table, {MAX_BYTES // 10**6} MB.")
    if repeated := [column for column in header if column and header.count(column) > 1]:
        raise UserError(f"{name} has more than one column called {repeated[0]}.")
    lines = list(islice(enumerate(_lines(head.path, head.separator), 1), first, None))
    commas = any(re.fullmatch(DECIMAL_COMMA, cell) for _, cells in lines for cell in cells if "," in cell)
    rows = []
    for number, cells in lines:
        if not any(cells) or (column_name(cells[0]) == header[0] and list(map(column_name, cells)) == header):
            continue
        row = Row(f"{name}, line {number}", {c: cell for c, cell in zip(header, cells, strict=False) if c}, commas)
        if any(cells[len(header) :]):
            counts = f"it has {len(cells)} cells but the header has {len(header)}"
            raise row.error(f"{counts}; is a '{head.separator}' unquoted?")
        rows.append(row)
    return rows


def read_table(path: Path, required: Collection[str]) -> list[Row]:
    """The rows under the first line that names all `required` columns."""
    if (head := find_header(path, set(required).issubset)) is None:
        raise UserError(f"{path.name} has no line that names the columns {', '.join(required)}.")
    return rows_under(head)


def read_columns(head: TableHeader, numeric: Collection[int], text: Collection[int]) -> dict[int, np.ndarray]:
    """The chosen columns of the rows under the header, by position. A missing number is NaN."""
    name, titles, pieces = head.path.name, head.lines[head.at], {at: list[np.ndarray]() for at in (*numeric, *text)}
    if head.path.stat().st_size > MAX_COLUMN_BYTES:
        raise UserError(f"{name} is larger than the limit for tracks, {MAX_COLUMN_BYTES // 10**9} GB.")
    try:
        for batch in _batches(head):
            cells = {at: pc.utf8_trim_whitespace(batch[at]) for at in pieces}
            blank = np.all([pc.equal(own, "").to_numpy(False) for own in cells.values()], axis=0)
            header_again = np.all([pc.equal(own, titles[at]).to_numpy(False) for at, own in cells.items()], axis=0)
            cells = {at: own.filter(~(blank | header_again)) for at, own in cells.items()}
            commas = [at for at in numeric if pc.any(pc.match_substring(cells[at], ",")).as_py()]
            decimal = any(_first(cells[at], f"^{DECIMAL_COMMA}$") for at in commas)
            for at, own in cells.items():
                place = f"{name}, column {at + 1} ({titles[at]})"
                pieces[at].append(own.to_numpy(False) if at in text else _numbers(own, place, at in commas, decimal))
    except pa.ArrowInvalid as error:
        raise UserError(f"{name} cannot be read as a table ({str(error)[:200]}).") from None
    if not sum(map(len, next(iter(pieces.values())))):
        raise UserError(f"{name} has no rows under its header.")
    return {at: np.concatenate(own) for at, own in pieces.items()}


def _batches(head: TableHeader) -> list[pa.RecordBatch] | arrow_csv.CSVStreamingReader:
    names = [str(at) for at in range(len(head.lines[head.at]))]
    below = [len(cells) for cells in head.lines[head.at + 1 :] if any(cells)]
    if head.path.suffix.lower() == ".xlsx" or set(below) != {len(names)}:
        rows = rows_under(replace(head, at=head.at + 1), names)
        columns = {name: pa.array([row.cells.get(name, "") for row in rows], "string") for name in names}
        return pa.table(columns).to_batches()
    return arrow_csv.open_csv(
        head.path,
        arrow_csv.ReadOptions(column_names=names, skip_rows=head.at + 1, block_size=1 << 25),
        arrow_csv.ParseOptions(
            delimiter=head.separator, invalid_row_handler=lambda row: "error" if row.text.strip(",;\t| ") else "skip"
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )


def _first(cells: pa.Array, pattern: str, matching: bool = True) -> str | None:
    found = cells.filter(pc.equal(pc.match_substring_regex(cells, pattern), matching))
    return str(found[0]) if len(found) else None


def _numbers(cells: pa.Array, place: str, commas: bool, decimal: bool) -> np.ndarray:
    if commas and not decimal and (cell := _first(cells, f"^{THOUSANDS_OR_DECIMALS}$")):
        raise UserError(f"{place} holds {cell}, {_AMBIGUOUS}.")
    cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(MISSING)), None, cells)
    plain = pc.replace_substring(cells, ",", ".") if commas else cells
    try:
        return np.asarray(plain.cast(pa.float64()).to_numpy(False))
    except pa.ArrowInvalid:
        wrong = cells.filter(pc.invert(pc.match_substring_regex(plain, _NUMBER)))[0].as_py()
        raise UserError(f"{place} should hold numbers, got {wrong[:40]!r}.") from None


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
    csv.writer(file, lineterminator="\n").writerow(_cells(pa.array(names, pa.string())))
    for batch in batches:
        write_rows(batch, file)


def write_rows(batch: pa.RecordBatch, file: TextIO) -> None:
    csv.writer(file, lineterminator="\n").writerows(zip(*map(_cells, batch.columns), strict=True))


def csv_bytes(table: pa.Table) -> bytes:
    """The table as a CSV file, with the mark by which Excel knows UTF-8."""
    text = io.StringIO()
    write_csv(table.column_names, table.to_batches(), text)
    return text.getvalue().encode("utf-8-sig")


def frame_csv(frame: "pd.DataFrame") -> bytes:
    """A column of mixed or outsize values, for which Arrow has no type, is written as it prints."""

    def column(values: "pd.Series") -> pa.Array:
        try:
            return pa.Array.from_pandas(values)
        except (pa.ArrowException, OverflowError):
            return pa.Array.from_pandas(values.map(str, "ignore"))

    return csv_bytes(pa.table([column(values) for _, values in frame.items()], list(map(str, frame.columns))))


def number_text(value: float | np.floating) -> str:
    """Seven significant digits or four decimals, whichever says more, and no exponent at any ordinary size."""
    if not 1e-5 <= (size := math.fabs(value)) < 1e16:
        return f"{value:.7g}"
    return np.format_float_positional(value, max(4, 6 - math.floor(math.log10(size))), trim="-")
