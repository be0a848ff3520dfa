"""Several views of one trial, made into 3D."""

import pandas as pd
import streamlit as st

from pages.widgets import figures, jobs, layout, removing, session
from pages.widgets.access import share_token
from pages.widgets.camera_form import form
from pages.widgets.text import plain, stop_with
from storage import cameras
from storage.bounds import is_3d
from storage.videos import Video


def result(recording: Video, report: cameras.Reconstruction) -> None:
    st.write(plain(report.headline))
    for warning in report.warnings:
        st.warning(plain(warning))
    for note in report.notes:
        st.caption(plain(note))
    left, right = st.columns([3, 2], gap="large")
    figures.show(project, "trajectories_3d", video=recording.name, into=left)
    with right:
        title = "Reprojection error" if groups[recording].calibration else "Disagreement about x"
        if chart := figures.show(project, "reprojection", title, video=recording.name):
            st.dataframe(chart.data.filter(["video", "used", "median_px"]).round(1), hide_index=True)
    st.markdown("**Who is who**")
    st.dataframe(pd.DataFrame([match.model_dump() for match in report.matches]), hide_index=True)


header, project = layout.begin("Cameras")
busy = jobs.cards(project, ["reconstruct"], quiet=True)
videos = {video.name: video for video in session.need_tracks(project) if not is_3d(project, video)}
groups = cameras.groups(project)
trials = {recording.name: recording for recording in groups}
if not trials and (len(videos) < 2 or share_token()):
    stop_with("3D needs two or more tracked views of one trial.", "project", "Add or import the views")
if not busy and (begun := st.session_state.pop("trial_begun", None)) in trials and not st.session_state.get("trial"):
    st.session_state.trial = begun
options = [*trials] if share_token() else [*trials, ""]
trial = header.selectbox("Trial", options, 0, lambda name: name or "New trial", "trial", label_visibility="collapsed")
recording = trials.get(trial)
stale = recording and cameras.is_withheld(project, recording)
report = cameras.last_report(project, recording) if recording and not stale else None
notice = st.container()  # Always there: the form below would start afresh if it moved.
if stale:
    notice.warning("The views have changed since this trial's 3D was made, so it is not shown anywhere. Make it again.")
if not share_token():
    with st.expander("Views", expanded=not report):
        form(project, videos, groups[recording] if recording else None)
if recording and report:
    result(recording, report)
if not share_token():
    removing.form(project, "videos", list(trials), "3D trials")
