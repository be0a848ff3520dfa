"""Speed, distance, immobility, neighbours and zones."""

import streamlit as st

from octron_engine.analysis.selection import Selection
from octron_engine.plots.movement import SERIES
from pages.widgets import analysis, figures, layout
from storage.setups import read_setup

project, video, _ = analysis.open_page("Movement", "movement")
rows, setup = analysis.choose_rows(project, video), read_setup(project, video)
who = {"video": video.name, "individuals": rows["individuals"]}
series = layout.switch("Show", [name for name in SERIES if SERIES[name][0] == "kinematics"], "Speed")
figures.show(project, "time_series", series, series=[series], **who | rows)
figures.show(project, "measures", **who)
left, right = st.columns(2, gap="large")
with left:
    names = Selection(project, video).query(
        "select distinct concat_ws(': ', measure, detail) as name from time_bins order by 1", "time_bins"
    )
    figures.show(project, "time_bins", measure=st.selectbox("Measure", names.name), **who)
with right:
    if setup.stimuli:
        with st.container(horizontal=True):
            stimulus = st.selectbox("Stimulus", list(dict.fromkeys(each.name for each in setup.stimuli)))
            before = st.number_input("Before (s)", 0.0, value=2.0)
            after = st.number_input("After (s)", 0.1, value=5.0)
        figures.show(project, "around_stimuli", stimulus=stimulus, series=series, before_s=before, after_s=after, **who)
    else:
        st.page_link("pages/setup.py", label="Add stimulus times, zones or a scale under Set-up →")
