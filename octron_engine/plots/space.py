"""Figures drawn over the picture: trajectories, occupancy, tuning maps and arenas."""

import base64
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import sample_colorscale
from pydantic import Field

from octron_engine import geometry
from octron_engine.analysis import occupancy as maps
from octron_engine.analysis.alignment import align
from octron_engine.analysis.options import Method, OccupancySettings
from octron_engine.analysis.selection import Selection, thinned
from octron_engine.palette import colour
from octron_engine.plots.charts import Chart
from octron_engine.plots.style import individual_colours, styled, text, with_breaks
from octron_engine.video.backdrops import Background, backdrop
from octron_engine.video.reader import frame_times
from storage.bounds import reach
from storage.errors import UserError
from storage.individuals import read_individuals
from storage.project import Project
from storage.setups import read_setup
from storage.videos import Video, find_video

Colouring = Literal["individual", "time", "speed", "heading", "curvature"]
Widening = Literal["fixed", "area", "speed"]
Bins = Annotated[int, Field(ge=2, le=400)]
Sigma = Annotated[float, Field(ge=0, le=50)]
POINTS, CLICKABLE, SHADES, WIDTHS = 12_000, 1200, 16, (1, 2, 3.5, 5.5)
BINS = OccupancySettings().bins


def picture_axes(project: Project, video: Video, background: Background = "frame", frame: int = 0) -> go.Figure:
    """Axes in the video's unit, over a faded picture, with its zones outlined."""
    setup = read_setup(project, video)
    figure, scale = styled(go.Figure(), f"x ({setup.unit})", f"y ({setup.unit})", 470), setup.scale
    common = {"showgrid": False, "zeroline": False, "constrain": "domain", "ticks": "outside"}
    x0, y0, width, height = (value * scale for value in reach(project, video))
    figure.update_xaxes(range=[x0, x0 + width], **common)
    figure.update_yaxes(range=[y0 + height, y0], scaleanchor="x", **common)
    if not setup.is_3d and (path := backdrop(project, video, background, frame)):
        source = "data:image/jpeg;base64," + base64.b64encode(path.read_bytes()).decode()
        place = {"x": -0.5 * scale, "y": -0.5 * scale, "sizex": video.width * scale, "sizey": video.height * scale}
        figure.add_layout_image(
            source=source, sizing="stretch", opacity=0.45, layer="below", xref="x", yref="y", **place
        )
    for zone in setup.zones:
        corners = np.array(zone.outline) * scale
        figure.add_shape(
            type="path",
            path="M" + "L".join(f"{x:.5g},{y:.5g}" for x, y in corners) + "Z",
            line={"color": "#555", "width": 1, "dash": "dot"},
        )
        figure.add_annotation(
            x=corners[:, 0].mean(), y=corners[:, 1].min(), text=text(zone.name), showarrow=False, yanchor="top"
        )
    return figure


