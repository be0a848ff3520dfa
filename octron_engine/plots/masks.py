"""Figures of the masks themselves: one animal close up, and outlines over time."""

import math
from typing import Annotated

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from plotly.colors import sample_colorscale
from pydantic import Field

from octron_engine.analysis.derivations import POSTURE
from octron_engine.analysis.selection import Selection
from octron_engine.core.palette import colour
from octron_engine.plots.charts import Chart, Names, colour_bar, text
from octron_engine.plots.picture import UP, add_arrow, close_up_axes, middle, outline, picture_axes
from octron_engine.trajectories.camera import camera_of
from storage import derived, results
from storage.errors import UserError
from storage.project import Project
from storage.setups import read_setup
from storage.tracked import result_of
from storage.videos import Video

OUTLINES = 12
_SEEN = "from kinematics where not (interpolated or merged or inferred)"


def _with_masks(selection: Selection, moments: pd.DataFrame) -> pd.DataFrame:
    """A row with a `mask` for each part of each (individual, frame) of `moments`."""
    project, video = selection.project, selection.video
    if moments.empty:
        raise UserError(f"None of these animals is seen at that time in {video.name}.")
    with results.steady(project, video):
        segmentation = result_of(project, video)
        columns = ["frame", "individual", "label", "detection"]
        tracks = results.read_tracks(project, video, columns, frames=(moments.frame.min(), moments.frame.max()))
    segmentation.require_masks()
    tracks = tracks.filter(pc.field("frame").isin(moments.frame.unique())).drop_null()
    rows = tracks.to_pandas().merge(moments).sort_values(["frame", "detection"])
    return rows.assign(mask=list(segmentation.masks(rows.detection.to_numpy(np.int64))))


def _table(lines: dict[str, np.ndarray], key: str, unit: str) -> pd.DataFrame:
    tables = {name: pd.DataFrame(line, columns=[f"x_{unit}", f"y_{unit}"]) for name, line in lines.items()}
    return pd.concat(tables, names=[key]).dropna().reset_index(key).reset_index(drop=True)


def _heading(selection: Selection, frame: int, of_parts: float) -> float:
    """In radians: from body to head or, as for shapes and skins, from the midline's tail to its head."""
    project, video = selection.project, selection.video
    if (math.isnan(of_parts) or read_setup(project, video).heads) and derived.is_current(project, video, POSTURE):
        select = "select atan2(head_y - tail_y, head_x - tail_x) as angle from postures where frame = $frame"
        return float(selection.query(select, "postures", frame=frame).angle.astype(float).mean())
    return math.radians(of_parts)


def close_up(project: Project, video: Video, individual: str, time_s: float = 0, head_up: bool = False) -> Chart:
    """The first frame from this time on that shows the animal, with its parts outlined and its heading."""
    selection, setup = Selection(project, video, [individual], time_s - 1e-6), read_setup(project, video)
    select = f"select individual, frame, heading_deg {_SEEN} order by frame limit 1"
    rows = _with_masks(selection, selection.query(select, "kinematics"))
    frame = int(rows.frame.iloc[0])
    rolled = np.angle(camera_of(project, video).factor(frame, np.array(rows["mask"].iloc[0].centroid)), deg=True)
    heading = _heading(selection, frame, float(rows.heading_deg.iloc[0] - rolled))
    up = heading if head_up and not math.isnan(heading) else UP
    lines = {str(label): outline(own["mask"]) for label, own in rows.groupby("label")}
    points = np.vstack(list(lines.values()))
    figure, centre, turn = close_up_axes(project, video, frame, points, up), middle(points), UP - up
    matrix = np.array([[math.cos(turn), math.sin(turn)], [-math.sin(turn), math.cos(turn)]])
    lines = {label: (centre + (line - centre) @ matrix) * setup.scale for label, line in lines.items()}
    for number, (label, (x, y)) in enumerate((label, line.T) for label, line in lines.items()):
        figure.add_scatter(x=x, y=y, mode="lines", name=text(label), line={"color": colour(number + 5), "width": 1.5})
    note = f"Frame {frame}. Its head is not known here: that takes a head part, or a midline from the posture analysis."
    if not math.isnan(heading):
        along = np.nanmax(np.hypot(*(points - centre).T)) * np.array([np.cos(heading + turn), np.sin(heading + turn)])
        add_arrow(figure, (centre - along / 2) * setup.scale, (centre + along / 2) * setup.scale)
        note = f"Frame {frame}. The body points to {round(math.degrees(heading)) % 360}°, clockwise from the x axis."
    return Chart(figure, _table(lines, "label", setup.unit), note)


def outlines(
    project: Project,
    video: Video,
    individuals: Names = (),
    start_s: float | None = None,
    stop_s: float | None = None,
    count: Annotated[int, Field(ge=2, le=100)] = OUTLINES,
) -> Chart:
    """The masks of `count` evenly spaced frames, coloured by time."""
    selection, setup = Selection(project, video, individuals, start_s, stop_s), read_setup(project, video)
    (camera := camera_of(project, video)).require_places()
    select = f"""select individual, frame, time_s {_SEEN}
        and frame in (select unnest(quantile_disc(distinct frame, {np.linspace(0, 1, count).tolist()})) {_SEEN})"""
    rows = _with_masks(selection, selection.query(select, "kinematics"))
    figure, lines = picture_axes(project, video, "mean"), {}
    low, high = rows.time_s.min(), rows.time_s.max() + 1e-9
    colour_bar(figure, "Viridis", low, high, "s")
    for (frame, time_s), own in rows.groupby(["frame", "time_s"]):
        lines[str(frame)] = line = camera.place(frame, outline(own["mask"])) * setup.scale
        (shade,) = sample_colorscale("Viridis", [(time_s - low) / (high - low)])
        style = {"line": {"color": shade, "width": 1.5}, "name": f"frame {frame}", "showlegend": False}
        figure.add_scatter(x=line[:, 0], y=line[:, 1], mode="lines", hoverinfo="name", **style)
    return Chart(figure, _table(lines, "frame", setup.unit), f"{len(lines)} frames, spread over the chosen time.")
