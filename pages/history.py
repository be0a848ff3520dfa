"""What was added, replaced and removed, by whom and when, and taking any of it back."""

import streamlit as st

from octron_engine.workflows.restore import list_steps, restore, taken_back
from pages.widgets import choices, layout
from pages.widgets.text import plain
from storage.errors import UserError
from storage.history import Step

PAGE, LINES = 20, 6  # Steps that are shown at a time, and lines of each before the rest are folded away.


def take_back(step: Step) -> None:
    try:
        st.session_state.restored = st.success, str(restore(project, step.id))
    except (UserError, OSError) as error:
        st.session_state.restored = st.error, str(error)


def show(step: Step, undone: bool) -> None:
    with st.container(border=True, horizontal=True, vertical_alignment="center", key=f"step-{step.name}"):
        with st.container(gap="xsmall"):
            st.markdown(f"**{plain(step.title)}**")
            if lines := [line for line in step.lines if line != step.title]:
                st.markdown(plain("\n".join(lines[:LINES])))
            if len(lines) > LINES:
                st.expander(f"{len(lines) - LINES} more").markdown(plain("\n".join(lines[LINES:])))
            st.caption(plain(f"{step.time:%Y-%m-%d %H:%M:%S} · {step.author} · {step.name}" + " · taken back" * undone))
        st.button("Take back", key=f"restore-{step.id}", on_click=take_back, args=(step,), disabled=undone)


header, project = layout.begin("History")
steps = list_steps(project)
names = sorted({change.video for step in steps for change in step.changes} - {""})
with header:
    hidden = {"label_visibility": "collapsed", "width": 260}
    video = choices.optional("Video", names, "history video", placeholder="All videos", **hidden)
    sought = st.text_input("Search", placeholder="Search", **choices.kept("history search"), **hidden)
st.caption(
    "Taking a step back restores what it replaced or removed, and leaves other changes as they are. "
    "It is a step too, so it can be taken back in turn."
)
with st.container():
    if said := st.session_state.pop("restored", None):
        said[0](plain(said[1]))
found = [step for step in steps if step.concerns(video) and sought.strip().casefold() in str(step).casefold()]
if not found:
    st.info("No step matches." if steps else "Nothing has been added, replaced or removed yet.")
count, undone = st.session_state.get("history_count", PAGE), taken_back(steps)
for step in found[:count]:
    show(step, step.id in undone)
if len(found) > count:
    st.button("Show older steps", on_click=st.session_state.update, kwargs={"history_count": count + 5 * PAGE})
