"""Removing videos, 3D trials, models, annotators or names, with a button that undoes it."""

from collections.abc import Sequence
from typing import Literal

import streamlit as st

from octron_engine.workflows.remove import remove
from octron_engine.workflows.restore import restore
from pages.widgets.text import plain
from storage.errors import UserError
from storage.project import Project

Kind = Literal["videos", "models", "annotators", "names"]
WHAT_GOES: dict[Kind, str] = {
    "videos": "Set-up, annotations and results go with it. A linked file is never touched.",
    "models": "The tracks that it made stay.",
    "annotators": "Their paintings go with them.",
    "names": "Its metadata goes with it, and the animal gets a number in each video.",
}


def _remove(project: Project, kind: Kind) -> None:
    state = st.session_state
    try:
        step = remove(project, **{kind: state[f"remove {kind}"]}).step
    except (UserError, OSError) as error:
        state[f"removed {kind}"] = str(error), None
    else:
        state[f"removed {kind}"], state[f"remove {kind}"] = (f"{step.title}.", step.id), []


def _undo(project: Project, kind: Kind, step: str) -> None:
    try:
        restore(project, step)
    except (UserError, OSError) as error:
        st.session_state[f"removed {kind}"] = str(error), None


def form(project: Project, kind: Kind, options: Sequence[str], noun: str = "") -> None:
    """Draw it even when there are no options, since the last may just have been removed."""
    place, (message, step) = st.container(), st.session_state.pop(f"removed {kind}", ("", None))
    if step:
        row = place.container(horizontal=True, vertical_alignment="center")
        row.success(plain(f"{message} The History page can restore it at any time."))
        row.button("Undo", key=f"undo removing {kind}", on_click=_undo, args=(project, kind, step))
    elif message:
        place.error(plain(message))
    if options:
        with st.expander(f"Remove {noun or kind}"):
            chosen = st.multiselect(f"The {noun or kind} to remove", options, key=f"remove {kind}", select_all=False)
            st.caption(f"{WHAT_GOES[kind]} The History page can restore it all.")
            st.button("Remove", key=f"removing {kind}", on_click=_remove, args=(project, kind), disabled=not chosen)
