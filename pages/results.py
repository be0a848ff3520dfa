"""Trajectories, occupancy, masks and the video."""

from typing import Any, get_args

import streamlit as st

from octron_engine.analysis.derivations import POSTURE
from octron_engine.analysis.occupancy import SIGMA
from octron_engine.analysis.settings import Method
from octron_engine.plots.masks import OUTLINES
from octron_engine.plots.space import BINS
from octron_engine.plots.trajectories import Colouring, Widening
from octron_engine.tables.compare import factors
from octron_engine.video.backdrops import Background
from pages.widgets import analysis, choices, figures, layout, player
from pages.widgets.choices import kept
from pages.widgets.layers import TrackLayer
from storage.bounds import is_3d
from storage.derived import is_current
from storage.results import has_masks

NAMES = {"curvature": "path curvature", "bend": "body curvature"}


def paths(rows: dict[str, Any], others: list[str]) -> None:
    colourings = [name for name in get_args(Colouring) if name != "bend" or is_current(project, video, POSTURE)]
    with st.container(horizontal=True):
        style: dict[str, Any] = {
            "colour_by": st.selectbox(
                "Colour by", colourings, format_func=lambda name: NAMES.get(name, name), **kept("colour by")
            ),
            "width_by": st.selectbox("Width by", get_args(Widening), **kept("width by")),
            "background": st.selectbox("Background", get_args(Background), **kept("background")),
            "history_s": st.number_input("History (s)", 0.1, value=None, placeholder="All", **kept("history")),
        }
    figures.show(project, "trajectories", video=video.name, pool_with=others, **rows, **style)
    st.caption("Click a path to see that moment.")


def maps() -> None:
    rows = analysis.choose_rows(project, video)
    if is_3d(project, video):
        figures.show(project, "trajectories_3d", video=video.name, **rows)
    left, right = st.columns(2, gap="large")
    columns = [column for known in factors(project).values() for column in known.items()]
    groups = sorted({(column, value) for column, own in columns for value in own.values()})
    with right:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            pooled = analysis.choose_videos(videos, video)
            group = choices.one_or_all("Group", groups, "group", show=": ".join)
            with st.popover("Bins"):
                hint = "The paper's also spreads time into unvisited bins."
                style: dict[str, Any] = {
                    "bins": st.number_input("Bins across", 2, 400, BINS, **kept("bins")),
                    "sigma": st.number_input("σ (bins)", 0.0, 50.0, SIGMA, **kept("sigma")),
                    "method": st.radio("Smoothing", get_args(Method), help=hint, **kept("map smoothing")),
                }
        figures.show(project, "occupancy", videos=pooled, group=group, **rows, **style)
    with left:
        paths(rows, pooled[1:])


def masks() -> None:
    rows = analysis.choose_rows(project, video, one=True)
    left, right = st.columns([2, 3], gap="large")
    with left:
        count = st.slider("Outlines", 2, 100, OUTLINES, **kept("outlines"))
        figures.show(project, "outlines", video=video.name, count=count, **rows)
    moment = {"individual": rows["individuals"][0], "time_s": analysis.choose_moment(right, project, video, rows)}
    for column, title in zip(right.columns(2), ("Close-up", "Head up"), strict=True):
        figures.show(project, "close_up", title, video=video.name, head_up=title == "Head up", into=column, **moment)


def footage() -> None:
    player.show(TrackLayer(project, video), around=250)


project, video, videos = analysis.open_page("Results", "movement")
views = {"Figures": maps, **({"Masks": masks} if has_masks(project, video) else {}), "Video": footage}
views[layout.switch("View", views, "view of results")]()
