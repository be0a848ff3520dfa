"""Create or open a project, and add its videos."""

import shutil
from pathlib import Path

import streamlit as st

from octron_engine.exchange.bundle import open_project_or_bundle
from octron_engine.jobs.store import start_job
from octron_engine.video.add import SUFFIXES, video_files
from octron_engine.video.pictures import TIFF
from pages.widgets import browse, importing, jobs, layout, session
from pages.widgets.text import duration, plain
from storage.annotations import annotated_videos
from storage.errors import UserError
from storage.files import atomic, new_id
from storage.models import usable_models
from storage.project import MANIFEST, Project
from storage.tracked import tracked_videos
from storage.videos import list_videos


def welcome() -> None:
    st.title("octron-lab")
    st.write("Box each animal once, train a model, and track every video. A project is a folder that holds it all.")
    create, reopen = st.tabs(["New project", "Open a project"])
    with create, layout.explained():
        parent = browse.folder("Keep it in", "parent", Path.home() / "octron-lab")
        name = st.text_input("Project name", placeholder="zebrafish-2027").strip()
        if st.button("Create project", type="primary"):
            if not name or Path(name).name != name or name == "..":
                raise UserError("Give the project a name with no slashes in it.")
            session.open_project(Project.create(parent / name))
            st.rerun()
    with reopen, layout.explained():
        folder = browse.folder("Project folder, or results bundle (.zip)", "folder", Path.home())
        chosen = (
            str(folder)
            if st.button("Open", type="primary", disabled=not (folder.is_file() or (folder / MANIFEST).is_file()))
            else None
        )
        for recent in session.recent_projects():
            chosen = recent if st.button(plain(recent), type="tertiary") else chosen
        if chosen:
            session.open_project(open_project_or_bundle(chosen))
            st.rerun()


def add_videos(project: Project) -> None:
    from_disk, upload = st.tabs(["From this computer", "Upload"])
    with st.expander("Advanced"):
        fps = st.number_input("True frame rate, if the file's is wrong or missing", 0.001, value=None, format="%.3f")
        copy = st.checkbox("Copy the videos into the project instead of linking to them")
    with from_disk, layout.explained():
        place = browse.folder("Folder of videos or frames, or one video", "videos_folder", project.root.parent)
        found = video_files(place) if place.exists() else []
        chosen = st.multiselect("Videos", found, found, format_func=lambda path: path.name) if found else []
        if not found:
            st.caption("There are no videos here. Type or paste a path, or go into a subfolder.")
        if st.button("Add videos", type="primary", disabled=not chosen):
            start_job(project, "add", "Adding videos", paths=list(map(str, chosen)), fps=fps, copy=copy)
            st.rerun()
    with upload, layout.explained():
        files = st.file_uploader(
            "Videos", sorted(SUFFIXES | TIFF), accept_multiple_files=True, label_visibility="collapsed"
        )
        if st.button("Add uploaded videos", type="primary", disabled=not files):
            paths = [project.videos / new_id() / Path(file.name).name for file in files]
            for file, path in zip(files, paths, strict=True):
                with atomic(path) as temporary, temporary.open("wb") as out:
                    shutil.copyfileobj(file, out)
            start_job(project, "add", "Adding videos", paths=list(map(str, paths)), fps=fps, copy=False)
            st.rerun()


def overview(project: Project) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(plain(project.name), anchor=False)
        st.button("Close project", on_click=session.open_project, args=(None,))
    st.caption(plain(project.root))
    busy = jobs.cards(project, ["demo", "add"])
    videos, tracked = list_videos(project), tracked_videos(project)
    annotated = {annotations.video.id: len(annotations.frames()) for annotations in annotated_videos(project)}
    if videos:
        rows = [
            {
                "Video": video.name,
                "Frames": video.frame_count,
                "Length": duration(video.duration_s),
                "Size": f"{video.width}×{video.height}" if video.location else "No video file",
                "Frames/s": round(video.fps, 3),
                "Annotated frames": annotated.get(video.id, 0),
                "Tracked": video in tracked,
            }
            for video in videos
        ]
        st.dataframe(rows, hide_index=True)
    if videos and not busy:
        ready = {
            "results": tracked,
            "track": usable_models(project),
            "train": any(annotated.values()),
            "annotate": True,
        }
        page = next(name for name, possible in ready.items() if possible)
        st.page_link(f"pages/{page}.py", label=f"**Next: {'see the results' if tracked else page} →**")
    with st.expander("Add videos", expanded=not videos and not busy):
        add_videos(project)
    with st.expander("Import from another tool", expanded="imported" in st.session_state):
        importing.form(project)


if opened := session.current_project():
    overview(opened)
else:
    welcome()
