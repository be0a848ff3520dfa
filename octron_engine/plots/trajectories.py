"""Paths over the picture, of one video or of several whose arenas are aligned."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import sample_colorscale
from pydantic import Field

from octron_engine.analysis.alignment import align
from octron_engine.analysis.selection import Selection, smoothed, thinned
from octron_engine.core.palette import video_colours
from octron_engine.plots.charts import Chart, Names, colour_bar, individual_colours, moments, text, with_breaks
from octron_engine.plots.picture import picture_axes
from octron_engine.trajectories.camera import camera_of
from octron_engine.trajectories.kinematics import bearing
from octron_engine.video.backdrops import Background
from octron_engine.video.reader import frame_times
from storage.errors import UserError
from storage.project import Project
from storage.setups import read_setup
from storage.videos import Video, find_video

Colouring = Literal["individual", "time", "speed", "heading", "curvature", "bend"]
Widening = Literal["fixed", "area", "speed"]
POINTS, CLICKABLE = 12_000, 1200  # More would make the browser slow.
SHADES, WIDTHS = 16, (1, 2, 3.5, 5.5)  # Few, since each combination is a line of its own.
BEND_SMOOTHING_S = 3 / 7
COLUMNS = {
    "speed": "speed_{}_s",
    "heading": "coalesce(heading_deg, course_deg)",
    "curvature": "curvature",
    "area": "area",
}
Trace = dict[str, Any]


def trajectories(
    project: Project,
    video: Video,
    individuals: Names = (),
    start_s: float | None = None,
    stop_s: float | None = None,
    colour_by: Colouring = "individual",
    width_by: Widening = "fixed",
    background: Background = "frame",
    history_s: Annotated[float, Field(gt=0)] | None = None,
    pool_with: Sequence[str] = (),
) -> Chart:
    """With `history_s`, only that long before the end is drawn, fading with age.

    `curvature` is the path's, and `bend` the body's, from the posture analysis.
    """
    videos = list(dict.fromkeys([video, *(find_video(project, name) for name in pool_with)]))
    first, setup = videos[0], read_setup(project, videos[0])
    if history_s:
        stop_s = setup.window(first)[1] if stop_s is None else stop_s
        start_s = max(start_s or 0, stop_s - history_s)
    selections = [Selection(project, own, individuals, start_s, stop_s) for own in videos]
    rows, note = _pooled(selections, list(dict.fromkeys((colour_by, width_by))))
    last = 0 if stop_s is None else max(int(np.searchsorted(frame_times(project, first), stop_s, "right")) - 1, 0)
    figure = picture_axes(project, first, background, last)
    colours = video_colours(project, first, rows.individual) | individual_colours(project, first)
    if colour_by == "individual":
        shades, shown = rows.individual.map(colours), set(rows.individual)
        for name in filter(shown.__contains__, colours):
            figure.add_scatter(x=[None], y=[None], mode="lines", name=text(name), line_color=colours[name])
    else:
        shades = _shades(figure, rows, colour_by, setup.unit)
    age = ((stop_s or 0) - rows.time_s) / history_s if history_s else 0 * rows.time_s
    figure.add_traces([*_lines(rows, shades, _widths(rows, width_by), age), *_clickable(rows, colours)])
    figure.update_layout(showlegend=True, legend={"itemclick": False, "itemdoubleclick": False})
    if len(videos) > 1:
        note += f" {len(videos)} videos are aligned to {first.name}."
    names = {axis: f"{axis}_{setup.unit}" for axis in "xyz"} | {"speed": COLUMNS["speed"].format(setup.unit)}
    return Chart(figure, rows.rename(columns=names), note.strip())


def _pooled(selections: Sequence[Selection], wanted: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """The rows to draw, placed in the first video's picture and unit."""
    project, videos = selections[0].project, [selection.video for selection in selections]
    first, *others = (read_setup(project, video) for video in videos)
    if any(other.is_3d != first.is_3d or ("speed" in wanted and other.unit != first.unit) for other in others):
        raise UserError("These videos are in different units, so their paths cannot be pooled. Give each a scale.")
    axes = ["x", "y", "z"] if first.is_3d else ["x", "y"]
    extra = [f"{COLUMNS[name].format(first.unit)} as {name}" for name in wanted if name in COLUMNS]
    tables, notes = [], []
    for selection, matrix in zip(selections, align(project, videos).transforms, strict=True):
        camera_of(project, selection.video).require_places()
        rows, note = thinned(selection, "kinematics", ", ".join(["stretch", *axes, *extra]), POINTS // len(videos))
        rows = rows.dropna(subset="x")
        if "bend" in wanted:
            bends = smoothed(selection, "postures", "curvature", BEND_SMOOTHING_S).rename(columns={"value": "bend"})
            rows = rows.merge(bends[["individual", "frame", "bend"]], "left")
        linear = matrix[:, :2]
        rows[["x", "y"]] = rows[["x", "y"]].to_numpy() @ linear.T + matrix[:, 2]
        rows[axes] *= first.scale
        if "heading" in rows:
            x, y = linear @ (np.cos(angle := np.radians(rows.heading)), np.sin(angle))
            rows["heading"] = bearing(np.arctan2(y, x))
        for name in {"curvature", "bend"} & set(rows):  # A mirrored arena exchanges left and right.
            rows[name] *= np.sign(np.linalg.det(linear))
        tables.append(rows.assign(video=selection.video.name))
        notes.append(note)
    return pd.concat(tables, ignore_index=True), max(notes)


def _shades(figure: go.Figure, rows: pd.DataFrame, colour_by: str, unit: str) -> pd.Series:
    """Each row's colour. The figure gets their scale."""
    values = rows["time_s" if colour_by == "time" else colour_by]
    top = float(np.nan_to_num(values.abs().quantile(0.99))) or 1.0
    scale, low, high, title = {
        "time": ("Viridis", values.min(), values.max() + 1e-9, "s"),
        "speed": ("Plasma", 0, top, f"{unit}/s"),
        "heading": ("Phase", 0, 360, "°"),
        "curvature": ("RdYlBu", -top, top, "rad/body"),
        "bend": ("RdYlBu", -top, top, "curvature"),
    }[colour_by]
    colour_bar(figure, scale, low, high, title)
    palette = dict(enumerate(sample_colorscale(scale, (np.arange(SHADES) + 0.5) / SHADES)))
    return np.floor((values - low) / (high - low) * SHADES).clip(0, SHADES - 1).map(palette).fillna("#999999")


def _widths(rows: pd.DataFrame, width_by: str) -> pd.Series:
    if width_by == "fixed" or not rows[width_by].max() > 0:
        return pd.Series(WIDTHS[1], rows.index)
    share = rows[width_by].fillna(0) / max(rows[width_by].quantile(0.99), 1e-9)
    return (share * len(WIDTHS)).astype(int).clip(0, len(WIDTHS) - 1).map(WIDTHS.__getitem__)


def _lines(rows: pd.DataFrame, shades: pd.Series, widths: pd.Series, age: pd.Series) -> Iterator[Trace]:
    """Plotly gives a line one colour and width, so each combination of them is a line of its own."""
    xy = rows[["x", "y"]].to_numpy(np.float32)
    joined = (rows.stretch == rows.stretch.shift(-1)) & (rows.video == rows.video.shift(-1))
    groups = rows[joined].groupby([shades, widths, np.ceil(5 - 4.99 * age) / 5]).groups
    for (shade, width, opacity), starts in groups.items():
        run = np.concatenate([[0], np.cumsum(np.diff(starts) > 1)])
        ends = np.flatnonzero(np.diff(run, append=run[-1] + 1)) + 1
        x, y = with_breaks(xy[np.insert(starts, ends, starts[ends - 1] + 1)], np.insert(run, ends, run[ends - 1])).T
        style = {"line": {"color": shade, "width": width}, "opacity": opacity, "hoverinfo": "skip", "showlegend": False}
        yield {"type": "scatter", "x": x, "y": y, "mode": "lines", **style}


def _clickable(rows: pd.DataFrame, colours: dict[str, str]) -> Iterator[Trace]:
    for (video, name), own in rows.iloc[:: len(rows) // CLICKABLE + 1].groupby(["video", "individual"]):
        style = {"marker": {"color": colours[name], "size": 9, "opacity": 0}, "showlegend": False}
        points = moments(video, own.frame, name) | {"hovertemplate": "frame %{customdata}"}
        yield {"type": "scatter", "x": own.x, "y": own.y, "mode": "markers", "name": text(name), **style, **points}
