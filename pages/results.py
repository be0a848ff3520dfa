"""Trajectories and occupancy."""

from typing import Any, get_args

import streamlit as st

from octron_engine.analysis.compare import factors
from octron_engine.analysis.occupancy import SIGMA
from octron_engine.analysis.options import Method
from octron_engine.plots.space import BINS, Colouring, Widening
from octron_engine.video.backdrops import Background
from pages.widgets import analysis, figures, player, withdrawn
from pages.widgets.layers import TrackLayer
from storage.bounds import is_3d

project, video, videos = analysis.open_page("Results", "movement")
withdrawn.notice(project)
if (
    st.segmented_control("View", ["Figures", "Video"], default="Figures", required=True, label_visibility="collapsed")
    == "Video"
):
    player.show(TrackLayer(project, video), around=250)
    st.stop()

rows = analysis.choose_rows(project, video)
if is_3d(project, video):
    figures.show(project, "trajectories_3d", video=video.name, **rows)
left, right = st.columns(2, gap="large")
with left:
    with st.container(horizontal=True):
        style: dict[str, Any] = {
            "colour_by": st.selectbox("Colour by", get_args(Colouring)),
            "width_by": st.selectbox("Width by", get_args(Widening)),
            "background": st.selectbox("Background", get_args(Background)),
            "history_s": st.number_input("History (s)", 0.1, value=None, placeholder="All"),
        }
    figures.show(project, "trajectories", video=video.name, **rows, **style)
    st.caption("Click a path to see that moment.")
with right:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        pooled = analysis.choose_videos(videos, video)
        groups = sorted(
            {
                (column, value)
                for known in factors(project).values()
                for column, own in known.items()
                for value in own.values()
            }
        )
        group = st.selectbox("Group", groups, None, ": ".join, placeholder="Any", disabled=not groups)
        with st.popover("Bins"):
            style = {
                "bins": st.number_input("Bins across", 2, 400, BINS),
                "sigma": st.number_input("σ (bins)", 0.0, 50.0, SIGMA),
            }
            style["method"] = st.radio(
                "Smoothing", get_args(Method), help="The paper's also spreads time into unvisited bins."
            )
    figures.show(project, "occupancy", videos=pooled, group=group, **rows, **style)
