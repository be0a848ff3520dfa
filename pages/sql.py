"""Query the project's tables."""

import io
from functools import partial
from typing import get_args

import pyarrow.parquet as pq
import streamlit as st

from octron_engine.formats.table import csv_bytes
from octron_engine.plots.query import MOST_ROWS, Kind
from octron_engine.tables import sql
from octron_engine.tables.examples import EXAMPLES
from pages.widgets import figures, layout
from pages.widgets.access import share_token
from pages.widgets.text import plain
from storage.dashboards import read_saved, save_query

DOWNLOAD_ROWS = 2_000_000


def download(query: str, parquet: bool) -> bytes:
    result = sql.query(project, query, max_rows=DOWNLOAD_ROWS)
    if not parquet:
        return csv_bytes(result)
    pq.write_table(result.rename_columns(sql.distinct_names(result.column_names)), file := io.BytesIO())
    return file.getvalue()


header, project = layout.begin("SQL")
saved = read_saved(project).queries
known = EXAMPLES | saved
chosen = header.selectbox("Saved queries and examples", list(known), label_visibility="collapsed")
editor, schema = st.columns([3, 1], gap="medium")
with schema:
    views = sql.describe(project)
    view = st.selectbox("Columns of", list(views), list(views).index("tracks"))
    lines = [f"**{plain(name)}** :small[{plain(about)}]" for name, about in views[view]]
    st.container(height=620, border=False).markdown("  \n".join(lines))
with editor, layout.explained():
    with st.form("query", border=False):
        text = st.text_area("Query", known[chosen], height=170, key=f"query-{chosen}", label_visibility="collapsed")
        st.form_submit_button("Run", type="primary")
    result = figures.show(project, "query", chosen if text == known[chosen] else "Result", sql=text)
    if result is not None:
        rows = result.data
        with st.container(horizontal=True, vertical_alignment="center"):
            cut = len(rows) >= MOST_ROWS
            too_many = cut and len(sql.query(project, text, max_rows=DOWNLOAD_ROWS + 1)) > DOWNLOAD_ROWS
            for kind in ("CSV", "Parquet"):
                content, file = partial(download, text, kind == "Parquet"), f"query.{kind.lower()}"
                st.download_button(f"Download {kind}", content, file, on_click="ignore", disabled=too_many)
            if not share_token():
                with st.popover("Keep this query"), st.form("keep", border=False):
                    name = st.text_input("Name", chosen if chosen in saved else "")
                    keep = st.form_submit_button("Keep")
                    forget = st.form_submit_button("Forget", disabled=chosen not in saved)
                    if keep or forget:
                        save_query(project, name, text if keep else "")
                        st.rerun()
            st.caption(f"{len(rows):,} row{'s' * (len(rows) != 1)}")
        if rows.empty and text == known[chosen]:
            st.info("There are no rows yet. The tables fill as videos are tracked and analysed.")
        elif st.toggle("Chart"):
            with st.container(horizontal=True):
                kind = st.selectbox("Kind", get_args(Kind)[1:])
                x = st.selectbox("x", rows.columns)
                y = st.selectbox("y", rows.columns, len(rows.columns) - 1)
                by = st.selectbox("Colour by", rows.columns, None)
            figures.show(project, "query", f"{y} by {x}", sql=text, kind=kind, x=x, y=y, by=by)
