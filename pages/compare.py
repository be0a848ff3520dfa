"""Any per-animal measure, between groups."""

import streamlit as st

from octron_engine.tables.compare import factors, measure_table
from pages.widgets import figures, layout, session
from pages.widgets.text import plain, stop_with

_, project = layout.begin("Compare")
session.need_tracks(project)
known = factors(project)
if not (columns := [*known["video"], *known["individual"]]):
    stop_with("Groups come from metadata of videos or animals, and there is none yet.", "setup", "Add metadata")
with st.spinner("Measuring"):
    names = measure_table(project, lambda warning: st.warning(plain(warning))).name.unique()
with st.container(horizontal=True, vertical_alignment="bottom"):
    measure = st.selectbox("Measure", sorted(names, key=lambda name: (name != "distance", name)))
    by = st.selectbox("Groups by", columns)
    hint = "Animals that share a tank are not independent. Choose a column if one tank was filmed several times."
    others = [column for column in known["video"] if column != by]
    replicate = st.selectbox("Replicate", others, None, placeholder="Each video or dish", help=hint)
    ranks = st.toggle("Rank test")
figures.show(project, "groups", f"{measure} by {by}", measure=measure, by=by, replicate=replicate, ranks=ranks)
