"""Write results, annotations and videos for use elsewhere."""

from pathlib import Path
from typing import Any

import streamlit as st

from octron_engine.exchange.export_request import ExportSettings
from octron_engine.exchange.exports import exportable, new_target
from octron_engine.exchange.registry import FORMATS
from octron_engine.tables.views import VIEWS
from pages.widgets import browse, jobs, layout, session
from pages.widgets.settings import field
from pages.widgets.text import plain

MOST_DOWNLOAD = 200e6  # Bytes. A download passes whole through memory.

_, project = layout.begin("Export")
session.need_videos(project)
left, right = st.columns(2, gap="large")
with left:
    name = st.selectbox("Format", FORMATS, format_func=lambda key: f"{key}: {FORMATS[key].about}")
    kind = FORMATS[name]
    names = [video.name for video in exportable(project, kind)]
    chosen = st.multiselect("Videos", names, placeholder=f"All {len(names)}", disabled=kind.whole_project) or names
    settings: dict[str, Any] = {}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        for option in kind.options:
            if option == "table":
                settings[option] = st.selectbox("Table", VIEWS, None, placeholder="All, into a folder")
            else:
                settings[option] = field(ExportSettings, option)
    folder = browse.folder("Save in", "export_folder", project.root / "exports")
    if st.button("Export", type="primary", disabled=not names):
        out = new_target(folder, name, len(chosen), settings.get("table"))
        jobs.start(project, "export", f"Exporting {name}", format=name, out=str(out), videos=chosen, settings=settings)
with right:
    jobs.cards(project, ["export"])
    done = [job for job in jobs.matching(project, ["export"]) if job.status().state == "done"]
    # Jobs may have come with the project, so only files in the folder that is chosen here are offered.
    path = folder / Path(str(done[-1].request.arguments["out"])).name if done else folder
    if path.is_file() and path.stat().st_size < MOST_DOWNLOAD:
        st.download_button(f"Download {plain(path.name)}", path.read_bytes, path.name, on_click="ignore")
        if path.suffix in (".mp4", ".gif"):
            (st.video if path.suffix == ".mp4" else st.image)(str(path))
