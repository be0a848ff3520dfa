"""Choosing a folder of this computer with the mouse, and uploads."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import streamlit as st

from pages.widgets.choices import kept, key_of

MOST_SHOWN = 500


def folder(label: str, key: str, start: Path) -> Path:
    """A path box, with a way up and a menu of the folders inside."""
    state, key = st.session_state, key_of(key)
    state.setdefault(key, str(start))
    # "Copy as path" in Windows adds quotes.
    here = Path(state[key].strip().strip('"') or start).expanduser().absolute()
    inside = sorted(p.name for p in here.glob("[!.]*") if p.is_dir())[:MOST_SHOWN] if here.is_dir() else []

    def enter() -> None:
        state[key], state[f"{key}-inside"] = str(here / (state[f"{key}-inside"] or "")), None

    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.text_input(label, **kept(key))
        st.selectbox("Go into", inside, None, key=f"{key}-inside", on_change=enter, placeholder="Subfolder", width=190)
        st.button("Up", key=f"{key}-up", on_click=lambda: state.update({key: str(here.parent)}))
    return here


@contextmanager
def on_disk(upload: Any) -> Iterator[Path]:
    """An uploaded file under its own name, for readers that take a path."""
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, Path(upload.name).name)).write_bytes(upload.getvalue())
        yield path


def import_table(label: str, read: Callable[[Path], object]) -> None:
    with st.expander("Import a table"):
        upload = st.file_uploader(label, ["csv", "tsv", "txt"])
        if upload and st.button("Import"):
            with on_disk(upload) as path:
                read(path)
            st.rerun()
