"""Query the project's tables."""

import textwrap
from typing import get_args

import streamlit as st

from octron_engine.exchange.streams import query_csv, query_parquet
from octron_engine.plots.query import MOST_ROWS, Kind, title_of
from octron_engine.tables import sql
from pages.widgets import downloads, figures, layout, queries
from pages.widgets.access import share_token
from pages.widgets.choices import kept
from pages.widgets.text import plain


def chart(columns: list[str]) -> None:
    own = {choice: kept(choice, "of query", chosen) for choice in queries.CHART_CHOICES}
    if not st.toggle("Chart", **own["chart"]):
        return
    with st.container(horizontal=True):
        kind = st.selectbox("Kind", get_args(Kind)[1:], **own["kind"])
        x = st.selectbox("x", columns, **own["x"])
        y = None if kind == "histogram" else st.selectbox("y", columns, len(columns) - 1, **own["y"])
        by = st.selectbox("Colour by", columns, None, **own["by"])
    figures.show(project, "query", title_of(kind, x, y, by), sql=text, kind=kind, x=x, y=y, by=by)


header, project = layout.begin("SQL")
with header:
    chosen = queries.menu(project)
stored = queries.known(project).get(chosen)
editor, schema = st.columns([3, 1], gap="medium")
with schema:
    views = sql.describe(project)
    view = st.selectbox("Columns of", list(views), list(views).index("tracks"), **kept("columns of"))
    lines = [f"**{plain(name)}** :small[{plain(about)}]" for name, about in views[view]]
    st.container(height=620, border=False).markdown("  \n".join(lines))
with editor, layout.explained():
    text = queries.box(chosen, stored)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Run", type="primary")  # Leaving the box is what runs it, so the result is always the box's.
        if not share_token():
            with st.popover("Keep this query"):
                queries.keeping(project, chosen)
        if stored not in (None, text):
            st.button("Discard my changes", type="tertiary", on_click=queries.revert, args=(chosen,))
    title = chosen if text == stored else textwrap.shorten(text, 90, placeholder=" …")
    if result := figures.show(project, "query", title, sql=text):
        count = len(result.data)
        with st.container(horizontal=True, vertical_alignment="center"):
            for kind, source in (("CSV", query_csv), ("Parquet", query_parquet)):
                downloads.button(f"Download {kind}", downloads.Offer(f"query.{kind.lower()}", source, (project, text)))
            st.caption(f"{count:,} row{'s' * (count != 1)}{' shown' * (count == MOST_ROWS)}")
        if not count and text == stored:
            st.info("There are no rows yet. The tables fill as videos are tracked and analysed.")
        else:
            chart(list(result.data.columns))
