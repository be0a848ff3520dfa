"""Drawing on a video's picture with streamlit-drawable-canvas."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import streamlit as st
from PIL import Image
from streamlit_drawable_canvas import st_canvas

from octron_engine.core.geometry import Outline, circle, rectangle
from octron_engine.video.stills import stills_of
from storage.project import Project
from storage.videos import Video

SHAPES = {"rect": "Rectangle", "circle": "Circle", "polygon": "Polygon"}
_ORIGIN = {"left": 0.5, "top": 0.5, "center": 0, "right": -0.5, "bottom": -0.5}


def _points(shape: dict[str, Any], mode: str) -> np.ndarray:
    """A Fabric.js object's points about its own centre, before it is scaled and turned."""
    match shape["type"].lower():
        case "line":
            return np.array([(shape["x1"], shape["y1"]), (shape["x2"], shape["y2"])])
        case "circle":
            return np.array(circle(0, 0, shape["radius"]) if mode != "point" else [(0, 0)])
        case "rect":
            return np.array(rectangle(-0.5, -0.5, 0.5, 0.5)) * (shape["width"], shape["height"])
    listed = [(point["x"], point["y"]) for point in shape.get("points", ())]
    corners = np.array(listed or [step[-2:] for step in shape["path"] if len(step) > 1])
    return np.asarray(corners - (corners.min(axis=0) + corners.max(axis=0)) / 2)


def _placed(shape: dict[str, Any], mode: str, zoom: float) -> Outline:
    """In the picture's coordinates. An object's origin counts its stroke, and turns with it."""
    size = np.array([shape["width"], shape["height"]]) + shape["strokeWidth"]
    origin = size * (_ORIGIN[shape["originX"]], _ORIGIN[shape["originY"]])
    local = (_points(shape, mode) + origin) * (shape["scaleX"], shape["scaleY"])
    turned = local @ (1, 1j) * np.exp(1j * np.radians(shape["angle"]))
    points = (turned + complex(shape["left"], shape["top"])) / zoom - (0.5 + 0.5j)
    return tuple(zip(points.real.tolist(), points.imag.tolist(), strict=True))


def choose_shape() -> str:
    return st.radio("Shape", SHAPES, format_func=SHAPES.__getitem__, horizontal=True, label_visibility="collapsed")


def draw(
    project: Project, video: Video, mode: str, stored: Sequence[Outline], key: str, size: tuple[int, int] = (720, 560)
) -> list[Outline]:
    """What has been drawn since the `stored` shapes, which are shown in red, last changed."""
    zoom = min(size[0] / video.width, size[1] / video.height)
    picture = cv2.resize(stills_of(project, video).image(0), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    for number, outline in enumerate(stored, 1):
        points = np.round((np.array([*outline, outline[0]]) + 0.5) * zoom).astype(np.int32)
        cv2.polylines(picture, [points], False, (230, 25, 75), 8 if len(outline) == 1 else 2, cv2.LINE_AA)
        if len(stored) > 1:
            cv2.putText(picture, str(number), (points.mean(axis=0) + 6).astype(int).tolist(), 0, 0.6, (230, 25, 75), 2)
    height, width, _ = picture.shape
    canvas = st_canvas(
        "#0b728530",
        2,
        "#0b7285",
        background_image=Image.fromarray(picture),
        height=height,
        width=width,
        drawing_mode=mode,
        key=f"{key}-{video.id}-{hash(tuple(stored))}",
    )
    return [_placed(shape, mode, zoom) for shape in (canvas.json_data or {}).get("objects", [])]
