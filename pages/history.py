"""What was added, replaced and removed, by whom and when, and taking any of it back."""

from typing import Any

import streamlit as st

from octron_engine.workflows.restore import Restored, list_steps, restore, taken_back
from pages.widgets import choices, layout
from pages.widgets.text import plain
from storage.errors import Unconfirmed, UserError
from storage.history import Step

PAGE, LINES = 20, 6  # Steps that are shown at a time, and lines of each before the rest are folded away.


def take_back(step: Step, replace: bool = False) -> None:
    try:
        st.session_state[f"restored {step.id}"] = restore(project, step.id, replace)
    except (UserError, OSError) as error:
        st.session_state[f"restored {step.id}"] = error


def tell(step: Step, outcome: Restored | Exception) -> None:
    if isinstance(outcome, Unconfirmed):
        st.warning(plain(outcome))
        row = st.container(horizontal=True)
        row.button("Replace the tracks", on_click=take_back, args=(step, True))
        row.button("Keep them", type="primary")
    else:
        (st.error if isinstance(outcome, Exception) else st.success)(plain(outcome))


def show(step: Step, undone: bool) -> None:
    card = st.container(border=True, key=f"step-{step.name}")
    with card.container(horizontal=True, vertical_alignment="center"):
        with st.container(gap="xsmall"):
            st.markdown(f"**{plain(step.title)}**")
            if lines := [line for line in step.lines if line != step.title]:
                st.markdown(plain("\n".join(lines[:LINES])))
            if len(lines) > LINES:
                st.expander(f"{len(lines) - LINES} more").markdown(plain("\n".join(lines[LINES:])))
            st.caption(plain(f"{step.time:%Y-%m-%d %H:%M:%S} · {step.author} · {step.name}"))
        if undone:
            st.badge("taken back", color="gray")
        label = "Restore" if step.only_removes else "Take back"
        st.button(label, key=f"restore-{step.id}", on_click=take_back, args=(step,))
    if outcome := st.session_state.pop(f"restored {step.id}", None):
        with card:
            tell(step, outcome)


header, project = layout.begin("History")
steps = list_steps(project)
names = sorted({change.video for step in steps for change in step.changes} - {""})
with header:
    bare: dict[str, Any] = {"label_visibility": "collapsed", "width": 260}
    video = choices.one_or_all("Video", names, "history video", every="All videos", **bare)
    sought = st.text_input("Search", placeholder="Search", **choices.kept("history search"), **bare)
st.caption(
    "Taking a step back restores what it replaced or removed, and leaves other changes as they are. "
    "It is a step too, so it can be taken back in turn."
)
found = [step for step in steps if step.concerns(video) and sought.strip().casefold() in str(step).casefold()]
if not found:
    st.info("No step matches." if steps else "Nothing has been added, replaced or removed yet.")
# Counted from the oldest, so that a step stays on the page when taking it back adds another.
hidden_key = f"history older {video} {sought}"
older, undone = st.session_state.setdefault(hidden_key, max(len(found) - PAGE, 0)), taken_back(steps)
for step in found[: max(len(found) - older, PAGE)]:
    show(step, step.id in undone)
if older:
    st.button("Show older steps", on_click=st.session_state.update, kwargs={hidden_key: max(older - 5 * PAGE, 0)})
