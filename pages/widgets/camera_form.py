"""The form that groups the views of one trial, and makes its 3D."""

from typing import Any

import numpy as np
import streamlit as st

from octron_engine.core import geometry
from octron_engine.formats.anipose import read_calibration
from octron_engine.multiview.reconstruct import camera_group, named_camera
from pages.widgets import drawing, jobs, layout
from pages.widgets.browse import on_disk
from pages.widgets.text import plain
from storage import cameras, results
from storage.cameras import Camera, CameraGroup, View
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video

METHODS = ["Top and front", "Calibrated cameras"]
SCALES = {"auto": "Automatic", "setup": "The videos' scales", "crops": "The crops' widths", "axis": "The shared x axis"}


def choose_crop(project: Project, video: Video, old: View, key: str) -> Any:
    with st.popover("Crop"):
        crop = old.crop
        if video.location and st.toggle("Draw it", key=f"{key}-draw"):
            stored = [geometry.rectangle(*crop)] if crop else []
            if drawn := drawing.draw(project, video, "rect", stored, key, (480, 360)):
                crop = tuple(np.round([*np.min(drawn[-1], axis=0), *np.max(drawn[-1], axis=0)]).tolist())
        st.caption("This trial's tank, in pixels. Leave it empty for the whole picture.")
        boxes = zip(st.columns(4), ("Left", "Top", "Right", "Bottom"), crop or [None] * 4, strict=True)
        edges = [box.number_input(edge, value=at, key=f"{key}-{edge}-{crop}", format="%g") for box, edge, at in boxes]
    return edges if any(edge is not None for edge in edges) else None


def keypoint_names(project: Project, video: Video) -> list[str]:
    segmentation = results.current_segmentation(project, video)
    return list(dict.fromkeys(n for own in segmentation.run.keypoints.values() for n in own)) if segmentation else []


def choose_names(project: Project, video: Video, first: Video, old: View, key: str) -> dict[str, str]:
    """For the keypoints that the first view lacks, which of its own they are."""
    own, theirs = keypoint_names(project, video), keypoint_names(project, first)
    if not (strange := [name for name in own if name not in theirs] if theirs else []):
        return old.keypoints
    options, names = list(dict.fromkeys([*theirs, *old.keypoints.values()])), dict(old.keypoints)
    with st.popover("Keypoints"):
        st.caption(plain(f"What these are called in {first.name}."))
        for name in strange:
            at = options.index(names.pop(name)) if name in names else None
            if same := st.selectbox(plain(name), options, at, key=f"{key}-is-{name}"):
                names[name] = same
    return names


def choose_view(
    project: Project, video: Video, first: Video, old: View, calibration: tuple[Camera, ...], key: str
) -> dict[str, Any]:
    view: dict[str, Any] = {"video": video.name}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.markdown(f"**{plain(video.name)}**", width=200)
        hint = "The time in this video of a moment that every view shows, such as a flash."
        view["offset_s"] = st.number_input(
            "Offset (s)", value=float(old.offset_s), format="%.3f", help=hint, key=f"{key}-offset", width=170
        )
        if names := [camera.name for camera in calibration]:
            guess = old.camera or getattr(named_camera(calibration, video.name), "name", None)
            at = names.index(guess) if guess in names else None
            view["camera"] = st.selectbox("Camera", names, at, key=f"{key}-{names}", width=170)
        view["crop"] = choose_crop(project, video, old, key)
        view["keypoints"] = choose_names(project, video, first, old, key)
        if view["crop"] and None not in view["crop"]:
            st.caption("Cropped to x {0:g}–{2:g}, y {1:g}–{3:g}".format(*view["crop"]), width="content")
    return view


def choose_group(project: Project, videos: dict[str, Video], old: CameraGroup | None) -> dict[str, Any]:
    key, views = f"cameras-{old and old.name}", {view.video: view for view in old.views} if old else {}
    names, before = list(videos), [name for name in views if name in videos]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Name of the trial", old.name if old else "", disabled=bool(old), key=key, width=260)
        method = st.radio("Method", METHODS, int(bool(old and old.calibration)), horizontal=True, key=f"{key}-how")
    calibration: tuple[Camera, ...] = ()
    left, right = st.columns(2)
    if method == METHODS[0]:
        places = [*map(names.index, before), None, None]
        top = left.selectbox("Top view", names, places[0], key=f"{key}-top")
        front = right.selectbox("Front view", names, places[1], key=f"{key}-front")
        chosen = [top, front] if top and front else []
    else:
        chosen = left.multiselect("Views", names, before, key=f"{key}-views", help="The first gives the 3D its frames.")
        calibration = old.calibration if old else ()
        if calibration:
            right.caption("The trial's calibration is kept unless you choose another.")
        if upload := right.file_uploader("Anipose calibration.toml", ["toml"], key=f"{key}-file"):
            with layout.explained(), on_disk(upload) as path:
                calibration = ()
                calibration = read_calibration(path)
    values: dict[str, Any] = {"name": name.strip(), "calibration": calibration, "views": []}
    for number, each in enumerate(chosen):
        was, first = views.get(each, View(video=each)), videos[chosen[0]]
        values["views"].append(choose_view(project, videos[each], first, was, calibration, f"{key}-{number}-{each}"))
    with st.container(horizontal=True):
        if method == METHODS[0]:
            at = list(SCALES).index(old.scale) if old else 0
            values["scale"] = st.selectbox("Match scales by", SCALES, at, SCALES.__getitem__, key=f"{key}-scale")
        for field, label, empty in (
            ("mm_per_unit", "Millimetres in a unit", "Unknown" if method == METHODS[1] else "From the videos' scales"),
            ("min_confidence", "Least confidence", "Any"),
            ("max_error_px", "Most median error (px)", "Automatic"),
        ):
            last = getattr(old, field, None) or None
            if value := st.number_input(label, 0.0, value=last, format="%g", placeholder=empty, key=f"{key}-{field}"):
                values[field] = value
    return values | {"calibrated": method == METHODS[1]}


def form(project: Project, videos: dict[str, Video], old: CameraGroup | None) -> None:
    values = choose_group(project, videos, old)
    if st.button("Make 3D", type="primary", disabled=not (values["name"] and len(values["views"]) > 1)):
        with layout.explained():
            if values.pop("calibrated") and not values["calibration"]:
                raise UserError("Choose the calibration file first.")
            if not old and values["name"] in {trial.name for trial in cameras.groups(project)}:
                raise UserError(f"There is already a trial called {values['name']}. Choose it above to change it.")
            group = camera_group(**values)
            st.session_state.trial_begun = group.name
            jobs.start(project, "reconstruct", f"Making the 3D of {group.name}", group=group)
