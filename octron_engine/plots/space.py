"""Maps drawn over the picture: occupancy, tuning and arenas."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from octron_engine.analysis import occupancy as maps
from octron_engine.analysis.alignment import align
from octron_engine.analysis.selection import Selection
from octron_engine.analysis.settings import Method, OccupancySettings
from octron_engine.core import geometry
from octron_engine.core.palette import colour
from octron_engine.plots.charts import Chart, Names, Videos, text
from octron_engine.plots.picture import picture_axes
from storage.errors import UserError
from storage.individuals import read_individuals
from storage.patterns import current_pattern_model
from storage.project import Project
from storage.setups import read_setup
from storage.videos import Video

Bins = Annotated[int, Field(ge=2, le=400)]
Sigma = Annotated[float, Field(ge=0, le=50)]
BINS = OccupancySettings().bins


def _heatmap(
    project: Project, videos: Sequence[Video], grid: maps.MapGrid, values: np.ndarray, name: str, top: float, note: str
) -> Chart:
    setup, figure = read_setup(project, videos[0]), picture_axes(project, videos[0])
    x, y, side = np.array([grid.x0 + grid.side / 2, grid.y0 + grid.side / 2, grid.side]) * setup.scale
    style = {"colorscale": "Viridis", "colorbar": {"title": name, "thickness": 12, "len": 0.8}}
    hover = {"hoverongaps": False, "hovertemplate": "%{z:.3g}<extra></extra>"}
    figure.add_heatmap(z=values, zmin=0, zmax=top, x0=x, y0=y, dx=side, dy=side, **style, **hover)
    table = grid.table(values, name)
    table[["x", "y"]] *= setup.scale
    table = table.rename(columns={axis: f"{axis}_{setup.unit}" for axis in "xy"})
    pooled = f" {len(videos)} videos are aligned to {videos[0].name}." if len(videos) > 1 else ""
    return Chart(figure, table, f"{note}{pooled}")


def occupancy(
    project: Project,
    videos: Videos,
    individuals: Names = (),
    start_s: float | None = None,
    stop_s: float | None = None,
    group: tuple[str, str] | None = None,
    bins: Bins = BINS,
    sigma: Sigma = maps.SIGMA,
    method: Method = "robust",
) -> Chart:
    """`group` is a metadata column and a value, of videos or of individuals."""
    if group:
        column, value = group
        if members := [name for name, own in read_individuals(project).items() if own.get(column) == value]:
            individuals = [name for name in members if name in (individuals or members)]
            if not individuals:
                raise UserError(f"None of these individuals has {column} {value}.")
        elif not (videos := [video for video in videos if read_setup(project, video).metadata.get(column) == value]):
            raise UserError(f"None of these videos has {column} {value}.")
    grid, seconds = maps.time_maps([Selection(project, video, individuals, start_s, stop_s) for video in videos], bins)
    total = seconds.get(0, np.zeros((grid.rows, grid.columns)))
    values = maps.smoothed(total, sigma, method)
    note = f"{total.sum():.5g} s of animals' time in all. Blank bins were not visited."
    return _heatmap(project, videos, grid, values, "seconds", np.nan_to_num(values).max(), note)


def tuning(
    project: Project, videos: Videos, skin: str, bins: Bins = BINS, sigma: Sigma = maps.SIGMA, method: Method = "robust"
) -> Chart:
    grid, seconds = maps.time_maps([Selection(project, video) for video in videos], bins, "patterns", "class")
    if not ((model := current_pattern_model(project)) and skin in model.classes().values()):
        raise UserError(f"No skin class is called {skin} now. Name the clusters on the Skin pattern page.")
    nothing = np.zeros((grid.rows, grid.columns))
    values = maps.tuning(seconds.get(skin, nothing), sum(seconds.values(), nothing), sigma, method)
    note = f"Share of the classified time in each bin spent as {skin}. Blank bins have no classified time."
    return _heatmap(project, videos, grid, values, "share", 1, note)


def arenas(project: Project, videos: Videos) -> Chart:
    figure, scale, rows = picture_axes(project, videos[0]), read_setup(project, videos[0]).scale, []
    for number, (video, matrix) in enumerate(zip(videos, align(project, videos).transforms, strict=True)):
        setup, style = read_setup(project, video), {"name": text(video.name), "marker_size": 10}
        ring = geometry.circle(**setup.boundary.model_dump()) if setup.boundary else ()
        for transform, dash, symbol in ((np.eye(2, 3), "dot", "circle-open"), (matrix, "solid", "circle")):
            look = {"line": {"color": colour(number), "dash": dash}, "marker_symbol": symbol}
            for points, mode in ((ring + ring[:1], "lines"), (setup.landmarks, "markers")):
                x, y = (np.reshape(points, (-1, 2)) @ transform[:, :2].T + transform[:, 2]).T * scale
                listed = dash == "solid" and (mode == "lines") == bool(ring)
                figure.add_scatter(x=x, y=y, mode=mode, showlegend=listed, **style, **look)
        rows.append((video.name, *matrix.ravel()))
    note = f"Dotted and hollow as filmed; solid once aligned to {videos[0].name}."
    return Chart(figure, pd.DataFrame(rows, columns=["video", *"abcdef"]), note)
