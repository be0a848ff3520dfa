"""Reading a table that a person saved from a spreadsheet or typed: the one place that knows their habits."""

import csv
import io
import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from storage.errors import UserError

MAX_BYTES = 200_000_000
_SEPARATORS = ",;\t|"
_TRUTH = dict.fromkeys(("1", "true", "yes", "y", "t", "wahr", "vrai"), True)
_TRUTH |= dict.fromkeys(("0", "false", "no", "n", "f", "falsch", "faux"), False)


@dataclass(frozen=True)
class Row:
    """Cells as typed, by normalised column name. Values are converted on request, so errors can name their place."""

    place: str
    cells: dict[str, str]

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.place}: {problem}.")

    def has(self, *columns: str) -> bool:
        """Whether any of these holds a number, as opposed to nothing or a mark for a missing one."""
        return any(self.cells.get(column, "").lower() not in ("", "na", "nan", "n/a", "null") for column in columns)

    def text(self, column: str) -> str:
        if not self.cells.get(column):
            raise self.error(f"{column} is empty")
        return self.cells[column]

    def number(self, column: str) -> float:
        cell = self.text(column)
        if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell):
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


def read_table(path: Path, required: Collection[str]) -> list[Row]:
    """The rows under the first line that names all `required` columns, whichever separator makes it do so."""
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path.name} is larger than the limit for a table, {MAX_BYTES // 10**6} MB.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        for separator in _SEPARATORS:
            if (rows := _rows(path.name, text, separator, required)) is not None:
                return rows
    except UnicodeDecodeError:
        raise UserError(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except csv.Error as error:
        raise UserError(f"{path.name} cannot be read as a table ({error}).") from None
    raise UserError(f"{path.name} has no line that names the columns {', '.join(required)}.")


def _rows(name: str, text: str, separator: str, required: Collection[str]) -> list[Row] | None:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")
    for cells in reader:
        header = [column_name(cell) for cell in cells]
        if set(required) <= set(header):
            break
        if reader.line_num > 50:
            return None
    else:
        return None
    if repeated := [column for column in header if column and header.count(column) > 1]:
        raise UserError(f"{name} has more than one column called {repeated[0]}.")
    rows = []
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        if not any(cells) or [column_name(cell) for cell in cells] == header:
            continue
        row = Row(f"{name}, line {reader.line_num}", {c: cell for c, cell in zip(header, cells, strict=False) if c})
        if any(cells[len(header) :]):
            raise row.error(f"it has {len(cells)} cells but the header has {len(header)}; is a '{separator}' unquoted?")
        rows.append(row)
    return rows
