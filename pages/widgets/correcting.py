"""Correcting a mask without leaving Review."""

from dataclasses import dataclass

import streamlit as st

from octron_engine.settings import SamSettings
from octron_engine.track.correct import begin_correction, corrected_frames
from octron_engine.track.review.moments import Moment
from pages.widgets import jobs, player, seat, warm_up
from pages.widgets.annotation_layer import AnnotationLayer
from pages.widgets.text import plain
from storage.annotations import Annotations
from storage.labels import ObjectKey
from storage.project import Project
from storage.tracked import result_of
from storage.videos import Video


@dataclass(frozen=True)
class Correction:
    video: Video
    key: ObjectKey
    go: player.Go


def begin(project: Project, video: Video, moment: Moment) -> None:
    annotations = Annotations(project, video, author=seat.author(project))
    key = begin_correction(annotations, moment.individuals[0], moment.frame)
    frame, visited = moment.frame, result_of(project, video).frames
    if moment.kind == "missing":  # The first frame without its mask.
        frame = min(moment.start_frame + visited.step, visited[-1])
    go = player.Go(frame, place=(moment.x, moment.y, 4 * moment.body_length))
    st.session_state.correction = Correction(video, key, go)


def _carry(project: Project, video: Video) -> None:
    st.session_state.correction = None
    jobs.start(project, "correct", f"Carrying corrections through {video.name}", video=video.name)


def show(project: Project, video: Video) -> bool:
    """The editor while a mask is being corrected, and it says so; otherwise what has become of corrections."""
    correction = st.session_state.get("correction")
    if not correction or correction.video != video:
        if not jobs.cards(project, ["correct"], video=video.name) and (frames := corrected_frames(project, video)):
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(f"Corrections in {len(frames)} frame{'s' * (len(frames) > 1)} are not in the tracks yet.")
                if st.button("Carry them through", type="primary"):
                    _carry(project, video)
        return False
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(
            f"Drag a box around **{plain(correction.key.individual)}**, or paint it. SAM 2 then follows it through the "
            "stretch, and the video is linked again with your edits."
        )
        if st.button("Carry it through", type="primary"):
            _carry(project, video)
        st.button("Back", on_click=st.session_state.pop, args=("correction",))
    warm_up.sam(settings := SamSettings())
    layer = AnnotationLayer(project, video, author=seat.author(project))
    more = {"sam": settings.size, "version": Annotations(project, video).version, "chosen": correction.key._asdict()}
    player.show(layer, "annotate", correction.go, around=270, key="corrector", **more)
    return True
