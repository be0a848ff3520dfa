"""Saying why a 3D recording is missing from a page."""

import streamlit as st

from pages.widgets.text import plain
from storage import cameras
from storage.project import Project


def notice(project: Project) -> None:
    if names := [video.name for video in cameras.groups(project) if cameras.is_withheld(project, video)]:
        st.warning(plain(f"Not shown, as their views have changed: {', '.join(names)}. Make them again under Cameras."))
