"""Write results, annotations and videos for use elsewhere."""

from pathlib import Path
from typing import Any

import streamlit as st

from octron_engine.exchange.export_request import ExportSettings
from octron_engine.exchange.exports import exportable, new_target
from octron_engine.exchange.registry import FORMATS
from octron_engine.jobs.store import Job
from octron_engine.tables.views import VIEWS
from pages.widgets import browse, choices, downloads, jobs, layout, session
from pages.widgets.choices import kept
from pages.widgets.settings import field
from storage.events import events_table

MOST_LISTED = 10
PREVIEWS = {".mp4": '<video controls src="{}" width="100%"></video>', ".gif": '<img src="{}" style="max-width:100%">'}


def target(job: Job) -> Path:
    return Path(str(job.request.arguments.get("out")))


def option(name: str) -> Any:
    if name == "table":
        return choices.one_or_all("Table", VIEWS, "export", name, every="All, into a folder")
    if name == "behavior":
        behaviours = sorted(events_table(project)["behavior"].unique().to_pylist())
        return choices.one_or_all("Behaviour", behaviours, "export", name)
    return field(ExportSettings, name, **kept("export", name))


_, project = layout.begin("Export")
session.need_videos(project)
exports = jobs.matching(project, ["export"])
left, right = st.columns(2, gap="large")
with left:
    name = st.selectbox("Format", FORMATS, format_func=lambda key: f"{key}: {FORMATS[key].about}", **kept("format"))
    kind = FORMATS[name]
    names = [video.name for video in exportable(project, kind)]
    some = None if kind.whole_project else choices.several("Videos", names, "export", "videos")
    chosen = names if some is None else some
    with st.container(horizontal=True, vertical_alignment="bottom"):
        settings = {each: option(each) for each in kind.options}
    folder = browse.folder("Save in", "export_folder", project.exports)
    # Jobs may have come with the project, so only what is in a folder that was chosen here is offered.
    folders = choices.recall("export", "folders") or (project.exports,)
    if st.button("Export", type="primary", disabled=not chosen) and chosen:
        choices.remember((*folders, folder), "export", "folders")
        coming = [target(job) for job in exports if job.status().active]
        out = new_target(folder, name, len(chosen), settings.get("table"), coming)
        jobs.start(project, "export", f"Exporting {name}", format=name, out=str(out), videos=chosen, settings=settings)
    if not chosen:
        st.caption("Choose some videos, or All." if names else "No video has been tracked yet.")
with right:
    jobs.cards(project, ["export"])
    written = dict.fromkeys(target(job) for job in reversed(exports) if job.status().state == "done")
    paths = [path for path in written if path.parent in (folder, *folders) and path.exists()]
    for path in paths[:MOST_LISTED]:
        offer = downloads.of_path(path)
        downloads.button(f"Download {offer.name}", offer)
        if path == paths[0] and path.is_file() and path.suffix in PREVIEWS:
            st.html(PREVIEWS[path.suffix].format(downloads.address(offer)))
