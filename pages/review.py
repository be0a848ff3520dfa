"""Proofread a video's tracks, worst moment first."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from octron_engine.track.review.moments import Moment
from octron_engine.track.review.proofread import Proofreader
from octron_engine.track.review.queue import quality, review_queue
from pages.widgets import correcting, layout, player, seat, session
from pages.widgets.layers import UNTRACKED, TrackLayer
from pages.widgets.text import plain
from storage.edits import Edit
from storage.errors import UserError

PADDING_S = 0.8
EDITS_LISTED = 10
ANSWERS = {
    "confirm": ("Yes", "Y"),
    "swap": ("No, swap them", "S"),
    "interpolate": ("Yes, and fill the gap", "I"),
    "split": ("No, split the track", "X"),
    "delete": ("No, delete these masks", "D"),
}


def identity(moment: Moment) -> str:
    return f"{video.id} {moment.kind} {moment.frame} {moment.x:.0f} {moment.y:.0f}"


def act(label: str, action: Callable[..., object], *arguments: object, width: Any = "stretch", **style: Any) -> None:
    """A button that makes one edit. Its arguments are those on screen when it was pressed."""

    def run() -> None:
        with layout.explained():
            action(*arguments)

    st.button(label, on_click=run, width=width, **style)


def ask(moment: Moment, left: int) -> None:
    st.caption(f"{left} to review · frame {moment.frame} · doubt {moment.score:.0%}")
    st.markdown(f"**{plain(moment.question)}**")
    for action, make in edits.answers(moment).items():
        label, key = ANSWERS[action]
        if (moment.kind, action) == ("extra", "delete"):
            label = "No, it is no animal: delete it"
        # Its key keeps an answer from reaching the question that has just taken this one's place.
        style = {"key": f"{action} {identity(moment)}", "type": "primary" if action == "confirm" else "secondary"}
        act(label, make, shortcut=key, **style)
    if moment.kind in ("mask", "size", "missing") and video.location and summary.masks_by:
        label = "It is there: outline it" if moment.kind == "missing" else "No, correct the mask"
        act(label, correcting.begin, project, video, moment, shortcut="O", key=f"correct {identity(moment)}")
    st.button("Skip", on_click=skipped.add, args=(identity(moment),), shortcut="N", width="stretch")


def field(label: str) -> str:
    return f"{label} {video.id}"


def choose(label: str, names: list[str], besides: str | None = None) -> str | None:
    """At first the first name. If the chosen one has gone, nobody takes its place."""
    options, key = [name for name in names if name != besides], field(label)
    if key not in state or (besides and state[key] == besides):
        state[key] = next(iter(options), None)
    return st.selectbox(label, options, None, key=key)


def frame_field(label: str, paused: int) -> None:
    """It follows the player until something is typed in it."""
    key = field(label)
    if key not in state:
        typed.discard(key)
    if key not in state or (key not in typed and state.get(f"{key} followed") != paused):
        state[key] = state[f"{key} followed"] = paused
    st.number_input(label, 0, video.frame_count - 1, key=key, on_change=typed.add, args=(key,))


def by_hand(names: list[str], frame: int) -> None:
    """Fields are read when the button is pressed, since leaving a field and pressing may arrive together."""

    def make(*fields: str, at: tuple[int, ...] = ()) -> None:
        values = [state[field(label)] for label in ("Individual", *fields)]
        if None in values:
            raise UserError("Choose the individuals first.")
        getattr(edits, action.lower())(*values, *at)
        typed.clear()

    actions = ["Swap", "Split", "Merge", "Rename", "Delete", "Interpolate"]
    action = st.selectbox("Edit", actions, label_visibility="collapsed")
    one = choose("Individual", names)
    if action == "Swap":
        other = choose("With", names, one)
        act(f"Swap from frame {frame} on", partial(make, "With", at=(frame,)), disabled=not (one and other))
    elif action == "Split":
        act(f"Split at frame {frame}", partial(make, at=(frame,)), disabled=not one)
    elif action == "Merge":
        other = choose("Into", names, one)
        act("Merge", make, "Into", disabled=not (one and other))
    elif action == "Rename":
        st.text_input("New name", key=field("New name"))
        act("Rename", partial(make, "New name", at=(frame,)), disabled=not one)
    else:
        for label in ("From frame", "To frame"):
            frame_field(label, frame)
        act(action, make, "From frame", "To frame", disabled=not one)


def list_edits(history: list[Edit]) -> None:
    shown = state.setdefault("edits_shown", EDITS_LISTED)
    for edit in history[::-1][:shown]:
        who = plain(seat.whose(edit.author, edits.author))
        st.markdown(f"{plain(edit)}  \n:small[:gray[{edit.created.astimezone():%d %b %H:%M} · {who}]]")
        act("Take back", edits.undo, edit.id, key=edit.id, width="content")
    if len(history) > shown:
        st.button("Earlier edits", on_click=state.update, kwargs={"edits_shown": 2 * shown})


header, project = layout.begin("Review")
videos = session.need_tracks(project)
with header:
    video = session.choose_video(videos, hide_label=True)
    everything = st.toggle("Also likely-right moments")
state, edits = st.session_state, Proofreader(project, video, seat.author(project)).as_now_seen()
version, summary = TrackLayer(project, video).version, quality(project, video)
skipped: set[str] = state.setdefault("skipped", set())
typed: set[str] = state.setdefault("typed_frames", set())
queue = [m for m in review_queue(project, video) if (everything or m.doubtful) and identity(m) not in skipped]

if correcting.show(project, video):
    st.stop()
if summary.masks_warning:
    st.warning(plain(summary.masks_warning))
left, right = st.columns([3, 1], gap="medium")
with left:
    go, focus = None, (queue[0].individuals or [UNTRACKED]) if queue else []
    if queue:
        now, padding = queue[0], round(PADDING_S * video.fps)
        # A long meeting is shown around its closest approach.
        first, last = max(now.start_frame, now.frame - 3 * padding), min(now.stop_frame, now.frame + 3 * padding)
        place = now.x, now.y, 6 * now.body_length
        go = player.Go(max(first - padding, 0), min(last + padding, video.frame_count - 1), place, 0.5, identity(now))
    layer = TrackLayer(project, video, untracked=bool(queue) and not queue[0].individuals)
    frame = player.show(
        layer,
        go=go,
        around=225 + 70 * bool(summary.masks_warning),
        report=True,
        focus=focus,
        version=version,
        follow=True,
    )
    accuracy = summary.appearance_accuracy
    tested = "" if accuracy is None else f" · appearance test {accuracy:.0%} right"
    tested += "" if summary.mask_iou is None else f" · estimated mask IoU {summary.mask_iou:.2f}"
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
        own = [edit for edit in history if edit.author == edits.author]
        act("Undo", edits.undo, shortcut="Z", disabled=not own)
        if own:
            st.caption(plain(f"Last: {own[-1]}."))
        if st.button("Annotate this frame", shortcut="A", width="stretch"):
            playing = queue and state.get("player", {}).get("frame") is None
            state[f"go-{video.id}"] = player.Go(queue[0].frame if playing else frame)
            st.switch_page("pages/annotate.py")
    with st.expander("Edit by hand", key="by_hand"):
        st.caption("Pause the video at the frame that you mean.")
        by_hand(list(layer.colours()), frame)
    if history:
        with st.expander(f"Edits ({len(history)})", key="edits"), st.container(gap="xsmall"):
            list_edits(history)
