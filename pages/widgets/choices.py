"""What a user has chosen or typed, kept when they leave the page or reload it. Each tab has its own."""

import copy
import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

Value = TypeVar("Value")
KEPT_TABS = 200
ALL = "All "  # The space tells it from an animal or a video called All.

_tabs: OrderedDict[str, dict[str, Any]] = OrderedDict()
_lock = threading.Lock()


def resume() -> None:
    """Name this tab in the address. A tab that arrives with a name, by reload or as a duplicate, starts as that one."""
    state = st.session_state
    with _lock:
        if "tab" not in state:
            earlier = dict(_tabs.get(st.query_params.get("tab", ""), {}))
            state.tab, state.kept = secrets.token_urlsafe(9), copy.deepcopy(earlier)
        _tabs[state.tab] = state.kept
        _tabs.move_to_end(state.tab)
        if len(_tabs) > KEPT_TABS:
            _tabs.popitem(last=False)
    state.kept.update({key: state[key] for key in state.kept if key in state})
    if st.query_params.get("tab") != state.tab:
        st.query_params["tab"] = state.tab


def page() -> str:
    """A name for the page that is being drawn, for a value that other pages should not share."""
    return context.page_script_hash if (context := get_script_run_ctx()) else ""


def key_of(*name: object) -> str:
    """Where `st.session_state` has a kept value, which after a reload is put back there."""
    key, state = "/".join(map(str, name)), st.session_state
    memory, last_pages = state.setdefault("kept", {}), state.setdefault("kept_on", {})
    if key in state:
        memory[key] = state[key]
    # To Streamlit, a widget on another page is another widget, which must be given the value once.
    if key in memory and (key not in state or last_pages.get(key) != page()):
        state[key] = memory[key]
    last_pages[key] = page()
    return key


def kept(*name: object) -> dict[str, Any]:
    """Keywords that make any widget keep its value: `st.slider("Outlines", 2, 100, **kept("outlines"))`.

    Widgets of one name share a value, on any page. Put in the name whatever the value depends on, such as the video.
    """
    return {"key": key_of(*name), "persist_state": "session"}


def recall(*name: object) -> Any:
    """The value that is kept under a name, or None."""
    return st.session_state.get(key_of(*name))


def remember(value: object, *name: object) -> None:
    """Keep a value. If it is a widget's, do so in a callback or before the widget is drawn."""
    st.session_state[key_of(*name)] = st.session_state.kept[key_of(*name)] = value


def held(start: Value, *name: object) -> Value:
    """A kept value that is no widget's, such as a form's unsaved changes. At first it is `start`."""
    if recall(*name) is None:
        remember(start, *name)
    return recall(*name)


def one_or_all(
    label: str, options: Iterable[Any], *name: object, every: str = "All", show: Callable[[Any], str] = str, **more: Any
) -> Any:
    """One of the options, or None while `every` is chosen, as at first. One that has gone stays, to be refused."""
    listed, chosen = [ALL, *options], recall(*name)
    listed += [chosen] * (chosen is not None and chosen not in listed)
    chosen = st.selectbox(label, listed, 0, lambda own: every if own == ALL else show(own), **kept(*name), **more)
    return None if chosen == ALL else chosen


def several(label: str, options: Iterable[str], *name: object, start: list[str] | None = None) -> list[str] | None:
    """Some of the options, or None while "All" is chosen, at first as in `start`. Emptied, or all gone, it is []."""
    key, state = key_of(*name), st.session_state

    def all_or_some() -> None:
        state[key] = [ALL] if state[key][-1:] == [ALL] else [own for own in state[key] if own != ALL]

    style: dict[str, Any] = {"on_change": all_or_some, "placeholder": "None", "select_all": False}
    chosen = st.multiselect(label, [ALL, *options], [ALL] if start is None else start, **kept(*name), **style)
    return None if chosen == [ALL] else chosen
