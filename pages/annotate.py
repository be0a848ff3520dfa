"""Outline animals with SAM 2, propagate the masks, and place keypoints."""

from typing import get_args

import streamlit as st

from octron_engine.annotate.editor import Editor
from octron_engine.annotate.suggest import stored_suggestions
from octron_engine.segment.pictures import side_by_side
from octron_engine.settings import SamSettings, SamSize
from octron_engine.video.stills import stills_of
from pages.widgets import jobs, layout, player, session, warm_up
from pages.widgets.annotation_layer import AnnotationLayer
from pages.widgets.text import plain
from storage.annotations import Annotations, Entry, project_skeletons


def go_to(frame: int) -> None:
    st.session_state[f"go-{video.id}"] = player.Go(frame)


def suggestions() -> None:
    found = stored_suggestions(project, video)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        hint = "Diverse frames at first; once there is a model, those it is least sure of."
        if st.button("Suggest frames", help=hint):
            jobs.start(project, "suggest", "Suggesting frames", video=video.name)
        for frame in found.frames:
            done = annotations.at(frame) or annotations.points(frame)
            st.button(f"{frame} ✓" if done else str(frame), on_click=go_to, args=(frame,), help=plain(found.reason))
    jobs.cards(project, ["suggest"], quiet=True)


def delete_range() -> None:
    with st.form("delete", border=False):
        first = st.number_input("From frame", 0, video.frame_count - 1, 0)
        last = st.number_input("To frame", 0, video.frame_count - 1, video.frame_count - 1)
        keys = st.multiselect("Objects", list(annotations.objects), format_func=str, placeholder="All")
        prompted = st.checkbox("Also the masks that a person prompted, and placed keypoints")
        if st.form_submit_button("Delete"):
            count = Editor(annotations).delete_range(first, last, keys, prompted)
            st.toast(f"Deleted {count} masks. Undo brings them back.")


def clash(entries: list[Entry], count: int) -> None:
    first, second = entries[:2]
    with st.container(border=True):
        question = f"{first.key} was annotated twice in frame {first.frame}. Which is right? ({count} to settle.)"
        st.warning(plain(question))
        left, right = ([mask] if (mask := annotations.mask(entry)) else [] for entry in (first, second))
        st.image(side_by_side(stills_of(project, video).image(first.frame), left, right), width=480)
        with st.container(horizontal=True):
            for side, entry in (("left", first), ("right", second)):
                st.button(f"Keep the {side} ({entry.source})", on_click=Editor(annotations).keep, args=(entry,))
            for side, position in (("left", 0), ("right", 1)) if count > 1 else ():
                chosen = [group[position] for group in annotations.clashes()]
                st.button(f"Keep the {side} in all {count}", on_click=Editor(annotations).keep, args=tuple(chosen))


header, project = layout.begin("Annotate")
videos = session.need_videos(project, with_files=True)
with header:
    video = session.choose_video(videos, hide_label=True)
    sizes = get_args(SamSize)
    size = st.selectbox("SAM 2 size", sizes, 0, "SAM 2 {}".format, "sam", label_visibility="collapsed", width=170)
    annotations = Annotations(project, video)
    with st.popover("Delete a range"):
        delete_range()
    st.page_link("pages/train.py", label="Next: train →")

warm_up.sam(SamSettings(size=size))
if clashes := annotations.clashes():
    clash(clashes[0], len(clashes))
elsewhere = tuple(skeleton for skeleton in project_skeletons(project) if skeleton not in annotations.skeletons)
layer = AnnotationLayer(project, video, elsewhere=elsewhere)
player.show(layer, "annotate", st.session_state.get(f"go-{video.id}"), around=262, sam=size)
suggestions()
