"""Drawing the dishes or wells of a video."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import pandas as pd
import streamlit as st
from PIL import Image
from streamlit_drawable_canvas import st_canvas

from octron_engine.formats.arenas import Outline, circle, rectangle
from octron_engine.video.stills import stills_of
from storage.arenas import Arena, read_arenas, save_arenas
from storage.project import Project
from storage.videos import Video

WIDTH, HEIGHT = 640, 440
_ORIGIN = {"left": 0.5, "top": 0.5, "center": 0, "right": -0.5, "bottom": -0.5}


def outline_of(shape: dict[str, Any], scale: float) -> Outline:
    """A Fabric.js rectangle or circle in the picture's coordinates. Its origin counts the stroke, and turns with it."""
    size = np.array([shape["width"] * shape["scaleX"], shape["height"] * shape["scaleY"]])
    offset = (size + shape["strokeWidth"]) * (_ORIGIN[shape["originX"]], _ORIGIN[shape["originY"]])
    unit = circle(0, 0, 0.5) if shape["type"].lower() == "circle" else rectangle(-0.5, -0.5, 0.5, 0.5)
    turned = (np.array(unit) * size + offset) @ (1, 1j) * np.exp(1j * np.radians(shape["angle"]))
    points = (turned + complex(shape["left"], shape["top"])) / scale - (0.5 + 0.5j)
    return tuple(zip(points.real.tolist(), points.imag.tolist(), strict=True))


def edit_arenas(project: Project, video: Video, batch: Sequence[Video]) -> None:
    stored, scale = read_arenas(project, video), min(WIDTH / video.width, HEIGHT / video.height)
    st.caption(
        "With several dishes or wells in the picture, draw around each. The number of animals is then for each one."
    )
    picture = cv2.resize(stills_of(project, video).image(0), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    for arena in stored:
        points = np.round((np.array(arena.outline) + 0.5) * scale).astype(np.int32)
        cv2.polylines(picture, [points], True, (230, 25, 75), 2, cv2.LINE_AA)
    shape = st.radio(
        "Shape",
        ["rect", "circle"],
        format_func={"rect": "Rectangle", "circle": "Circle"}.__getitem__,
        horizontal=True,
        label_visibility="collapsed",
    )
    version = f"{video.id}-{hash(stored)}"
    drawn = st_canvas(
        "#0b728530",
        2,
        "#0b7285",
        background_image=Image.fromarray(picture),
        height=picture.shape[0],
        width=picture.shape[1],
        drawing_mode=shape,
        key=f"arenas-{version}",
    )
    outlines = [arena.outline for arena in stored] + [
        outline_of(item, scale) for item in (drawn.json_data or {}).get("objects", [])
    ]
    if not outlines:
        return
    rows = [(arena.name, arena.animals) for arena in stored] + [
        (f"arena {n + 1}", None) for n in range(len(stored), len(outlines))
    ]
    table = pd.DataFrame(rows, columns=["Arena", "Animals"]).astype({"Animals": "Int64"})
    columns = {
        "Arena": st.column_config.TextColumn(required=True, max_chars=200, validate=r"\S"),
        "Animals": st.column_config.NumberColumn("Animals, if different", min_value=1, max_value=1000),
    }
    table = st.data_editor(table, hide_index=True, column_config=columns, key=f"names-{version}-{len(rows)}")
    arenas = [
        Arena(name=name, outline=outline, animals=None if pd.isna(count) else int(count))
        for (name, count), outline in zip(table.itertuples(index=False), outlines, strict=True)
    ]
    alike = [other for other in batch if other != video and (other.width, other.height) == (video.width, video.height)]
    with st.container(horizontal=True, vertical_alignment="center"):
        also = alike and st.checkbox(f"Also for the {len(alike)} other chosen videos of this size")
        save, clear = st.button("Save arenas", type="primary"), st.button("Remove all")
    if save or clear:
        for target in [video, *alike] if also else [video]:
            save_arenas(project, target, arenas if save else [])
        st.rerun()
