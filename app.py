"""The dashboard: `streamlit run app.py`."""

from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from pages.widgets import layout, media

PAGES = Path(__file__).parent / "pages"


def main() -> None:
    st.set_page_config("octron-lab", str(PAGES / "widgets" / "icon.svg"), "wide", initial_sidebar_state=200)
    st.logo(str(PAGES / "widgets" / "logo.svg"), size="large", icon_image=str(PAGES / "widgets" / "icon.svg"))
    pages = [
        st.Page(PAGES / "project.py", title="Project", default=True),
        st.Page(PAGES / "annotate.py", title="Annotate"),
        st.Page(PAGES / "train.py", title="Train"),
        st.Page(PAGES / "accuracy.py", title="Accuracy"),
        st.Page(PAGES / "track.py", title="Track"),
        st.Page(PAGES / "review.py", title="Review"),
        st.Page(PAGES / "identities.py", title="Identities"),
        st.Page(PAGES / "results.py", title="Results"),
        st.Page(PAGES / "sql.py", title="SQL"),
    ]
    layout.run(st.navigation(pages))


app = st.App(
    main, routes=media.ROUTES, middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=["localhost", "127.0.0.1"])]
)
