"""What surrounds every page: the sidebar, and turning a user's mistake into a message."""

import gc
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import streamlit as st
from pydantic import ValidationError
from streamlit.delta_generator import DeltaGenerator
from streamlit.navigation.page import StreamlitPage

from pages.widgets import choices, drafts, jobs, seat, session, warm_up
from pages.widgets.access import share_token
from pages.widgets.text import plain
from storage import damage
from storage.errors import UserError
from storage.project import Project
from storage.wording import first_problem, for_the_screen

Option = TypeVar("Option")
COLLECT_AFTER_S = 5
_collecting = threading.Lock()
_STYLE = """<style>
[data-testid="stMainBlockContainer"] { padding: 1.4rem 2rem 2rem; }
[data-testid="stHeader"] { background: transparent; pointer-events: none; }
[data-testid="stHeader"] * { pointer-events: none; }
[data-testid="stHeader"] button { pointer-events: auto; }
[data-testid="stSidebarNavItems"] li a { line-height: 1.5; margin-block: 1px; }
h1 { padding: 0 !important; }
[data-testid="stHeading"] [data-testid="stMarkdownContainer"]:has(h1) { margin-bottom: 0; }
</style>"""


@contextmanager
def explained() -> Iterator[None]:
    with for_the_screen():
        try:
            yield
        except (UserError, OSError) as error:
            st.error(plain(error))
        except ValidationError as error:
            st.error(plain(f"That cannot be used: {first_problem(error)}."))


def begin(title: str) -> tuple[DeltaGenerator, Project]:
    """The page's title, in a row that can take its main controls, and the project. Stops the page if none is open."""
    row = st.container(horizontal=True, vertical_alignment="center")
    row.title(title, anchor=False, width="content")
    return row, session.need_project()


def switch(label: str, options: Iterable[Option], name: str, default: Option | None = None, **more: Any) -> Option:
    """A row of buttons of which one is always chosen, at first `default` or else the first. It is kept as `name`."""
    listed = list(options)
    start = default or listed[0]
    if choices.recall(name) not in (None, *listed):
        choices.remember(start, name)
    more |= choices.kept(name)
    return st.segmented_control(label, listed, default=start, required=True, label_visibility="collapsed", **more)


def _collect_later() -> None:
    """Free the arrays that earlier runs of pages hold, once this run is likely to be over."""

    def collect() -> None:
        time.sleep(COLLECT_AFTER_S)
        gc.collect()
        _collecting.release()

    if _collecting.acquire(blocking=False):
        threading.Thread(target=collect, daemon=True).start()


@contextmanager
def _despite_damage(page: StreamlitPage) -> Iterator[None]:
    """A page that meets a damaged file is drawn again without that file's video, and says so at its top."""
    findings, top = st.session_state.setdefault("damage", {}).setdefault(page.url_path, {}), st.container()
    with damage.finding(findings) as any_new, damage.listener(lambda message: top.warning(plain(message))):
        yield
    if any_new():
        st.rerun()


def run(page: StreamlitPage) -> None:
    st.html(_STYLE)
    _collect_later()
    choices.resume()
    with _despite_damage(page), explained():
        if (project := session.current_project()) and not share_token():
            if st.query_params.get("project") != str(project.root):
                st.query_params["project"] = str(project.root)
            seat.keep(project)
            with st.sidebar:
                st.caption(f"Project: **{plain(project.name)}**" + " (read-only)" * project.read_only)
                jobs.sidebar(project)
        drafts.announce()
        page.run()
    warm_up.pages()
