"""Showing people's own words, such as names and paths, as they typed them."""

import re
from typing import NoReturn

import streamlit as st

from pages.widgets.access import share_token


def plain(text: object) -> str:
    """Text escaped for the places where Streamlit reads Markdown."""
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", str(text))
    # Links, emoji and icons are recognised after escapes are removed; an invisible joiner breaks them up.
    return re.sub(r"(\\[:@]|www)(?=\S)", "\\1\u2060", escaped).replace("\n", "  \n")


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def next_step(message: str, page: str = "", label: str = "") -> None:
    """Say what is missing, with a link to the page that supplies it, if there is one."""
    st.info(message)
    if page and not share_token():
        st.page_link(f"pages/{page}.py", label=f"**{label} →**")


def stop_with(message: str, page: str = "", label: str = "") -> NoReturn:
    next_step(message, page, label)
    st.stop()
