"""Drawing on a video's picture with streamlit-drawable-canvas."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import streamlit as st
from streamlit_drawable_canvas import st_canvas

from octron_engine.core.geometry import Outline
from octron_engine.video.stills import stills_of
from pages.widgets import fabric
from storage.files import new_id
from storage.project import Project
from storage.videos import Video

Size = tuple[int, int]

TOOLS = {
    "rect": ("Rectangle", "Drag from corner to corner."),
    "circle": ("Circle", "Drag from one side to the other."),
    "polygon": ("Polygon", "Click each corner, and the first again to close it."),
    "move": ("Move or resize", "Drag a shape, or its handles. Click it again to drag single corners."),
}
LEAST = 8  # Screen pixels. A shorter drag is a stray click.
RED = (230, 25, 75)

_new_numbers = count(10**6)


@cache
def _toolbar() -> Callable[..., Any]:
    return st.components.v2.component("drawing_toolbar", js=Path(__file__).with_suffix(".js").read_text("utf-8"))


def _zoom(video: Video, size: Size) -> float:
    return min(size[0] / video.width, size[1] / video.height)


def _is_stray(outline: Outline, zoom: float) -> bool:
    """The canvas makes a small shape of any click, and gives a rectangle at least twice its stroke each way."""
    reach = np.ptp(outline, axis=0) * zoom
    return bool(np.hypot(*reach) < LEAST or (len(outline) > 2 and reach.min() < 2 * fabric.STROKE_WIDTH + 0.01))


def _picture(project: Project, video: Video, zoom: float, outlines: Sequence[Outline], traced: bool) -> np.ndarray:
    """The first frame, with the outlines' numbers and, if `traced`, the outlines."""
    picture = cv2.resize(stills_of(project, video).image(0), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    for number, outline in enumerate(outlines, 1):
        points = np.round((np.array([*outline, outline[0]]) + 0.5) * zoom).astype(np.int32)
        if traced:
            cv2.polylines(picture, [points], False, RED, 8 if len(outline) == 1 else 2, cv2.LINE_AA)
        if len(outlines) > 1:
            place = points[:-1].mean(axis=0) + (6 if len(outline) == 1 else (-6, 6))
            cv2.putText(picture, str(number), place.astype(int).tolist(), 0, 0.6, RED, 2)
    return picture


def _canvas(picture: np.ndarray, mode: str, key: str, objects: Sequence[fabric.Shape] = ()) -> list[fabric.Shape]:
    canvas = st_canvas(
        fabric.FILL,
        fabric.STROKE_WIDTH,
        fabric.STROKE,
        background_image=cv2.imencode(".jpg", picture[..., ::-1])[1].tobytes(),
        height=picture.shape[0],
        width=picture.shape[1],
        drawing_mode=mode,
        initial_drawing={"objects": list(objects)},
        key=key,
    )
    return list((canvas.json_data or {}).get("objects", []))


def draw(
    project: Project, video: Video, mode: str, stored: Sequence[Outline], key: str, size: Size = (720, 560)
) -> list[Outline]:
    """What has been drawn since the `stored` shapes, which are shown in red, last changed."""
    zoom, dots = _zoom(video, size), mode == "point"
    objects = _canvas(_picture(project, video, zoom, stored, True), mode, f"{key}-{video.id}-{hash(tuple(stored))}")
    outlines = [fabric.outline_of(shape, zoom, dots) for shape in objects]
    return [outline for outline in outlines if dots or not _is_stray(outline, zoom)]


@dataclass
class _Board:
    """One canvas. Its objects carry no names, so each is known by where it is, or else is the one that has moved."""

    zoom: float
    outlines: dict[int, Outline]
    key: str = field(default_factory=new_id)

    def __post_init__(self) -> None:
        self.start = [fabric.polygon(outline, self.zoom) for outline in self.outlines.values()]
        self._seen: dict[bytes, dict[int, Outline]] = {}
        for shape, (number, outline) in zip(self.start, self.outlines.items(), strict=True):
            self._seen_at(fabric.outline_of(shape, self.zoom))[number] = outline

    def _seen_at(self, outline: Outline) -> dict[int, Outline]:
        return self._seen.setdefault(np.round(outline, 4).tobytes(), {})

    def read(self, objects: Sequence[fabric.Shape]) -> None:
        found, strange = dict[int, Outline](), list[Outline]()
        for outline in (fabric.outline_of(shape, self.zoom) for shape in objects):
            if known := [(n, exact) for n, exact in self._seen_at(outline).items() if n not in found]:
                found |= known[:1]
            elif not _is_stray(outline, self.zoom):
                strange.append(outline)
        left = {number: np.mean(outline, axis=0) for number, outline in self.outlines.items() if number not in found}
        # Shapes that are moved together keep their order on the canvas, and new ones come after them.
        moved = list(left) if len(strange) >= len(left) else _nearest(left, strange)
        for outline, number in zip(strange, [*moved, *(next(_new_numbers) for _ in strange)], strict=False):
            found[number] = self._seen_at(outline)[number] = outline
        self.outlines = dict(sorted(found.items()))


def _nearest(centres: Mapping[int, np.ndarray], outlines: Sequence[Outline]) -> list[int]:
    free, numbers = dict(centres), list[int]()
    for centre in (np.mean(outline, axis=0) for outline in outlines):
        distances = {number: float(np.hypot(*(own - centre))) for number, own in free.items()}
        numbers.append(min(distances, key=distances.__getitem__))
        del free[numbers[-1]]
    return numbers


def edit(project: Project, video: Video, outlines: Mapping[int, Outline], name: str, size: Size) -> dict[int, Outline]:
    """Outlines, by number, as the user has moved, resized, deleted and added to them. New ones get new numbers."""
    state, zoom = st.session_state, _zoom(video, size)
    style: dict[str, Any] = {"horizontal": True, "label_visibility": "collapsed", "key": f"tool {name}"}
    tool = st.radio("Shape", TOOLS, format_func=lambda key: TOOLS[key][0], **style)
    st.caption(TOOLS[tool][1])
    board: _Board | None = state.get(f"board {name}")
    if not board or board.outlines != outlines or board.key not in state:
        board = state[f"board {name}"] = _Board(zoom, dict(outlines))
    elif drawn := state[board.key].get("drawing"):
        board.read(drawn["raw"]["objects"])
    with st.container(gap=None):
        st.space(20)  # For the canvas's toolbar, which would cover the caption.
        picture = _picture(project, video, zoom, list(board.outlines.values()), False)
        _canvas(picture, "rect" if tool == "move" else tool, board.key, board.start)
        _toolbar()(data={"moving": tool == "move", "dragged": tool in ("rect", "circle"), "least": LEAST})
    return dict(board.outlines)