def trajectories(
    project: Project,
    video: str,
    individuals: Sequence[str] = (),
    start_s: float | None = None,
    stop_s: float | None = None,
    colour_by: Colouring = "individual",
    width_by: Widening = "fixed",
    background: Background = "frame",
    history_s: Annotated[float, Field(gt=0)] | None = None,
) -> Chart:
    """With `history_s`, only that long before the end is drawn, fading with age."""
    found = find_video(project, video)
    if history_s:
        stop_s = read_setup(project, found).window(found)[1] if stop_s is None else stop_s
        start_s = max(start_s or 0, stop_s - history_s)
    setup, selection = read_setup(project, found), Selection(project, found, individuals, start_s, stop_s)
    extra = {
        "speed": f"speed_{setup.unit}_s",
        "heading": "coalesce(heading_deg, course_deg)",
        "curvature": "curvature",
        "area": "area",
    }
    axes = ["x", "y", "z"] if setup.is_3d else ["x", "y"]
    wanted = [f"{extra[name]} as {name}" for name in dict.fromkeys((colour_by, width_by)) if name in extra]
    rows, note = thinned(selection, "kinematics", ", ".join(["stretch", *axes, *wanted]), POINTS)
    rows[axes] *= setup.scale
    last = 0 if stop_s is None else max(int(np.searchsorted(frame_times(project, found), stop_s, "right")) - 1, 0)
    figure, colours = picture_axes(project, found, background, last), individual_colours(project, found)
    # Plotly gives a line one colour and width, so each combination of a shade and a width is a line of its own.
    thickness = np.ones(len(rows), int)
    if width_by != "fixed" and rows[width_by].max() > 0:
        thickness = (
            (rows[width_by].fillna(0) / max(rows[width_by].quantile(0.99), 1e-9) * len(WIDTHS))
            .astype(int)
            .clip(0, len(WIDTHS) - 1)
            .to_numpy()
        )
    if colour_by == "individual":
        shades = rows.individual.map(colours)
    else:
        values = rows["time_s" if colour_by == "time" else colour_by]
        top = float(np.nan_to_num(values.abs().quantile(0.99))) or 1.0
        scale, low, high, title = {
            "time": ("Viridis", values.min(), values.max() + 1e-9, "s"),
            "speed": ("Plasma", 0, top, f"{setup.unit}/s"),
            "heading": ("Phase", 0, 360, "°"),
            "curvature": ("RdYlBu", -top, top, "rad/body"),
        }[colour_by]
        palette = dict(enumerate(sample_colorscale(scale, (np.arange(SHADES) + 0.5) / SHADES)))
        shades = np.floor((values - low) / (high - low) * SHADES).clip(0, SHADES - 1).map(palette).fillna("#999999")
        bar = {
            "colorscale": scale,
            "cmin": low,
            "cmax": high,
            "color": [low],
            "colorbar": {"title": title, "thickness": 12, "len": 0.8},
        }
        figure.add_scatter(x=[None], y=[None], mode="markers", marker=bar, showlegend=False)
    age = ((stop_s or 0) - rows.time_s) / history_s if history_s else 0 * rows.time_s
    xy, lines = rows[["x", "y"]].to_numpy(np.float32), []
    for (shade, width, opacity), starts in (
        rows[rows.stretch == rows.stretch.shift(-1)]
        .groupby([shades, pd.Series(thickness), np.ceil(5 - 4.99 * age) / 5])
        .groups.items()
    ):
        run = np.concatenate([[0], np.cumsum(np.diff(starts) > 1)])
        at = np.insert(starts, ends := np.flatnonzero(np.diff(run, append=run[-1] + 1)) + 1, starts[ends - 1] + 1)
        x, y = with_breaks(xy[at], np.insert(run, ends, run[ends - 1])).T
        lines.append(
            {
                "type": "scatter",
                "x": x,
                "y": y,
                "mode": "lines",
                "line": {"color": shade, "width": WIDTHS[width]},
                "opacity": opacity,
                "hoverinfo": "skip",
                "showlegend": False,
            }
        )
    for name, own in rows.iloc[:: len(rows) // CLICKABLE + 1].groupby("individual"):
        style = {
            "marker": {"color": colours[name], "size": 9, "opacity": 0},
            "hovertemplate": "frame %{customdata}",
            "showlegend": False,
        }
        lines.append(
            {
                "type": "scatter",
                "x": own.x,
                "y": own.y,
                "mode": "markers",
                "name": text(name),
                "customdata": own.frame,
                "meta": found.name,
                **style,
            }
        )
    shown = set(rows.individual) if colour_by == "individual" else set()
    lines += [
        {
            "type": "scatter",
            "x": [None],
            "y": [None],
            "mode": "lines",
            "name": text(name),
            "line": {"color": colours[name]},
        }
        for name in colours
        if name in shown
    ]
    figure.add_traces(lines).update_layout(showlegend=True, legend={"itemclick": False, "itemdoubleclick": False})
    return Chart(
        figure, rows.rename(columns={axis: f"{axis}_{setup.unit}" for axis in axes} | {"speed": extra["speed"]}), note
    )


def _heatmap(
    project: Project, videos: Sequence[Video], grid: maps.Grid, values: np.ndarray, name: str, top: float, note: str
) -> Chart:
    setup, figure = read_setup(project, videos[0]), picture_axes(project, videos[0])
    scale = setup.scale
    place = {
        "x0": (grid.x0 + grid.side / 2) * scale,
        "y0": (grid.y0 + grid.side / 2) * scale,
        "dx": grid.side * scale,
        "dy": grid.side * scale,
    }
    bar = {"title": name, "thickness": 12, "len": 0.8}
    figure.add_heatmap(
        z=values,
        zmin=0,
        zmax=top,
        colorscale="Viridis",
        colorbar=bar,
        hoverongaps=False,
        hovertemplate="%{z:.3g}<extra></extra>",
        **place,
    )
    table = grid.table(values, name)
    table[["x", "y"]] *= scale
    pooled = f" {len(videos)} videos are aligned to {videos[0].name}." if len(videos) > 1 else ""
    return Chart(
        figure,
        table.rename(columns={"x": f"x_{setup.unit}", "y": f"y_{setup.unit}"}),
        f"{note} Blank bins were not visited.{pooled}",
    )


def occupancy(
    project: Project,
    videos: Annotated[Sequence[str], Field(min_length=1)],
    individuals: Sequence[str] = (),
    start_s: float | None = None,
    stop_s: float | None = None,
    group: tuple[str, str] | None = None,
    bins: Bins = BINS,
    sigma: Sigma = maps.SIGMA,
    method: Method = "robust",
) -> Chart:
    """`group` is a metadata column and a value, of videos or of individuals."""
    found = [find_video(project, name) for name in videos]
    if group:
        members = [name for name, values in read_individuals(project).items() if values.get(group[0]) == group[1]]
        individuals = members or individuals
        found = (
            found
            if members
            else [video for video in found if read_setup(project, video).metadata.get(group[0]) == group[1]]
        )
        if not found:
            raise UserError(f"None of these videos has {group[0]} {group[1]}.")
    grid, seconds = maps.time_maps([Selection(project, video, individuals, start_s, stop_s) for video in found], bins)
    total = seconds.get(0, np.zeros((grid.rows, grid.columns)))
    values = maps.smoothed(total, sigma, method)
    return _heatmap(
        project,
        found,
        grid,
        values,
        "seconds",
        np.nan_to_num(values).max(),
        f"{total.sum():.5g} s of animals' time in all.",
    )


def tuning(
    project: Project,
    videos: Annotated[Sequence[str], Field(min_length=1)],
    skin: str,
    bins: Bins = BINS,
    sigma: Sigma = maps.SIGMA,
    method: Method = "robust",
) -> Chart:
    found = [find_video(project, name) for name in videos]
    grid, seconds = maps.time_maps([Selection(project, video) for video in found], bins, "patterns", "class")
    nothing = np.zeros((grid.rows, grid.columns))
    values = maps.tuning(seconds.get(skin, nothing), sum(seconds.values(), nothing), sigma, method)
    return _heatmap(
        project, found, grid, values, "share", 1, f"Share of the classified time in each bin spent as {skin}."
    )


def arenas(project: Project, videos: Annotated[Sequence[str], Field(min_length=1)]) -> Chart:
    found = [find_video(project, name) for name in videos]
    figure, scale, rows = picture_axes(project, found[0]), read_setup(project, found[0]).scale, []
    for number, (video, matrix) in enumerate(zip(found, align(project, found).transforms, strict=True)):
        setup, style = (
            read_setup(project, video),
            {"name": text(video.name), "line_color": colour(number), "marker_size": 10},
        )
        ring = geometry.circle(**setup.boundary.model_dump()) if setup.boundary else ()
        for points, mode in ((ring + ring[:1], "lines"), (setup.landmarks, "markers")):
            x, y = (np.reshape(points, (-1, 2)) @ matrix[:, :2].T + matrix[:, 2]).T * scale
            figure.add_scatter(x=x, y=y, mode=mode, showlegend=mode == "lines", **style)
        rows.append((video.name, *matrix.ravel()))
    return Chart(
        figure, pd.DataFrame(rows, columns=["video", *"abcdef"]), f"Each arena in the picture of {found[0].name}."
    )
