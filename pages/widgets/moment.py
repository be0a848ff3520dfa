"""The dialog that shows the moment of the video behind a point of a figure, with its animals circled."""

import streamlit as st
from plotly.basedatatypes import BaseTraceType

from octron_engine.plots.charts import moment_of
from pages.widgets import layout, player
from pages.widgets.layers import TrackLayer
from storage.project import Project
from storage.videos import find_video


def choose(figure: str, trace: BaseTraceType, point: int) -> None:
    if found := moment_of(trace, point):
        video, frame, animals = found
        st.session_state.moment_shown = figure, video, player.Go(frame), animals


def show(project: Project, figure: str) -> None:
    """It stays until it is closed, however often the page runs meanwhile, as it does when a job starts or ends."""
    if (chosen := st.session_state.get("moment_shown")) and chosen[0] == figure:
        _dialog(project, *chosen[1:])


def _close() -> None:
    st.session_state.pop("moment_shown", None)


@st.dialog("This moment", width="large", on_dismiss=_close)
def _dialog(project: Project, video: str, go: player.Go, animals: list[str]) -> None:
    with layout.explained():
        player.show(
            TrackLayer(project, find_video(project, video)), go=go, key="moment_player", focus=animals, ringed=True
        )
