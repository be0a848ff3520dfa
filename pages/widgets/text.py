"""Showing people's own words, such as names and paths, as they typed them."""

import re
from typing import Any

import plotly.graph_objects as go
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


def next_step(message: str, page: str, label: str) -> None:
    st.info(message)
    if not share_token():
        st.page_link(f"pages/{page}.py", label=f"**{label} →**")


def chart(figure: go.Figure, **options: Any) -> Any:
    return st.plotly_chart(figure, config={"displaylogo": False}, **options)
