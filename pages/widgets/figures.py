"""Showing a figure, with its Save menu and the video behind any point."""

import json
from contextlib import nullcontext
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from octron_engine.plots.charts import Chart
from octron_engine.plots.dashboards import caption, contained, draw_pin
from octron_engine.plots.registry import FIGURES
from pages.widgets import layout, moment, saving
from pages.widgets.text import plain
from storage.dashboards import Pin
from storage.files import digest
from storage.project import Project


def show(
    project: Project, figure: str, title: str = "", into: DeltaGenerator | None = None, **parameters: Any
) -> Chart | None:
    pin = Pin(figure=figure, title=title or FIGURES[figure].title, parameters=json.loads(json.dumps(parameters)))
    with into or nullcontext():
        return show_pin(project, pin.titled(caption(pin)), pin.title)


def show_pin(project: Project, pin: Pin, heading: str, dashboard: str | None = None) -> Chart | None:
    """Whatever fails is said in the figure's place, and leaves the rest of the page, and removing the pin, alone."""
    key = f"figure-{digest([pin.model_dump() if dashboard else pin.figure, heading])}"
    bar, chart = st.container(horizontal=True, vertical_alignment="center"), None
    bar.markdown(
        f"**{plain((not dashboard and saving.typed_title(pin)) or heading.strip() or pin.figure)}**", width="stretch"
    )
    with layout.explained(), contained():
        chart = _drawn(draw_pin(project, pin), key)
    with bar.popover("Save", type="tertiary"):
        saving.menu(project, pin, chart, key, dashboard)
    moment.show(project, key)
    return chart


def _drawn(chart: Chart, key: str) -> Chart:
    state = st.session_state
    if chart.figure is None:
        st.dataframe(chart.data, hide_index=True)
    else:
        figure, chart_key = chart.figure, f"{key}-{state.get(f'{key}-clicks', 0)}"

        def clicked() -> None:
            for point in state[chart_key].selection.points[:1]:
                moment.choose(key, figure.data[point["curve_number"]], point["point_index"])
            state[f"{key}-clicks"] = state.get(f"{key}-clicks", 0) + 1  # A fresh chart has nothing selected.

        clickable: Any = {"on_select": clicked, "selection_mode": "points"} if any(t.meta for t in figure.data) else {}
        st.plotly_chart(figure, key=chart_key, **clickable)
    if chart.note:
        st.caption(plain(chart.note))
    return chart
