"""The SQL page's box, and keeping what is in it under a name. Each query has a box, and a chart, of its own."""

import streamlit as st

from octron_engine.tables.examples import EXAMPLES
from pages.widgets import layout
from pages.widgets.choices import kept, recall, remember
from pages.widgets.text import plain
from storage.dashboards import read_saved, save_query
from storage.project import Project

CHART_CHOICES = ("chart", "kind", "x", "y", "by")


def known(project: Project) -> dict[str, str]:
    return EXAMPLES | read_saved(project).queries


def menu(project: Project) -> str:
    """The chosen query's name. One that was forgotten in another tab stays here for as long as it is chosen."""
    names, chosen = list(known(project)), recall("query")
    names += [chosen] * (chosen is not None and chosen not in names)
    return st.selectbox("Saved queries and examples", names, label_visibility="collapsed", **kept("query"))


def box(name: str, stored: str | None) -> str:
    """The text as it is now. Until it is edited, it follows what is stored."""
    if stored not in (None, start := recall("sql as stored", name)):
        remember(stored, "sql as stored", name)
        if recall("sql", name) == start:
            revert(name)
    return st.text_area("Query", height=170, label_visibility="collapsed", **kept("sql", name))


def revert(name: str) -> None:
    remember(recall("sql as stored", name), "sql", name)


def keeping(project: Project, chosen: str) -> None:
    state, saved = st.session_state, read_saved(project).queries
    name_key = f"name-of-{chosen}"
    with st.form("keep", border=False):
        st.text_input("Name", "" if chosen in EXAMPLES and chosen not in saved else chosen, key=name_key)
        st.form_submit_button("Keep", on_click=lambda: _keep(project, chosen, state[name_key].strip()))
    if taken := state.pop("query_taken", None):
        st.warning(plain(f"{taken} is the name of this query. Give yours another name, or replace it."))
        st.code(known(project).get(taken, ""), "sql")
        st.button("Replace it", on_click=_keep, args=(project, chosen, taken, known(project).get(taken)))
    if chosen in saved:
        st.button(plain(f"Forget {chosen}"), on_click=_forget, args=(project, chosen))


def _keep(project: Project, chosen: str, name: str, replacing: str | None = None) -> None:
    """Takes no other query's place, but for the one whose text the user has seen and given up."""
    text = recall("sql", chosen)
    with layout.explained(), project.lock("dashboards"):
        if not text.strip():
            st.error("There is no query in the box to keep.")
            return
        if known(project).get(name, text) not in (text, replacing):
            st.session_state.query_taken = name
            return
        save_query(project, name, text)
        revert(chosen)
        remember(name, "query")
        remember(text, "sql", name)
        for choice in CHART_CHOICES:
            if (value := recall(choice, "of query", chosen)) is not None:
                remember(value, choice, "of query", name)
        st.toast(plain(f"Kept as {name}."))


def _forget(project: Project, name: str) -> None:
    with layout.explained():
        save_query(project, name, "")
        revert(name)
        remember(next(iter(EXAMPLES)), "query")
        st.toast(plain(f"Forgot {name}."))
