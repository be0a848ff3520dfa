"""The result of a user's query, as a table or a simple chart."""

from typing import Literal

import plotly.graph_objects as go

from octron_engine.core.palette import colour
from octron_engine.plots.charts import Chart, styled, text
from octron_engine.tables import sql as views
from storage.errors import UserError
from storage.project import Project
from storage.wording import worded

Kind = Literal["table", "scatter", "line", "bar", "box", "histogram"]
MODES = {"scatter": "markers", "line": "lines"}
MOST_ROWS, MOST_POINTS, MOST_SERIES = 100_000, 20_000, 40


def query(
    project: Project, sql: str, kind: Kind = "table", x: str | None = None, y: str | None = None, by: str | None = None
) -> Chart:
    notes: list[str] = []
    result = views.query(project, sql, max_rows=MOST_ROWS + 1, warn=notes.append)
    if len(result) > MOST_ROWS:
        whole = worded("the sql command with --format csv", "“Download CSV” on the SQL page")
        notes.append(f"Only the first {MOST_ROWS:,} rows are here; {whole} gives all.")
    kept = result.slice(0, MOST_ROWS).rename_columns(views.distinct_names(result.column_names))
    rows = kept.to_pandas(integer_object_nulls=True)
    if kind == "table":
        return Chart(None, rows, " ".join(notes))
    if missing := {x, y if kind != "histogram" else x, by or x} - set(rows.columns):
        raise UserError(f"The result has no column {missing.pop()}.")
    if len(result) > (MOST_ROWS if kind == "histogram" else MOST_POINTS) or (by and rows[by].nunique() > MOST_SERIES):
        raise UserError(
            f"A chart takes up to {MOST_POINTS:,} rows in {MOST_SERIES} colours. Group or filter the query."
        )
    figure = styled(go.Figure(), text(x), text("Rows" if kind == "histogram" else y), 380)
    safe = rows.map(lambda value: text(value) if isinstance(value, str) else value)
    trace = {"type": "scatter", "mode": MODES[kind]} if kind in MODES else {"type": kind}
    for number, (name, own) in enumerate(safe.groupby(by, dropna=False) if by else [("", safe)]):
        values = {"x": own[x]} if kind == "histogram" else {"x": own[x], "y": own[y]}
        figure.add_trace(trace | values | {"name": str(name), "marker": {"color": colour(number + 1)}})
        if {"video", "frame"} <= set(rows.columns) and rows.video[own.index].nunique() == 1 and kind == "scatter":
            figure.data[-1].update(customdata=own.frame, meta=rows.video[own.index[0]])
    return Chart(figure.update_layout(boxmode="group" if by not in (None, x) else "overlay"), rows, " ".join(notes))
