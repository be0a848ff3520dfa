"""The open project and the chosen video. Both live in the address, so a reload or a second tab keeps them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import streamlit as st
from platformdirs import user_config_path

from pages.widgets import jobs
from pages.widgets.access import share_token
from pages.widgets.text import next_step, stop_with
from storage.files import Record
from storage.folders import Unwritable
from storage.project import MANIFEST, Project
from storage.tracked import tracked_videos
from storage.videos import Video, list_videos


class Recent(Record):
    folders: tuple[str, ...] = ()


def _recent_file() -> Path:
    return user_config_path("octron-lab") / "recent.json"


def recent_projects() -> list[str]:
    folders = Recent.read(_recent_file()).folders if _recent_file().is_file() else ()
    return [folder for folder in folders if Path(folder, MANIFEST).is_file()]


def open_project(project: Project | None) -> None:
    st.session_state.clear()
    st.query_params.clear()
    st.session_state.project = str(project.root) if project else ""
    if project:
        with suppress(Unwritable):
            Recent(folders=tuple(dict.fromkeys([str(project.root), *recent_projects()]))[:8]).write(_recent_file())


def current_project() -> Project | None:
    if share_token():
        return Project.open(os.environ["OCTRON_LAB_PROJECT"])
    if "project" not in st.session_state:
        st.session_state.project = st.query_params.get("project", os.environ.get("OCTRON_LAB_PROJECT", ""))
    folder = st.session_state.project
    return Project.open(folder) if folder and Path(folder, MANIFEST).is_file() else None


def need_project() -> Project:
    project = current_project()
    if project is None:
        stop_with("No project is open.", "project", "Create or open a project")
    return project


def need_videos(project: Project, with_files: bool = False) -> list[Video]:
    videos = [video for video in list_videos(project) if video.location or not with_files]
    if not videos:
        stop_with("This project has no video files yet.", "project", "Add videos")
    return videos


def need_tracks(project: Project) -> list[Video]:
    videos = tracked_videos(project)
    if not videos:
        if share_token() or not jobs.cards(project, ["demo", "track"]):
            next_step("No video has been tracked yet.", "track", "Track a video")
        st.stop()
    return videos


def choose_video(videos: Sequence[Video], hide_label: bool = False, label: str = "Video") -> Video:
    """A menu whose choice carries over to the other pages."""
    by_id = {video.id: video for video in videos}
    wanted = st.session_state.get("video") or st.query_params.get("video")
    st.session_state.video_menu = wanted if wanted in by_id else videos[0].id
    chosen = st.selectbox(
        label,
        list(by_id),
        format_func=lambda key: by_id[key].name,
        key="video_menu",
        on_change=lambda: st.session_state.update(video=st.session_state.video_menu),
        label_visibility="collapsed" if hide_label else "visible",
    )
    st.session_state.video = chosen
    if st.query_params.get("video") != chosen:
        st.query_params["video"] = chosen
    return by_id[chosen]
