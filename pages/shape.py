"""The main ways in which body shape varies."""

import streamlit as st

from octron_engine.analysis.shape import read_basis
from octron_engine.plots.movement import MOST_SMOOTHING_S
from pages.widgets import analysis, figures, layout
from pages.widgets.choices import kept

about = "Turns every mask head-up and finds the principal components of their shapes, over all videos together."
project, video, _ = analysis.open_page("Shape", "shape", about)
titles = {n: f"PC{n} ({share:.0%})" for n, share in enumerate(read_basis(project).explained, 1)}
component = layout.switch("Component", titles, "component", format_func=titles.get)
left, right = st.columns(2, gap="large")
figures.show(project, "shape_extremes", f"Shape PC{component}", component=component, into=left)
figures.show(project, "shape_and_speed", f"PC{component} against speed", component=component, into=right)
rows = analysis.choose_rows(project, video, one=True)
rows["smoothing_s"] = st.number_input(
    "Smoothing σ (s)", 0.0, MOST_SMOOTHING_S, 0.2, 0.1, width=160, **kept("shape smoothing")
)
series = [f"Shape PC{component}", "Speed"]
figures.show(project, "time_series", f"PC{component} and speed", video=video.name, series=series, **rows)
