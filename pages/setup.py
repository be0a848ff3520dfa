"""Scale, arena, zones, trial window, stimuli and metadata."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from octron_engine.analysis.alignment import boundary_from_label
from octron_engine.core import geometry
from octron_engine.exchange.setups import import_setups
from octron_engine.tables.likelihoods import has_keypoints
from octron_engine.trajectories.loader import Trajectories
from pages.widgets import drafts, drawing, figures, layout, session
from pages.widgets.browse import import_table
from pages.widgets.drafts import Draft
from pages.widgets.metadata import Cells, edit_metadata
from pages.widgets.shapes import ZONES, Shapes
from pages.widgets.text import plain
from storage import results
from storage.bounds import is_3d
from storage.revisions import Trial, revise_trials
from storage.setups import read_setup, update_setups
from storage.tracked import tracked_videos

TYPED = 10**5  # The number of a zone whose corners are being typed.


def save(label: str, ready: object, primary: bool = True, **changes: Any) -> None:
    if st.button(label, type="primary" if primary else "secondary", disabled=not ready):
        with layout.explained():
            update_setups(project, dict.fromkeys(targets, changes))
            drafts.saved()


def columns(hint: str = "") -> Any:
    """The view's two columns. Its tick adds the other videos to the `targets`."""
    left, right = st.columns([5, 2], gap="medium")
    with right:
        targets.extend(drafts.also_for(alike, f"{view} {video.id}", hint=hint))
    return left, right


def sketch(mode: str, stored: Sequence[geometry.Outline], key: str) -> list[geometry.Outline]:
    """Shapes drawn on the picture or, where there is none, typed as points that are read off the trajectories."""
    if pictured:
        return drawing.draw(project, video, mode, stored, key)
    if video in tracked_videos(project):
        figures.show(project, "trajectories", video=video.name)
    st.caption(f"There is no picture to draw on, so type the points, in {setup.unit}.")
    known = [shape[0] for shape in stored] if mode == "point" else []
    table = pd.DataFrame(known, columns=["x", "y"], dtype=float) * setup.scale
    version = f"{video.id}-{hash(setup.scale)}-{len(stored)}"
    typed = st.data_editor(table, num_rows="dynamic", hide_index=True, key=f"{key}-{version}")
    points = [(x, y) for x, y in (typed.dropna() / setup.scale).to_numpy().tolist()]
    if mode == "point":
        return [(point,) for point in points]
    return [tuple(points)] if len(points) >= (2 if mode == "line" else 3) else []


def scale_3d() -> None:
    st.write(f"**{setup.mm_per_unit:.5g} mm** a unit." if setup.mm_per_unit else "No scale yet: results are in units.")
    millimetres = st.number_input("Millimetres in one unit of the 3D coordinates", 0.0, value=None, format="%g")
    st.caption("1 if they are millimetres, 1000 if they are metres.")
    save("Save the scale", millimetres, mm_per_unit=millimetres)
    save("Remove it", setup.mm_per_unit, False, mm_per_unit=None)


def scale() -> None:
    if setup.is_3d:
        scale_3d()
        return
    left, right = columns()
    with left:
        lines = sketch("line", [], f"scale-{setup.mm_per_px}")
    with right:
        known, how = setup.mm_per_px, "Drag a line along" if pictured else "Measure"
        st.write(f"**{known:.5g} mm** a pixel." if known else "No scale yet: results are in pixels.")
        st.caption(f"{how} something of known length, at the animals' depth.")
        pixels = st.number_input("Length in pixels", 0.0, value=math.dist(*lines[-1][:2]) if lines else None)
        millimetres = st.number_input("Length in mm", 0.0, value=None, format="%.3f")
        save("Save the scale", pixels and millimetres, mm_per_px=(millimetres or 0) / (pixels or 1))
        save("Remove it", setup.mm_per_px, False, mm_per_px=None)


def arena() -> None:
    left, right = columns()
    with left:
        stored = [geometry.circle(**setup.boundary.model_dump())] if setup.boundary else []
        points = [shape[0] for shape in sketch("point", stored if pictured else [], "arena")]
    with right:
        st.caption("Click three or more points on the wall of a round arena. Occupancy is then measured across it.")
        circle = None
        with layout.explained():
            circle = geometry.fit_circle(np.array(points)) if len(points) > 2 else None
        save("Fit a circle", circle, boundary=circle)
        segmentation = results.current_segmentation(project, video)
        labels = segmentation.run.labels if segmentation else ()
        for label in (label.name for label in labels if label.role == "scenery"):
            if st.button(plain(f"Fit it to the {label} label")):
                fitted = {each: {"boundary": boundary_from_label(project, each, label)} for each in targets}
                update_setups(project, fitted)
                drafts.saved()
        save("Remove it", setup.boundary, False, boundary=None)


