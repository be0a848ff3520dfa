"""Proofread a video's tracks, worst moment first."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from octron_engine.track.review.moments import Moment
from octron_engine.track.review.proofread import Proofreader
from octron_engine.track.review.queue import quality, review_queue
from pages.widgets import layout, player, session
from pages.widgets.layers import TrackLayer
from pages.widgets.text import plain

PADDING_S = 0.8
ANSWERS = {
    "confirm": ("Yes", "Y"),
    "swap": ("No, swap them", "S"),
    "interpolate": ("Yes, and fill the gap", "I"),
    "split": ("No, split the track", "X"),
    "delete": ("No, delete these masks", "D"),
}


def identity(moment: Moment) -> str:
    return f"{video.id} {moment.kind} {moment.frame} {moment.x:.0f} {moment.y:.0f}"


def act(label: str, action: Callable[..., object], *arguments: object, key: str | None = None, **style: Any) -> None:
    """A button that makes one edit. Its arguments are those on screen when it was pressed."""

    def run() -> None:
        with layout.explained():
            action(*arguments)

    st.button(label, on_click=run, shortcut=key, width="stretch", **style)


def ask(moment: Moment, left: int) -> None:
    st.caption(f"{left} to review · frame {moment.frame} · doubt {moment.score:.0%}")
    st.markdown(f"**{plain(moment.question)}**")
    for action, make in edits.answers(moment).items():
        label, key = ANSWERS[action]
        if (moment.kind, action) == ("extra", "delete"):
            label = "No, it is no animal: delete it"
        act(label, make, key=key, type="primary" if action == "confirm" else "secondary")
    st.button("Skip", on_click=skipped.add, args=(identity(moment),), shortcut="N", width="stretch")


def by_hand(names: list[str], frame: int) -> None:
    actions = ["Swap", "Split", "Merge", "Rename", "Delete", "Interpolate"]
    action = st.selectbox("Edit", actions, label_visibility="collapsed")
    one = st.selectbox("Individual", names)
    others = [name for name in names if name != one]
    if action == "Swap":
        other = st.selectbox("With", others)
        act(f"Swap from frame {frame} on", edits.swap, one, other, frame, disabled=not other)
    elif action == "Split":
        act(f"Split at frame {frame}", edits.split, one, frame)
    elif action == "Merge":
        other = st.selectbox("Into", others)
        act("Merge", edits.merge, one, other, disabled=not other)
    elif action == "Rename":
        st.text_input("New name", key="new_name")
        act("Rename", lambda: edits.rename(one, st.session_state.new_name, frame))
    else:
        first, last = (st.number_input(text, 0, video.frame_count - 1, frame) for text in ("From frame", "To frame"))
        act(action, getattr(edits, action.lower()), one, first, last)


header, project = layout.begin("Review")
videos = session.need_tracks(project)
with header:
    video = session.choose_video(videos, hide_label=True)
    everything = st.toggle("Also likely-right moments")
edits, layer, summary = Proofreader(project, video), TrackLayer(project, video), quality(project, video)
skipped: set[str] = st.session_state.setdefault("skipped", set())
queue = [m for m in review_queue(project, video) if (everything or m.doubtful) and identity(m) not in skipped]

left, right = st.columns([3, 1], gap="medium")
with left:
    go, focus = None, queue[0].individuals if queue else []
    if queue:
        now, padding = queue[0], round(PADDING_S * video.fps)
        # A long meeting is shown around its closest approach.
        first, last = max(now.start_frame, now.frame - 3 * padding), min(now.stop_frame, now.frame + 3 * padding)
        place = now.x, now.y, 6 * now.body_length
        go = player.Go(max(first - padding, 0), min(last + padding, video.frame_count - 1), place, 0.5, identity(now))
    frame = player.show(layer, go=go, around=225, report=True, focus=focus)
    accuracy = summary.appearance_accuracy
    tested = "" if accuracy is None else f" · appearance test {accuracy:.0%} right"
    st.caption(
        f"{summary.individuals} individuals · coverage {summary.coverage:.1%} · "
        f"{summary.doubtful_crossings} doubtful crossings left{tested}"
    )
with right:
    with st.container(border=True, gap="xsmall"):
        if queue:
            ask(queue[0], len(queue))
        else:
            st.success("Nothing doubtful is left in this video." if not skipped else "Only skipped moments are left.")
            if skipped:
                st.button("Show the skipped ones", on_click=skipped.clear)
    history = edits.history()
    with st.container(gap="xsmall"):
        act("Undo", edits.undo, key="Z", disabled=not history)
        if history:
            st.caption(plain(f"Last: {history[-1].description}."))
        if st.button("Annotate this frame", shortcut="A", width="stretch"):
            playing = queue and st.session_state.get("player", {}).get("frame") is None
            st.session_state[f"go-{video.id}"] = player.Go(queue[0].frame if playing else frame)
            st.switch_page("pages/annotate.py")
    with st.expander("Edit by hand"):
        st.caption("Pause the video at the frame that you mean.")
        by_hand(list(layer.colours()), frame)
    if history:
        with st.expander(f"Edits ({len(history)})"):
            st.text("\n".join(edit.description for edit in reversed(history)))
