"""Trajectories and occupancy, drawn over the picture."""

import base64
from collections.abc import Mapping

import cv2
import numpy as np
import plotly.graph_objects as go
import pyarrow as pa

from octron_engine.analysis.space import Occupancy
from octron_engine.plots.style import styled, text
from octron_engine.video.container import Image
from storage.videos import Video

BACKDROP_SIDE = 1000


def _picture_axes(video: Video, backdrop: Image | None) -> go.Figure:
    figure = styled(go.Figure(), "x (px)", "y (px)", 480)
    common = {"showgrid": False, "zeroline": False, "constrain": "domain", "ticks": "outside"}
    figure.update_xaxes(range=[-0.5, video.width - 0.5], **common)
    figure.update_yaxes(range=[video.height - 0.5, -0.5], scaleanchor="x", **common)
    if backdrop is not None:
        scale = min(1.0, BACKDROP_SIDE / max(backdrop.shape))
        small = cv2.resize(backdrop[..., ::-1], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        source = "data:image/jpeg;base64," + base64.b64encode(cv2.imencode(".jpg", small)[1].tobytes()).decode()
        place = {"x": -0.5, "y": -0.5, "sizex": video.width, "sizey": video.height, "xref": "x", "yref": "y"}
        figure.add_layout_image(source=source, sizing="stretch", opacity=0.4, layer="below", **place)
    return figure


def trajectories(video: Video, paths: pa.Table, colours: Mapping[str, str], backdrop: Image | None = None) -> go.Figure:
    figure = _picture_axes(video, backdrop)
    rows = dict(iter(paths.to_pandas().groupby("individual")))
    for name in (name for name in colours if name in rows):
        breaks = np.flatnonzero(np.diff(rows[name]["stretch"])) + 1
        x, y, time, frame = np.insert(
            rows[name][["x", "y", "time_s", "frame"]].to_numpy(float), breaks, np.nan, axis=0
        ).T
        figure.add_scatter(
            x=x,
            y=y,
            customdata=np.stack([time, frame], axis=1),
            mode="lines",
            line={"color": colours[name], "width": 1.5},
            name=text(name),
            hovertemplate="%{customdata[0]:.2f} s, frame %{customdata[1]}<br>x %{x:.1f}, y %{y:.1f}",
        )
    return figure.update_layout(showlegend=True)


def occupancy_map(video: Video, occupancy: Occupancy, backdrop: Image | None = None) -> go.Figure:
    first = occupancy.side / 2 - 0.5
    return _picture_axes(video, backdrop).add_heatmap(
        z=occupancy.seconds,
        **{"x0": first, "y0": first, "dx": occupancy.side, "dy": occupancy.side},
        zmin=0,
        zmax=np.nan_to_num(occupancy.seconds).max(),
        colorscale="Viridis",
        colorbar={"title": "s", "thickness": 12, "len": 0.8},
        hoverongaps=False,
        hovertemplate="%{z:.3g} s<extra></extra>",
    )
