"""Bringing in another tool's files."""

from contextlib import nullcontext
from pathlib import Path

import streamlit as st

from octron_engine.exchange.import_request import Purpose
from pages.widgets import browse, jobs, layout
from pages.widgets.text import plain
from storage.project import Project
from storage.videos import list_videos

PURPOSES: dict[Purpose, str] = {"results": "Results to analyse", "annotations": "Labels to train on"}
SPLITS = {None: "If most are in pieces", True: "Always", False: "Never"}


def form(project: Project) -> None:
    st.caption("OCTRON, DeepLabCut, Lightning Pose, Anipose, SLEAP, BORIS, COCO or YOLO. Tracks need no video.")
    left, right = st.columns(2)
    upload = left.file_uploader("File to import")
    typed = right.text_input("Or its path on this computer", disabled=bool(upload)).strip().strip('"')
    with st.container(horizontal=True, vertical_alignment="bottom"):
        names = [video.name for video in list_videos(project)]
        video = st.selectbox("Its video", names, None, accept_new_options=True, placeholder="As the file says")
        fps = st.number_input("Frames/s, without a video", 0.001, value=None, format="%.3f")
        purpose = st.selectbox("Import as", PURPOSES, format_func=PURPOSES.__getitem__)
        cut = st.number_input("Least likelihood", 0.0, 1.0, 0.0, 0.05, help="Less sure keypoints are left out.")
        observation = st.text_input("BORIS observation", placeholder="If a video has several").strip()
        hint = "One layer may hold several animals."
        split = st.selectbox("Split OCTRON masks", SPLITS, format_func=SPLITS.__getitem__, help=hint)
        go = st.button("Import", type="primary", disabled=not (upload or typed))
    if go:
        from octron_engine.exchange.imports import import_path

        with layout.explained(), browse.on_disk(upload) if upload else nullcontext(Path(typed)) as path:
            with jobs.inline() as progress:
                result = import_path(project, path, video, fps, purpose, observation, cut, split, progress)
            st.session_state.imported = str(result)
            st.rerun()
    if message := st.session_state.pop("imported", None):
        st.success(plain(message))
