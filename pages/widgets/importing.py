"""Bringing in another tool's files."""

from pathlib import Path
from typing import Any

import streamlit as st

from octron_engine.exchange.import_request import Purpose
from pages.widgets import jobs
from storage.project import Project
from storage.videos import list_videos

PURPOSES: dict[Purpose, str] = {"results": "Results to analyse", "annotations": "Labels to train on"}
SPLITS = {None: "If most are in pieces", True: "Always", False: "Never"}
OF_ONE_FILE = {"import_video": None, "import_observation": ""}


def _chosen_anew(key: str) -> None:
    st.session_state.setdefault("import_said_of", {}).pop(key, None)


def _forget_other_files(file: str) -> None:
    """What was said of one file must not send the next to the same video."""
    for key, other in list(st.session_state.get("import_said_of", {}).items()):
        if other != file:
            st.session_state[key] = OF_ONE_FILE[key]
            _chosen_anew(key)


def form(project: Project) -> None:
    st.caption("OCTRON, DeepLabCut, Lightning Pose, Anipose, SLEAP, BORIS, COCO or YOLO. Tracks need no video.")
    left, right = st.columns(2)
    upload = left.file_uploader("File to import")
    typed = right.text_input("Or its path on this computer", disabled=bool(upload)).strip().strip('"')
    _forget_other_files(file := upload.file_id if upload else typed)
    own: dict[str, Any] = {key: {"key": key, "on_change": _chosen_anew, "args": (key,)} for key in OF_ONE_FILE}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        names, empty = [video.name for video in list_videos(project)], "As the file says"
        video = st.selectbox(
            "Its video", names, None, accept_new_options=True, placeholder=empty, **own["import_video"]
        )
        fps = st.number_input("Frames/s, without a video", 0.001, value=None, format="%.3f")
        purpose = st.selectbox("Import as", PURPOSES, format_func=PURPOSES.__getitem__)
        cut = st.number_input("Least likelihood", 0.0, 1.0, 0.0, 0.05, help="Less sure keypoints are left out.")
        empty = "If a video has several"
        observation = st.text_input("BORIS observation", placeholder=empty, **own["import_observation"]).strip()
        hint = "One layer may hold several animals."
        split = st.selectbox("Split OCTRON masks", SPLITS, format_func=SPLITS.__getitem__, help=hint)
        go = st.button("Import", type="primary", disabled=not (upload or typed))
    if go:
        st.session_state.import_said_of = dict.fromkeys(OF_ONE_FILE, file)
        path = upload or Path(typed).expanduser().absolute()
        how = {"purpose": purpose, "observation": observation, "min_confidence": cut, "split": split}
        jobs.start(project, "import", f"Importing {path.name}", path=path, video=video, fps=fps, cautious=True, **how)
