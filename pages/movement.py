"""Speed, distance, immobility, neighbours and zones."""

from typing import Any

import streamlit as st

from octron_engine.analysis.selection import Selection
from octron_engine.plots.movement import SERIES
from pages.widgets import analysis, figures, layout
from pages.widgets.choices import kept
from storage.setups import read_setup

project, video, _ = analysis.open_page("Movement", "movement")
rows, setup = analysis.choose_rows(project, video), read_setup(project, video)
who = {"video": video.name, "individuals": rows["individuals"]}
kinematics = [name for name in SERIES if SERIES[name][0] == "kinematics"]
series = layout.switch("Show", kinematics, "movement series", "Speed")
figures.show(project, "time_series", series, series=[series], **who | rows)
figures.show(project, "measures", **who)
left, right = st.columns(2, gap="large")
with left:
    names = Selection(project, video).query(
        "select distinct concat_ws(': ', measure, detail) as name from time_bins order by 1", "time_bins"
    )
    measure = st.selectbox("Measure", names.name, **kept("binned measure"))
    figures.show(project, "time_bins", f"In time bins ({measure})", measure=measure, **who)
with right:
    if setup.stimuli:
        with st.container(horizontal=True):
            stimuli = list(dict.fromkeys(each.name for each in setup.stimuli))
            stimulus = st.selectbox("Stimulus", stimuli, **kept("stimulus"))
            before = st.number_input("Before (s)", 0.0, value=2.0, **kept("before stimulus"))
            after = st.number_input("After (s)", 0.1, value=5.0, **kept("after stimulus"))
        around: dict[str, Any] = {"stimulus": stimulus, "series": series, "before_s": before, "after_s": after}
        figures.show(project, "around_stimuli", f"{series} around {stimulus}", **around, **who)
    else:
        st.page_link("pages/setup.py", label="Add stimulus times, zones or a scale under Set-up →")
