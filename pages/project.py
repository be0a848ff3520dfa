"""Create or open a project, and add its videos."""

from pathlib import Path

import streamlit as st

from octron_engine.exchange.bundle import open_project_or_bundle
from octron_engine.video.add import SUFFIXES, store_upload, video_files
from octron_engine.video.pictures import TIFF
from octron_engine.workflows.projects import create_project, project_status
from pages.widgets import browse, importing, jobs, layout, removing, session
from pages.widgets.text import duration, plain
from storage.project import MANIFEST, Project
from storage.videos import every_video, list_videos


def welcome() -> None:
    st.title("octron-lab")
    st.write("Box each animal once, train a model, and track every video. A project is a folder that holds it all.")
    create, reopen = st.tabs(["New project", "Open a project"])
    with create, layout.explained():
        parent = browse.folder("Keep it in", "parent", Path.home() / "octron-lab")
        name = st.text_input("Project name", placeholder="zebrafish-2027").strip()
        if st.button("Create project", type="primary"):
            session.open_project(create_project(parent, name))
            st.rerun()
    with reopen, layout.explained():
        folder = browse.folder("Project folder, or results bundle (.zip)", "folder", Path.home())
        openable = folder.is_file() or (folder / MANIFEST).is_file()
        chosen = str(folder) if st.button("Open", type="primary", disabled=not openable) else None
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
            jobs.start(project, "add", "Adding videos", paths=list(map(str, chosen)), fps=fps, copy=copy)
    with upload, layout.explained():
        kinds = sorted(SUFFIXES | TIFF)
        files = st.file_uploader("Videos", kinds, accept_multiple_files=True, label_visibility="collapsed")
        if st.button("Add uploaded videos", type="primary", disabled=not files):
            paths = [str(store_upload(project, file.name, file)) for file in files]
            jobs.start(project, "add", "Adding videos", paths=paths, fps=fps, copy=False)


def overview(project: Project) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(plain(project.name), anchor=False)
        st.button("Close project", on_click=session.open_project, args=(None,))
    st.caption(plain(project.root))
    busy = jobs.cards(project, ["demo", "add"])
    videos, status = list_videos(project), project_status(project)
    summary = st.container()  # Always there: the forms below would start afresh if they moved.
    if videos:
        rows = [
            {
                "Video": video.name,
                "Frames": video.frame_count,
                "Length": duration(video.duration_s),
                "Size": f"{video.width}×{video.height}" if video.location else "No video file",
                "Frames/s": round(video.fps, 3),
                "Annotated frames": status.annotated_frames.get(video.id, 0),
                "Tracked": video in status.tracked,
            }
            for video in videos
        ]
        summary.dataframe(rows, hide_index=True)
    if videos and not busy:
        page = status.next_step
        summary.page_link(f"pages/{page}.py", label=f"**Next: {'see the results' if status.tracked else page} →**")
    with st.expander("Add videos", expanded=not videos and not busy):
        add_videos(project)
    with st.expander("Import from another tool"):
        importing.form(project)
    jobs.cards(project, ["import"])


if opened := session.current_project():
    with layout.explained():  # Damage must not hide the way to remove what is damaged.
        overview(opened)
    removing.form(opened, "videos", [video.name for video in every_video(opened)])
else:
    welcome()
