"""Midlines, head and tail, bending and undulation."""

import streamlit as st

from octron_engine.analysis.posture import flip
from octron_engine.plots.movement import SERIES
from pages.widgets import analysis, figures, layout
from pages.widgets.choices import kept
from pages.widgets.text import plain

about = "Finds each animal's midline, head and tail in every frame, and the rhythm at which its head swings."
project, video, _ = analysis.open_page("Posture", "posture", about)
rows = analysis.choose_rows(project, video, one=True)
(individual,) = rows["individuals"]
left, right = st.columns([2, 3], gap="large")
with left:
    row = st.container(horizontal=True, vertical_alignment="center")
    time_s = analysis.choose_moment(row, project, video, rows)
    hint = plain(f"Turns the whole track of {individual} round.")
    row.button("Flip head and tail", help=hint, on_click=layout.explained()(flip), args=(project, video, individual))
    figures.show(project, "midlines", video=video.name, time_s=time_s, individuals=[individual])
with right:
    series = st.selectbox("Show", [name for name in SERIES if SERIES[name][0] == "postures"], **kept("posture series"))
    figures.show(project, "time_series", f"{series} and speed", video=video.name, series=[series, "Speed"], **rows)
left, right = st.columns([2, 3], gap="large")
figures.show(project, "peaks", into=left)
figures.show(project, "spectra", video=video.name, into=right)
