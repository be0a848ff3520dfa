"""Figures of values over time, and of measures by animal."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from pydantic import Field

from octron_engine.analysis.angles import means
from octron_engine.analysis.measures import UNMEASURED
from octron_engine.analysis.selection import Selection, aligned_to_stimuli, smoothed, thinned
from octron_engine.core.palette import in_order
from octron_engine.plots.charts import ON_TOP, Chart, Names, individual_colours, moments, styled, text, with_breaks
from octron_engine.trajectories.camera import camera_of
from storage.analysis_schemas import SHAPE_COMPONENTS
from storage.project import Project
from storage.setups import read_setup
from storage.videos import Video

# Title: table, column and unit. {} stands for px, mm or, in 3D without a scale, units.
SERIES = {
    "Speed": ("kinematics", "speed_{}_s", "{}/s"),
    "Acceleration": ("kinematics", "acceleration_{}_s2", "{}/s²"),
    "Nearest neighbour": ("kinematics", "nearest_{}", "{}"),
    "Immobile": ("kinematics", "immobile::int", "share"),
    "Head swing": ("postures", "swing_deg", "°"),
    "Swing amplitude": ("postures", "amplitude_deg", "°"),
    "Swing frequency": ("postures", "frequency_hz", "Hz"),
    "Heading": ("postures", "heading_deg", "°"),
    "Head angle": ("postures", "head_angle_deg", "°"),
    "Body curvature": ("postures", "curvature", "−1 to 1"),
    "Straightness": ("postures", "straightness", "0 to 1"),
    **{f"Shape PC{n}": ("shapes", f"pc{n}", "score") for n in range(1, SHAPE_COMPONENTS + 1)},
}
Series = Literal[*SERIES]  # type: ignore[valid-type]
POINTS, MOST_SMOOTHING_S = 4000, 2.0


def _series(project: Project, video: Video, name: str) -> tuple[str, str, str]:
    table, column, unit = (part.format(read_setup(project, video).unit) for part in SERIES[name])
    return table, column, f"{name} ({unit})"


def time_series(
    project: Project,
    video: Video,
    series: Annotated[Sequence[Series], Field(min_length=1, max_length=2)],
    individuals: Names = (),
    start_s: float | None = None,
    stop_s: float | None = None,
    smoothing_s: Annotated[float, Field(ge=0, le=MOST_SMOOTHING_S)] = 0,
) -> Chart:
    """A second series goes on an axis of its own, in grey."""
    selection, colours = Selection(project, video, individuals, start_s, stop_s), individual_colours(project, video)
    figure, tables = styled(go.Figure(), "Time (s)", height=330), []
    for number, name in enumerate(series):
        table, column, title = _series(project, video, name)
        rows, note = thinned(selection, table, f"stretch, {column} as value", POINTS)
        if smoothing_s:
            rows = rows.drop(columns="value").merge(smoothed(selection, table, column, smoothing_s))
            note = f"Smoothed with σ = {smoothing_s:g} s. {note}".strip()
        for individual, own in rows.groupby("individual"):
            values = own[["time_s", "value", "frame"]].to_numpy(float, na_value=np.nan)
            x, y, frame = with_breaks(values, own.stretch.to_numpy()).T
            line = {"color": "rgba(110,125,135,0.5)" if number else colours[individual], "width": 1.3}
            style = {"mode": "lines+markers", "line": line, "marker": {"size": 5, "opacity": 0}}
            names = {"name": text(name if number else individual), "yaxis": f"y{number + 1}"}
            figure.add_scatter(x=x, y=y, **moments(video.name, frame, individual), **names, **style)
        beside = {"overlaying": "y", "side": "right", "showgrid": False, "tickmode": "auto"} if number else {}
        figure.update_layout({f"yaxis{number + 1}": {"title": title} | beside})
        tables.append(rows.drop(columns="stretch").assign(series=title))
    for at in (stimulus.time_s for stimulus in read_setup(project, video).stimuli):
        if tables[0].time_s.min() <= at <= tables[0].time_s.max():
            figure.add_shape(type="line", x0=at, x1=at, y0=0, y1=1, yref="paper", line={"dash": "dot", "width": 1})
    return Chart(figure.update_layout(showlegend=True, legend=ON_TOP), pd.concat(tables), note)


def time_bins(project: Project, video: Video, measure: str, individuals: Names = ()) -> Chart:
    select = """select individual, start_s, value, unit, coverage from time_bins
        where concat_ws(': ', measure, detail) = $measure order by all"""
    rows = Selection(project, video, individuals).query(select, "time_bins", measure=measure)
    colours = individual_colours(project, video)
    unit = f" ({rows.unit[0]})" if len(rows) and rows.unit[0] else ""
    figure = styled(go.Figure(), "Start of the bin (s)", text(measure + unit), 330)
    for name, own in rows.groupby("individual"):
        figure.add_scatter(x=own.start_s, y=own.value, name=text(name), mode="lines+markers", line_color=colours[name])
    note = "Sums cover only the time in which the animal was seen, and the last bin may be short."
    return Chart(figure.update_yaxes(rangemode="tozero"), rows, note)


def around_stimuli(
    project: Project,
    video: Video,
    stimulus: str,
    series: Series = "Speed",
    individuals: Names = (),
    before_s: Annotated[float, Field(ge=0)] = 2,
    after_s: Annotated[float, Field(gt=0)] = 5,
) -> Chart:
    table, column, title = _series(project, video, series)
    rows = aligned_to_stimuli(Selection(project, video, individuals), table, column, stimulus, before_s, after_s)
    figure = styled(go.Figure(), text(f"Time from {stimulus} (s)"), title, 330)
    colours = individual_colours(project, video)
    for name, own in rows.groupby("individual"):
        figure.add_scatter(x=own.offset_s, y=own.value, name=text(name), line={"color": colours[name], "width": 1})
    mean = means(column, rows.value, rows.offset_s)
    figure.add_scatter(x=mean.index, y=mean, name="Mean of animals", line={"color": "#111", "width": 3})
    note = f"Each animal's mean over up to {rows.repeats.max() if len(rows) else 0} repeats."
    return Chart(figure.add_vline(0, line_dash="dot", line_width=1), rows, note)


def measures(project: Project, video: Video, individuals: Names = ()) -> Chart:
    select = """select individual, concat_ws(': ', measure, detail) || if(unit = '', '', ' (' || unit || ')') as name,
        measure, value, coverage from movement_measures"""
    rows = Selection(project, video, individuals).query(select, "movement_measures")
    wide = rows.pivot(index="individual", columns="name", values="value")
    wide = wide.reindex(index=in_order(rows.individual), columns=rows.name.unique())
    coverage = rows[rows.measure == "time merged"].set_index("individual").coverage
    wide.insert(0, "coverage", coverage)
    notes = ["Over the trial window. Coverage is the share of it in which the animal's place is known."]
    if not camera_of(project, video).withheld:
        notes += [why for measure, why in UNMEASURED.items() if (rows.coverage[rows.measure == measure] == 0).any()]
    return Chart(None, wide.rename_axis(columns=None).reset_index(), " ".join(notes))
