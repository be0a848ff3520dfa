"""The result of a user's query, as a table or a simple chart."""

from contextlib import suppress
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pyarrow as pa

from octron_engine.core.palette import colour
from octron_engine.plots.charts import Chart, moments, styled, text
from octron_engine.tables import sql as views
from storage.errors import UserError
from storage.project import Project

Kind = Literal["table", "scatter", "line", "bar", "box", "histogram"]
MOST_ROWS, MOST_POINTS, MOST_SERIES = 100_000, 20_000, 40
_READERS = (pd.to_numeric, partial(pd.to_datetime, format="ISO8601", utc=True), pd.to_timedelta)


def title_of(kind: Kind, x: str, y: str | None, by: str | None) -> str:
    return (f"Histogram of {x}" if kind == "histogram" else f"{y} by {x}") + (f", for each {by}" if by else "")


def query(
    project: Project, sql: str, kind: Kind = "table", x: str | None = None, y: str | None = None, by: str | None = None
) -> Chart:
    notes: list[str] = []
    result = views.query(project, sql, max_rows=MOST_ROWS + 1, warn=notes.append, use="display")
    if len(result) > MOST_ROWS:
        notes.append(f"Only the first {MOST_ROWS:,} rows are here; Download CSV on the SQL page gives all.")
    kept = result.slice(0, MOST_ROWS).rename_columns(views.distinct_names(result.column_names))
    # As Python's numbers, the largest of these could not be turned back into a column.
    wide = {
        field.name: field.type for field in kept.schema if pa.types.is_decimal(field.type) or field.type == "uint64"
    }
    rows = kept.to_pandas(
        integer_object_nulls=True, types_mapper={own: pd.ArrowDtype(own) for own in wide.values()}.get
    )
    if kind == "table":
        return Chart(None, rows, " ".join(notes))
    y = x if kind == "histogram" else y
    if x is None or y is None:
        raise UserError("A chart needs a column for each axis.")
    if missing := {x, y, by or x} - set(rows.columns):
        raise UserError(f"The result has no column {missing.pop()}.")
    most = MOST_ROWS if kind == "histogram" else MOST_POINTS
    if len(result) > most or (by and rows[by].nunique() > MOST_SERIES):
        raise UserError(f"This chart takes up to {most:,} rows in {MOST_SERIES} colours. Group or filter the query.")
    figure = styled(go.Figure(), text(x), text("Rows" if kind == "histogram" else y), 380)
    words = [field.name for field in kept.schema if pa.types.is_string(field.type)]
    safe = rows.copy()
    for column in (*words, *wide):
        safe[column] = kept[column].to_numpy().astype(float) if column in wide else rows[column].map(text, "ignore")
    # A line follows x, unless it is a path: that goes through its places in order of time.
    along = next((name for name in ("frame", "time_s") if name in rows and {x, y} <= {"x", "y", "z"}), x)
    if kind == "line":
        safe = safe.loc[_positions(safe[along]).dropna().sort_values(kind="stable").index]
        figure.update_xaxes(categoryorder="array", categoryarray=safe[x].unique() if x in words else None)
    for number, (name, own) in enumerate(safe.groupby(by, dropna=False) if by else [("", safe)]):
        trace: dict[str, Any] = {"type": kind, "x": own[x]} | ({} if kind == "histogram" else {"y": own[y]})
        if kind in ("scatter", "line"):
            trace |= {"type": "scatter", "mode": "markers"}
        if kind == "line":
            if lines := _lines(own, x, y, along, [word for word in words if word not in (x, y)]):
                trace |= lines
            else:
                notes.append(f"Several rows have the same {along}, so no line joins them. Group or colour them.")
        figure.add_trace(trace | {"name": "NULL" if pd.isna(name) else str(name), "marker_color": colour(number + 1)})
        if {"video", "frame"} <= set(rows.columns) and rows.video[own.index].nunique() == 1 and kind == "scatter":
            animals = [rows[name][own.index] for name in ("individual", "subject", "partner") if name in words]
            figure.data[-1].update(moments(rows.video[own.index[0]], own.frame, *animals))
    figure.update_layout(boxmode="group" if by not in (None, x) else "overlay")
    return Chart(figure, rows, " ".join(dict.fromkeys(notes)))


def _positions(values: pd.Series) -> pd.Series:
    """Where values lie on their axis: as numbers, dates or durations if they are such, and else as they first come."""
    for read in _READERS:
        with suppress(ValueError, TypeError, OverflowError):
            return read(values)
    return pd.Series(pd.factorize(values)[0], values.index).where(values.notna())


def _lines(rows: pd.DataFrame, x: str, y: str, along: str, names: list[str]) -> dict[str, Any] | None:
    """One line, if the rows differ in `along`; or else one for each animal, or whatever else `names` tell apart."""
    repeats = rows.duplicated(along).any()
    lines = [own for _, own in rows.groupby(names, dropna=False)] if repeats and names else [rows]
    if any(own.duplicated(along).any() for own in lines):
        return None
    points = {
        axis: [None if pd.isna(value) else value for own in lines for value in (*own[name], np.nan)][:-1]
        for axis, name in (("x", x), ("y", y))
    }
    return points | {"mode": "lines" if all(own[y].count() > 1 for own in lines) else "lines+markers"}
