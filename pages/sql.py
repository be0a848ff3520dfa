"""Query the project's tables."""

import streamlit as st

from octron_engine.formats.csv_out import csv_bytes
from pages.widgets import layout, session
from storage import sql

MOST_ROWS = 100_000
EXAMPLE = """select video, individual, label, count(*) as frames, round(avg(area)) as mean_area
from tracks
group by all
order by all"""

st.title("SQL")
project = session.need_project()
editor, schema = st.columns([3, 1])
with schema:
    for view, columns in sql.describe(project).items():
        with st.expander(view):
            for column in columns:
                st.markdown(f"`{column.name}`", help=column.description or None)
with editor, layout.explained():
    with st.form("query", border=False):
        text = st.text_area("Query", EXAMPLE, height=170, help="DuckDB SQL. Ctrl+Enter runs it.")
        st.form_submit_button("Run", type="primary")
    result = sql.query(project, text, max_rows=MOST_ROWS + 1)
    if len(result) > MOST_ROWS:
        st.warning(f"There are more than {MOST_ROWS:,} rows; these are the first. Narrow the query to download it.")
    shown = result.slice(0, MOST_ROWS).rename_columns(sql.distinct_names(result.column_names))
    st.dataframe(shown)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.download_button("Download CSV", lambda: csv_bytes(result), "query.csv", disabled=len(result) > MOST_ROWS)
        st.caption(f"{len(shown):,} row{'s' * (len(shown) != 1)}")
    if not len(result) and text == EXAMPLE:
        st.info("The tracks table fills once a video has been tracked.")
