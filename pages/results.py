"""Trajectories and occupancy of one tracked video."""

import streamlit as st

from octron_engine.analysis import space
from octron_engine.plots.space import occupancy_map, trajectories
from octron_engine.video.container import Image
from octron_engine.video.stills import stills_of
from pages.widgets import player, session
from pages.widgets.layers import TrackLayer
from pages.widgets.text import chart
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video


def first_frame(project: Project, video: Video) -> Image | None:
    try:
        return stills_of(project, video).image(0)
    except UserError:  # Tracks can be drawn without the video.
        return None


st.title("Results")
project = session.need_project()
videos = session.need_tracks(project)

left, middle, right = st.columns([2, 3, 2])
with left:
    video = session.choose_video(videos)
names = space.individuals(project, video)
if not names:
    st.info("No animal was found in this video. Annotate a few of its frames and train again.")
    st.stop()
shown = middle.multiselect("Individuals", names, placeholder=f"All {len(names)}") or names
start, stop = right.slider("Time (s)", 0.0, video.duration_s, (0.0, video.duration_s), video.duration_s / 500)
selection = space.Selection(project, video, shown, start, stop)
layer = TrackLayer(project, video)
backdrop = first_frame(project, video)

if st.segmented_control("View", ["Figures", "Video"], default="Figures", label_visibility="collapsed") == "Video":
    player.show(layer, around=330)
    st.stop()
left, right = st.columns(2)
with left:
    st.subheader("Trajectories", anchor=False)
    chart(trajectories(video, space.paths(selection), layer.colours(), backdrop))
with right:
    st.subheader(
        "Occupancy", anchor=False, help="Seconds in each bin, smoothed. Bins that no animal visited are blank."
    )
    chart(occupancy_map(video, space.occupancy(selection), backdrop))
st.dataframe(
    space.summary(selection),
    column_config={
        "individual": "Individual",
        "frames": "Frames seen",
        "first_s": st.column_config.NumberColumn("First seen (s)", format="%.2f"),
        "last_s": st.column_config.NumberColumn("Last seen (s)", format="%.2f"),
        "coverage": st.column_config.ProgressColumn("Coverage", format="percent", min_value=0, max_value=1),
    },
)
