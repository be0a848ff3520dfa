"""Reading a table that a person saved from a spreadsheet or typed: the one place that knows their habits."""

import csv
import math
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

from storage.errors import UserError

MAX_BYTES = 200_000_000
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
HEAD_LINES = 200
MISSING = ("", "na", "nan", "n/a", "#n/a", "null")
THOUSANDS_OR_DECIMALS = r"[-+]?[1-9]\d{0,2},\d{3}"
DECIMAL_COMMA = r"[-+]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d{3})"  # One such cell settles it for the whole table.
_SEPARATORS = ",;\t|"
_TRUTH = dict.fromkeys(("1", "true", "yes", "y", "t", "wahr", "vrai"), True)
_TRUTH |= dict.fromkeys(("0", "false", "no", "n", "f", "falsch", "faux"), False)


@dataclass(frozen=True)
class Row:
    """Cells as typed, by normalised column name. Values are converted on request, so errors can name their place."""

    place: str
    cells: dict[str, str]
    decimal_commas: bool = False

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.place}: {problem}.")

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
            raise self.error(
                f"{column} is {cell}, where the comma may mark thousands or decimals; write it without one"
            )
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
class Header:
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


def find_header(path: Path, is_header: Callable[[list[str]], object]) -> Header | None:
    """The first line whose normalised cells satisfy `is_header`, under whichever separator makes them do so."""
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    for separator in _SEPARATORS:
        lines = list(islice(_lines(path, separator), HEAD_LINES))
        for at, cells in enumerate(lines):
            if is_header([column_name(cell) for cell in cells]):
                return Header(path, separator, lines, at)
    return None


def rows_under(head: Header, header: list[str] | None = None) -> list[Row]:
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
            raise row.error(
                f"it has {len(cells)} cells but the header has {len(header)}; is a '{head.separator}' unquoted?"
            )
        rows.append(row)
    return rows


def read_table(path: Path, required: Collection[str]) -> list[Row]:
    """The rows under the first line that names all `required` columns."""
    if (head := find_header(path, set(required).issubset)) is None:
        raise UserError(f"{path.name} has no line that names the columns {', '.join(required)}.")
    return rows_under(head)
