"""Figures of trials that were filmed by several cameras."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from octron_engine.analysis.selection import Selection, thinned
from octron_engine.plots.charts import Chart, Names, individual_colours, named_ticks, styled, text, with_breaks
from octron_engine.trajectories.camera import camera_of
from storage import cameras
from storage.errors import UserError
from storage.project import Project
from storage.setups import read_setup
from storage.tracked import result_of
from storage.videos import Video

POINTS = 12_000


def trajectories_3d(
    project: Project, video: Video, individuals: Names = (), start_s: float | None = None, stop_s: float | None = None
) -> Chart:
    setup, group = read_setup(project, video), cameras.read_group(project, video)
    if not setup.is_3d:
        raise UserError(f"{video.name} has no 3D tracks.")
    camera_of(project, video).require_places()
    selection = Selection(project, video, individuals, start_s, stop_s)
    rows, note = thinned(selection, "kinematics", "stretch, x, y, z", POINTS)
    rows[["x", "y", "z"]] *= setup.scale
    figure, colours = styled(go.Figure(), height=520), individual_colours(project, video)
    for name, own in rows.groupby("individual"):
        x, y, z, time = with_breaks(own[["x", "y", "z", "time_s"]].to_numpy(np.float32), own.stretch.to_numpy()).T
        style = {"mode": "lines", "line": {"color": colours[name], "width": 3}, "hovertemplate": "%{customdata:.2f} s"}
        figure.add_scatter3d(x=x, y=y, z=z, customdata=time, name=text(name), **style)
    # The orthogonal method's y and z are those of pictures, so they grow towards the viewer and downwards.
    turned = "yz" if group and not group.calibration else ""
    scene = {
        f"{axis}axis": {"title": f"{axis} ({setup.unit})", "autorange": "reversed" if axis in turned else True}
        for axis in "xyz"
    }
    eye = {"eye": {"x": 1.2, "y": -2.3, "z": 1.1}}
    figure.update_layout(scene=scene | {"aspectmode": "data", "camera": eye}, showlegend=True)
    note += " The centre of each animal's keypoints. Drag to turn it."
    return Chart(figure, rows.rename(columns={axis: f"{axis}_{setup.unit}" for axis in "xyz"}), note.strip())


def reprojection(project: Project, video: Video) -> Chart:
    report = cameras.last_report(project, result_of(project, video).video)
    if report is None:
        raise UserError(f"{video.name} was not made from several cameras.")
    names = [f"{'median' if q == 0.5 else f'p{q * 100:.0f}'}_px" for q in cameras.QUANTILES]
    rows = [view.model_dump(exclude={"px"}) | dict(zip(names, view.px, strict=False)) for view in report.errors]
    figure = styled(go.Figure(), y="Error (px)", height=380)
    for number, view in enumerate(report.errors):
        parts = zip(("lowerfence", "q1", "median", "q3", "upperfence"), view.px, strict=False)
        colour = "#0b7285" if view.used else "#e6194b"
        figure.add_box(x=[number], marker_color=colour, name="", **{key: [value] for key, value in parts})
    labels = [(view.camera or view.video) + " (left out)" * (not view.used) for view in report.errors]
    figure.update_xaxes(**named_ticks(labels), zeroline=False).update_yaxes(rangemode="tozero")
    note = "Median, quartiles, and 5th and 95th percentiles, before any point was left out."
    return Chart(figure.update_layout(showlegend=False), pd.DataFrame(rows), note)
