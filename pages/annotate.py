"""Outline animals with SAM 2, propagate the masks, and place keypoints."""

from dataclasses import replace
from typing import get_args

import streamlit as st

from octron_engine.annotate.editor import Editor
from octron_engine.annotate.steps import describe
from octron_engine.annotate.suggest import stored_suggestions
from octron_engine.segment.pictures import side_by_side
from octron_engine.settings import SamSettings, SamSize
from octron_engine.video.stills import stills_of
from pages.widgets import jobs, layout, player, seat, session, warm_up
from pages.widgets.annotation_layer import AnnotationLayer, take_back
from pages.widgets.choices import ALL
from pages.widgets.text import plain
from storage.annotation_replay import Step
from storage.annotations import Annotations, Entry, project_skeletons

STEPS_LISTED = 10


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
        keys = {str(key): key for key in annotations.objects}
        chosen = st.multiselect(
            "Objects", [ALL, *keys], placeholder="Choose", select_all=False, key=f"range-{video.id}"
        )
        prompted = st.checkbox("Also the masks that a person prompted, and placed keypoints")
        if st.form_submit_button("Delete"):
            with layout.explained():
                wanted = None if ALL in chosen else [keys[name] for name in chosen]
                count = Editor(annotations).delete_range(first, last, wanted, prompted)
                st.toast(f"Deleted {count} masks. Undo brings them back." if count else "No mask was deleted.")


def changes() -> None:
    def toggle(step: Step) -> None:
        with layout.explained():
            take_back(annotations, step)

    steps, shown = list(reversed(annotations.steps.values())), st.session_state.setdefault("steps_shown", STEPS_LISTED)
    st.caption("Ctrl+Z undoes only this tab's changes. Here you can undo anyone's, and later ones stay.")
    for step in steps[:shown]:
        with st.container(horizontal=True, vertical_alignment="center"):
            what, who = plain(describe(annotations, step)), plain(seat.whose(step.author, annotations.author))
            what, when = what[0].upper() + what[1:], f"{step.created.astimezone():%d %b %H:%M}"
            st.markdown(f"{f'~~{what}~~' if step.undone else what}  \n:small[:gray[{when} · {who}]]", width="stretch")
            verb = "Restore" if step.undone else "Take back"
            st.button(verb, key=f"{verb}-{step.id}", on_click=toggle, args=(replace(step),))
    if len(steps) > shown:
        st.button("Earlier changes", on_click=st.session_state.update, kwargs={"steps_shown": 2 * shown})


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
    annotations = Annotations(project, video, author=seat.author(project))
    # The player edits without running the page, so these are drawn afresh whenever they open.
    with st.popover("Delete a range", key="deleting", on_change="rerun"):
        delete_range()
    with (past := st.popover("Changes", key="past", on_change="rerun")), st.container(width=420):
        if past.open:
            changes()
    st.page_link("pages/train.py", label="Next: train →")

warm_up.sam(SamSettings(size=size))
if clashes := annotations.clashes():
    clash(clashes[0], len(clashes))
elsewhere = tuple(skeleton for skeleton in project_skeletons(project) if skeleton not in annotations.skeletons)
layer = AnnotationLayer(project, video, elsewhere=elsewhere, author=annotations.author)
player.show(
    layer, "annotate", st.session_state.get(f"go-{video.id}"), around=262, sam=size, version=annotations.version
)
suggestions()
