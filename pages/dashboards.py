"""Pinned figures, and ways to share them."""

import streamlit as st

from octron_engine.exchange.report import report_html
from octron_engine.exchange.streams import bundled
from octron_engine.plots.dashboards import dashboard_names, pins_of
from pages.widgets import downloads, figures, layout, session
from pages.widgets.access import share_token
from pages.widgets.choices import kept
from storage.dashboards import read_saved

header, project = layout.begin("Dashboards")
if not (own := read_saved(project).dashboards):
    session.need_tracks(project)
with header:
    name = st.selectbox("Dashboard", dashboard_names(project), label_visibility="collapsed", **kept("dashboard"))
    st.download_button(
        "Report (HTML)", lambda: report_html(project, name)[0], "report.html", on_click="ignore", type="primary"
    )
    if not share_token():
        hint = "All results without the videos. It opens on the Project page."
        downloads.button("Results bundle", downloads.Offer("results.zip", bundled, (project,)), hint)
if not (share_token() or own):
    st.caption("To make a dashboard of your own, press Save above any figure or query, and pin it.")
free = None
for pin in pins_of(project, name):
    table = pin.figure == "measures" or (pin.figure == "query" and pin.parameters.get("kind", "table") == "table")
    place, free = (st.container(), None) if table else (free, None) if free else st.columns(2, gap="large")
    with place:
        figures.show_pin(project, pin, pin.title, name)
