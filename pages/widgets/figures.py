"""Showing a figure, with its data, its picture formats, pinning, and the video behind any point."""

import json
from contextlib import nullcontext
from functools import partial
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from octron_engine.formats.table import frame_csv
from octron_engine.plots.charts import Chart
from octron_engine.plots.registry import FIGURES, draw
from pages.widgets import layout, player
from pages.widgets.access import share_token
from pages.widgets.layers import TrackLayer
from pages.widgets.text import plain
from storage import dashboards
from storage.dashboards import Pin
from storage.project import Project
from storage.videos import find_video


@st.dialog("This moment", width="large")
def _moment(project: Project, video: str, frame: int) -> None:
    with layout.explained():
        layer = TrackLayer(project, find_video(project, video))
        player.show(layer, go=player.Go(frame, id=f"{video} {frame}"))


def show(
    project: Project, figure: str, title: str = "", into: DeltaGenerator | None = None, **parameters: Any
) -> Chart | None:
    source = parameters.get("video") or parameters.get("model") or ", ".join(parameters.get("videos", ())[:3])
    heading = title or FIGURES[figure].title
    caption = f"{heading}: {source}" if source else heading
    pin = Pin(figure=figure, title=caption, parameters=json.loads(json.dumps(parameters)))
    with into or nullcontext():
        return show_pin(project, pin, heading)


def show_pin(project: Project, pin: Pin, heading: str, dashboard: str | None = None) -> Chart | None:
    key, state = f"{pin.figure}-{heading}" + (f"-{hash(pin.model_dump_json())}" if dashboard else ""), st.session_state
    bar, chart = st.container(horizontal=True, vertical_alignment="center"), None
    bar.markdown(f"**{plain(heading)}**", width="stretch")
    with layout.explained():
        chart = draw(project, pin.figure, **pin.parameters)
    with bar.popover("Save", type="tertiary"):
        image = _saving(chart, key) if chart else "png"
        if not share_token():
            _pinning(project, pin, key, dashboard)
    if chart is None:
        return None
    if chart.figure is None:
        st.dataframe(chart.data, hide_index=True)
    else:
        figure, chart_key = chart.figure, f"{key}-{state.get(f'{key}-clicks', 0)}"

        def clicked() -> None:
            for point in state[chart_key].selection.points[:1]:
                if (trace := figure.data[point["curve_number"]]).meta:
                    state[f"{key}-moment"] = trace.meta, int(list(trace.customdata)[point["point_index"]])
            state[f"{key}-clicks"] = state.get(f"{key}-clicks", 0) + 1  # A fresh chart has nothing selected.

        config = {"displaylogo": False, "toImageButtonOptions": {"format": image, "filename": pin.figure, "scale": 2}}
        clickable: Any = {"on_select": clicked, "selection_mode": "points"} if any(t.meta for t in figure.data) else {}
        st.plotly_chart(figure, key=chart_key, config=config, **clickable)
        if moment := state.pop(f"{key}-moment", None):
            _moment(project, *moment)
    if chart.note:
        st.caption(plain(chart.note))
    return chart


def _saving(chart: Chart, key: str) -> str:
    content = partial(frame_csv, chart.data)
    st.download_button("Download the data (CSV)", content, "data.csv", key=f"{key}-data", on_click="ignore")
    if chart.figure is None:
        return "png"
    label = "The camera icon on the figure saves"
    return st.radio(label, ["png", "svg"], format_func=str.upper, horizontal=True, key=f"{key}-image")


def _pinning(project: Project, pin: Pin, key: str, dashboard: str | None) -> None:
    saved = dashboards.read_saved(project).dashboards
    if dashboard and pin in saved.get(dashboard, ()):
        unpin = partial(dashboards.unpin, project, dashboard, pin)
        st.button("Remove from this dashboard", key=f"{key}-unpin", on_click=unpin)
        return
    hint = "Type a name to start a new one."
    name = st.selectbox("Dashboard", list(saved) or ["Results"], accept_new_options=True, key=f"{key}-name", help=hint)
    if st.button("Pin to the dashboard", key=f"{key}-pin"):
        dashboards.pin(project, name or "", pin)
        st.toast(plain(f"Pinned to {name}."))
