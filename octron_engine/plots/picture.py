"""Axes over a video's picture, whole or close up, and what is drawn on them."""

import base64
import math
from collections.abc import Iterable
from contextlib import suppress

import cv2
import numpy as np
import plotly.graph_objects as go

from octron_engine.core import shapes
from octron_engine.core.crops import rotated_crop
from octron_engine.plots.charts import BARE, ON_TOP, styled, text
from octron_engine.plots.panorama import panorama
from octron_engine.trajectories.camera import camera_of, ground
from octron_engine.video.backdrops import Background, backdrop
from octron_engine.video.reader import VideoReader
from storage.bounds import Extent
from storage.errors import UserError
from storage.masks import Mask
from storage.project import Project
from storage.setups import read_setup
from storage.videos import Video

UP = -math.pi / 2
CLOSE_UP_PIXELS = 360


def _axes(box: Extent, scale: float, unit: str, height: int) -> go.Figure:
    figure = styled(go.Figure(), f"x ({unit})", f"y ({unit})", height)
    common = BARE | {"constrain": "domain", "ticks": "outside"}
    x0, y0, across, down = (value * scale for value in box)
    figure.update_xaxes(range=[x0, x0 + across], **common)
    return figure.update_yaxes(range=[y0 + down, y0], scaleanchor="x", **common)


def jpeg_source(data: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(data).decode()


def _underlay(figure: go.Figure, jpeg: bytes, box: Extent, scale: float, opacity: float) -> None:
    place = dict(zip(("x", "y", "sizex", "sizey"), (value * scale for value in box), strict=True))
    figure.add_layout_image(
        source=jpeg_source(jpeg), sizing="stretch", opacity=opacity, layer="below", xref="x", yref="y", **place
    )


def picture_axes(project: Project, video: Video, background: Background = "frame", frame: int = 0) -> go.Figure:
    """Axes in the video's unit, over a faded picture, with its zones outlined. They lie on the background."""
    setup, box = read_setup(project, video), ground(project, video)
    figure = _axes(box, setup.scale, setup.unit, 470)
    if (matrices := camera_of(project, video).matrices) is not None:
        if jpeg := panorama(project, video, matrices, box, background, frame):
            _underlay(figure, jpeg, box, setup.scale, 0.45)
    elif not setup.is_3d and (path := backdrop(project, video, background, frame)):
        _underlay(figure, path.read_bytes(), Extent.picture(video), setup.scale, 0.45)
    for zone in setup.zones:
        corners = np.array(zone.outline) * setup.scale
        border = "M" + "L".join(f"{x:.5g},{y:.5g}" for x, y in corners) + "Z"
        figure.add_shape(type="path", path=border, line={"color": "#555", "width": 1, "dash": "dot"})
        top = {"x": corners[:, 0].mean(), "y": corners[:, 1].min(), "yanchor": "top"}
        figure.add_annotation(text=text(zone.name), showarrow=False, **top)
    return figure


def close_up_axes(project: Project, video: Video, frame: int, points: np.ndarray, heading: float = UP) -> go.Figure:
    """Axes around (n, 2) points, over that part of the frame with `heading` up. Without the video it is blank."""
    setup, centre = read_setup(project, video), middle(points)
    side = 2.5 * float(np.nanmax(np.hypot(*(points - centre).T))) + 4
    box = Extent(centre[0] - side / 2, centre[1] - side / 2, side, side)
    figure = _axes(box, setup.scale, setup.unit, 360)
    with suppress(UserError), VideoReader(project, video) as reader:
        crop = rotated_crop(reader.read(frame), centre, heading + np.pi / 2, side / CLOSE_UP_PIXELS, CLOSE_UP_PIXELS)
        _underlay(figure, cv2.imencode(".jpg", crop[..., ::-1])[1].tobytes(), box, setup.scale, 1)
    return figure.update_layout(showlegend=True, legend=ON_TOP)


def middle(points: np.ndarray) -> np.ndarray:
    return np.asarray((np.nanmin(points, axis=0) + np.nanmax(points, axis=0)) / 2)


def outline(masks: Iterable[Mask]) -> np.ndarray:
    """(n, 2) x, y along the masks' edges, with a row of NaN after each closed line."""
    from skimage.measure import find_contours

    lines = [
        np.vstack([line[:, ::-1] + (mask.x0 - 1, mask.y0 - 1), (np.nan, np.nan)])
        for mask in masks
        for line in find_contours(shapes.as_bytes(mask, 1), 0.5)
    ]
    return np.vstack(lines)


def add_arrow(figure: go.Figure, start: np.ndarray, end: np.ndarray) -> None:
    ends = dict(zip(("ax", "ay", "x", "y"), (*start, *end), strict=True))
    figure.add_annotation(**ends, axref="x", ayref="y", text="", arrowhead=2, arrowwidth=2, arrowcolor="#ffd43b")