def landmarks() -> None:
    posed = [other for other in tracked_videos(project) if has_keypoints(project, other)]
    left, right = columns()
    with left:
        points = [shape[0] for shape in sketch("point", [(point,) for point in setup.landmarks], "landmarks")]
    with right:
        st.caption("To pool videos, click the same three or more places in each, in the same order.")
        save("Save the landmarks", len(points) > 2, landmarks=points)
        save("Remove them", setup.landmarks, False, landmarks=())
        if fixed := Trajectories(project, video).landmarks if video in posed else {}:
            st.caption(plain(f"These keypoints are fixed places, and no part of an animal: {', '.join(fixed)}."))
            save("Use them as the landmarks", len(fixed) > 2, False, landmarks=[fixed[name] for name in sorted(fixed)])
    if len(marked := [other.name for other in videos if read_setup(project, other).landmarks]) > 1:
        figures.show(project, "arenas", videos=marked)


def zones() -> None:
    (left, right), shapes = st.columns([5, 2], gap="medium"), Shapes(project, video, ZONES)
    with left:
        if pictured:
            shapes.place(drawing.edit(project, video, shapes.outlines, shapes.name, (720, 520)))
        else:
            typed = sketch("polygon", [], key := shapes.draft.key("corners"))
            if typed != st.session_state.get(key, []):
                st.session_state[key] = typed
                others = {number: outline for number, outline in shapes.outlines.items() if number != TYPED}
                shapes.place(others | ({TYPED: typed[0]} if typed else {}))
    with right:
        shapes.form(alike)


def stimulus_table(draft: Draft[Trial]) -> tuple[tuple[str, float | None], ...]:
    key = draft.key("stimuli")
    if key not in st.session_state:  # The editor holds changes to the table that it was first given.
        rows = pd.DataFrame(list(draft.value.stimuli), columns=["name", "time_s"])
        st.session_state.stimulus_rows = rows.astype({"name": "string", "time_s": float})
    titles = {
        "name": st.column_config.TextColumn("Stimulus"),
        "time_s": st.column_config.NumberColumn("Time (s)", min_value=0),
    }
    table = st.data_editor(
        st.session_state.stimulus_rows, num_rows="dynamic", hide_index=True, column_config=titles, key=key
    )
    rows = table.dropna(how="all").fillna({"name": "stimulus"})
    return tuple((name, None if pd.isna(time) else float(time)) for name, time in rows.itertuples(index=False))


def trial() -> None:
    left, right = columns("They get what you change here, or all that is set here if you change nothing.")
    draft = drafts.draft_of(f"trial {video.id}", stored := Trial.of(project, video))
    with left:
        st.caption(f"Every analysis uses only the trial window. The video lasts {video.duration_s:.6g} s.")
        with st.container(horizontal=True):
            start = st.number_input("Trial starts (s)", 0.0, value=float(draft.value.start_s), key=draft.key("start"))
            st.session_state.setdefault(draft.key("stop"), draft.value.stop_s)  # As a default, it could not be emptied.
            stop = st.number_input("Trial stops (s)", 0.0, value=None, placeholder="At the end", key=draft.key("stop"))
        draft.value = Trial(start, stop, stimulus_table(draft))
    with right:
        if drafts.save_button("Save the trial", draft.changed):
            with layout.explained():
                revise_trials(project, targets, *((draft.base, draft.value) if draft.changed else (Trial(), stored)))
                draft.base = draft.value
                drafts.saved()
        draft.follow(stored)


def metadata() -> None:
    def keep(changes: Cells) -> None:
        update_setups(project, {each: {"metadata": changes[each.name]} for each in videos if each.name in changes})

    stored = {each.name: read_setup(project, each).metadata for each in videos}
    edit_metadata("video", stored, keep, "Save the metadata", "group")
    import_table("A CSV with a video column: metadata, or stimulus and time_s", partial(import_setups, project))


VIEWS = {"Scale": scale, "Arena": arena, "Landmarks": landmarks, "Zones": zones, "Trial": trial, "Metadata": metadata}
header, project = layout.begin("Set-up")
videos = session.need_videos(project)
with header:
    view = layout.switch("View", VIEWS, "view of set-up")
    video = session.choose_video(videos, hide_label=True)
setup = read_setup(project, video)
pictured = bool(video.location) and not setup.is_3d
sized = [v for v in videos if v.location and (v.width, v.height) == (video.width, video.height)] if pictured else []
alike = [v for v in sized if v != video and not is_3d(project, v)]
targets = [video]
VIEWS[view]()
