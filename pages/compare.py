"""Any per-animal measure, between groups."""

import streamlit as st

from octron_engine.tables.compare import factors, ready
from octron_engine.tables.measured import measures_of
from pages.widgets import choices, figures, jobs, layout, session
from pages.widgets.choices import kept
from pages.widgets.text import stop_with

_, project = layout.begin("Compare")
session.need_tracks(project)
known = factors(project)
if not (columns := [*known["video"], *known["individual"]]):
    stop_with("Groups come from metadata of videos or animals, and there is none yet.", "setup", "Add metadata")
with jobs.inline() as progress:
    measures = measures_of(project, progress)
if not measures:
    stop_with("No animal was tracked within any video's trial window.")
with st.container(horizontal=True, vertical_alignment="bottom"):
    listed = sorted(measures, key=lambda name: (name != "distance", name))
    measure = st.selectbox("Measure", listed, **kept("compared measure"))
    by = st.selectbox("Groups by", columns, **kept("groups by"))
    hint = "Animals that share a tank are not independent. Choose a column if one tank was filmed several times."
    others = [column for column in known["video"] if column != by]
    replicate = choices.one_or_all("Replicate", others, "replicate", every="Each video or dish", help=hint)
    ranks = st.toggle("Rank test", **kept("rank test"))
with jobs.inline() as progress:
    ready(project, measures[measure], by, progress)
figures.show(project, "groups", f"{measure} by {by}", measure=measure, by=by, replicate=replicate, ranks=ranks)
