"""Check keypoints' likelihoods, and fill their gaps."""

import streamlit as st

from octron_engine.tables.likelihoods import ALL, has_keypoints, likelihoods
from pages.widgets import figures, layout, player, session
from pages.widgets.layers import TrackLayer
from pages.widgets.text import stop_with
from storage.setups import Gaps, read_setup, update_setups
from storage.tracked import tracked_videos

METHODS = {None: "Leave them", "time": "By time", "knn": "From similar frames (KNN)"}

header, project = layout.begin("Keypoints")
if not (videos := [video for video in tracked_videos(project) if has_keypoints(project, video)]):
    stop_with("No video has keypoints yet. Import some, or track with a pose model.", "project", "Import keypoints")
with header:
    video = session.choose_video(videos, hide_label=True)

left, right = st.columns(2, gap="large")
with left:
    player.show(TrackLayer(project, video), around=200)
with right:
    figures.show(project, "keypoint_likelihood", video=video.name)
    stored = read_setup(project, video).gaps
    last = stored or Gaps(method="time")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        at = list(METHODS).index(stored.method if stored else None)
        method = st.selectbox("Gaps", METHODS, at, METHODS.__getitem__)
        gaps: dict[str, object] = {"method": method} if method else {}
        if gaps and method == "time":
            gaps |= {"longest_s": st.number_input("Longest gap (s)", 0.01, value=last.longest_s)}
        elif gaps:
            gaps |= {"neighbours": st.number_input("Neighbours", 1, 100, last.neighbours)}
        if st.button("Apply to all videos" if len(videos) > 1 else "Apply", help="Filled points are flagged in SQL."):
            update_setups(project, {each: {"gaps": gaps or None} for each in videos})
            st.rerun()
    with st.spinner("Filling gaps"):
        rows = likelihoods(project, videos)
    st.dataframe(rows[rows.keypoint == ALL].drop(columns=["label", "keypoint"]), hide_index=True)
