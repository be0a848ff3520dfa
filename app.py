"""The dashboard: `streamlit run app.py`."""

from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware

from octron_engine.core.progress import start_logging
from pages.widgets import downloads, layout, media
from pages.widgets.access import Gate, share_token
from pages.widgets.text import plain
from storage.errors import UserError

FOLDER = Path(__file__).parent / "pages"
SECTIONS = {
    "Track": ["project", "annotate", "train", "accuracy", "track", "review", "identities", "history"],
    "Analyse": ["setup", "results", "movement", "posture", "shape", "pattern", "compare"],
    "Interact": ["keypoints", "cameras", "interactions", "events"],
    "Share": ["dashboards", "sql", "export"],
}
TITLES = {"setup": "Set-up", "pattern": "Skin pattern", "sql": "SQL"}


def main() -> None:
    icon = str(FOLDER / "widgets" / "icon.svg")
    st.set_page_config("octron-lab", icon, "wide", initial_sidebar_state=200)
    st.logo(str(FOLDER / "widgets" / "logo.svg"), size="large", icon_image=icon)
    # A viewer gets only the pages that change nothing; the others do not exist for them.
    sections = {"Share": ["dashboards", "sql"]} if share_token() else SECTIONS
    pages = {
        section: [st.Page(FOLDER / f"{name}.py", title=TITLES.get(name, name.title())) for name in names]
        for section, names in sections.items()
    }
    layout.run(st.navigation(pages, expanded=True))


def explain(error: Exception) -> bool:
    """Callbacks and fragments run outside their page, and so outside its `layout.explained`."""
    if expected := isinstance(error, UserError | OSError):
        st.error(plain(error))
    return expected


start_logging()
app = st.App(main, routes=[*media.ROUTES, *downloads.ROUTES], middleware=[Middleware(Gate)], on_script_error=explain)
