"""Whose edits a tab makes. Undo reaches only one's own.

Each open tab holds a numbered seat. A reload keeps its seat, and a new tab takes the lowest that is free, so whoever
closes the dashboard and comes back can still undo.
"""

import socket
from contextlib import suppress
from itertools import count

import streamlit as st
from filelock import BaseFileLock, FileLock, Timeout
from platformdirs import user_cache_path

from pages.widgets.choices import recall, remember
from storage import history
from storage.files import digest
from storage.project import Project

RELOAD_S = 1.5  # How long a reloaded tab waits for its former self to be seen to have gone.


@st.cache_resource(scope="session", on_release=lambda seat: seat[1].release(), show_spinner=False)
def _take(root: str, _wanted: str) -> tuple[str, BaseFileLock]:
    """The seat is given up when the tab disconnects or the dashboard stops."""
    folder = user_cache_path("octron-lab", ensure_exists=True)
    number, wait = (_wanted, RELOAD_S) if _wanted.isdecimal() and len(_wanted) < 9 else ("1", 0)
    others = count(1)
    while True:
        lock = FileLock(folder / f"seat-{digest(root)}-{number}.lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(wait)
            return number, lock
        number, wait = str(next(others)), 0


def _held() -> str:
    return recall("seat") or st.query_params.get("seat", "")


def keep(project: Project) -> None:
    """On every page, so that a tab which is reloaded where it edits nothing does not lose its seat to the next."""
    if _held():
        author(project)


def author(project: Project) -> str:
    """This tab, as the logs name it."""
    number, _ = _take(str(project.root), _held())
    remember(number, "seat")
    if st.query_params.get("seat") != number:
        st.query_params["seat"] = number
    return named(number)


def named(number: str) -> str:
    return f"{history.author()} on {socket.gethostname()}, tab {number}"


def whose(made_by: str | None, own: str) -> str:
    """The author of an edit, for its reader."""
    return "this tab" if made_by == own else made_by or "an import, a command or an earlier release"
