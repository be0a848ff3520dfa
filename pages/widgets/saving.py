"""A figure's Save menu: its title, its data and picture, and pinning it."""

import re
from functools import partial

import streamlit as st

from octron_engine.formats.table import frame_csv
from octron_engine.plots.charts import Chart
from pages.widgets import downloads, layout
from pages.widgets.access import share_token
from pages.widgets.choices import kept, recall, remember
from pages.widgets.text import plain
from storage import dashboards
from storage.dashboards import Pin
from storage.files import digest
from storage.project import Project


def typed_title(pin: Pin) -> str:
    """The title that the user has given to just this figure, if any."""
    title = pin.titled(recall("title", digest(pin.model_dump())) or "").title
    return title if title != pin.title else ""


def menu(project: Project, pin: Pin, chart: Chart | None, key: str, dashboard: str | None) -> None:
    """`dashboard` is the one that is being shown, if any."""
    saved = dashboards.read_saved(project).dashboards
    if dashboard and pin in saved.get(dashboard, ()):
        if not share_token():
            _changing(project, pin, key, dashboard)
        _files(pin, chart, key)
        return
    pin = pin.titled(st.text_input("Title", pin.title, **kept("title", digest(pin.model_dump()))))
    _files(pin, chart, key)
    if chart and not share_token():
        _pinning(project, pin, key, list(saved) or ["Results"])


def _files(pin: Pin, chart: Chart | None, key: str) -> None:
    if chart is None:
        return
    name = " ".join(re.findall(r"\w[\w.-]*", pin.title))[:80] or pin.figure
    with st.container(horizontal=True):
        content = partial(frame_csv, chart.data)
        st.download_button("Download the data (CSV)", content, f"{name}.csv", key=f"{key}-data", on_click="ignore")
        for format in ("png", "svg") if chart.figure else ():
            downloads.picture_button(key, format, name)


def _changing(project: Project, pin: Pin, key: str, dashboard: str) -> None:
    def retitle() -> None:
        with layout.explained():
            dashboards.retitle(project, dashboard, pin, st.session_state[f"{key}-title"])

    def unpin() -> None:
        with layout.explained():
            dashboards.unpin(project, dashboard, pin)

    st.text_input("Title", pin.title, key=f"{key}-title", on_change=retitle)
    st.button("Remove from this dashboard", key=f"{key}-unpin", on_click=unpin)


def _pinning(project: Project, pin: Pin, key: str, names: list[str]) -> None:
    last, hint = recall("pinned to"), "Type a name to start a new one."
    start = names.index(last) if last in names else 0
    name = st.selectbox("Dashboard", names, start, accept_new_options=True, key=f"{key}-name-{last}", help=hint)
    if st.button("Pin to the dashboard", key=f"{key}-pin"):
        with layout.explained():
            dashboards.pin(project, name or "", pin)
            remember(name.strip(), "pinned to")
            st.toast(plain(f"Pinned to {name}."))
