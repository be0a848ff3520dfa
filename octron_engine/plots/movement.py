"""Figures of values over time, and of measures by animal and by group."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from pydantic import Field

from octron_engine.analysis.angles import means
from octron_engine.analysis.selection import Selection, aligned_to_stimuli, smoothed, thinned
from octron_engine.core.palette import colour, in_order
from octron_engine.plots.charts import Chart
from octron_engine.plots.style import ON_TOP, individual_colours, styled, text, with_breaks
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
    individuals: Sequence[str] = (),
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
            figure.add_scatter(x=x, y=y, customdata=frame, meta=video.name, **names, **style)
        beside = {"overlaying": "y", "side": "right", "showgrid": False, "tickmode": "auto"} if number else {}
        figure.update_layout({f"yaxis{number + 1}": {"title": title} | beside})
        tables.append(rows.drop(columns="stretch").assign(series=title))
    for at in (stimulus.time_s for stimulus in read_setup(project, video).stimuli):
        if tables[0].time_s.min() <= at <= tables[0].time_s.max():
            figure.add_shape(type="line", x0=at, x1=at, y0=0, y1=1, yref="paper", line={"dash": "dot", "width": 1})
    return Chart(figure.update_layout(showlegend=True, legend=ON_TOP), pd.concat(tables), note)


def time_bins(project: Project, video: Video, measure: str, individuals: Sequence[str] = ()) -> Chart:
    select = """select individual, start_s, value, unit from time_bins
        where concat_ws(': ', measure, detail) = $measure order by all"""
    rows, colours = (
        Selection(project, video, individuals).query(select, "time_bins", measure=measure),
        individual_colours(project, video),
    )
    unit = f" ({rows.unit[0]})" if len(rows) and rows.unit[0] else ""
    figure = styled(go.Figure(), "Start of the bin (s)", text(measure + unit), 330)
    for name, own in rows.groupby("individual"):
        figure.add_scatter(x=own.start_s, y=own.value, name=text(name), mode="lines+markers", line_color=colours[name])
    return Chart(
        figure.update_yaxes(rangemode="tozero"),
        rows,
        "Sums cover only the time tracked in each bin, and the last bin may be short.",
    )


def around_stimuli(
    project: Project,
    video: Video,
    stimulus: str,
    series: Series = "Speed",
    individuals: Sequence[str] = (),
    before_s: Annotated[float, Field(ge=0)] = 2,
    after_s: Annotated[float, Field(gt=0)] = 5,
) -> Chart:
    table, column, title = _series(project, video, series)
    rows = aligned_to_stimuli(Selection(project, video, individuals), table, column, stimulus, before_s, after_s)
    figure, colours = (
        styled(go.Figure(), text(f"Time from {stimulus} (s)"), title, 330),
        individual_colours(project, video),
    )
    for name, own in rows.groupby("individual"):
        figure.add_scatter(x=own.offset_s, y=own.value, name=text(name), line={"color": colours[name], "width": 1})
    mean = means(column, rows.value, rows.offset_s)
    figure.add_scatter(x=mean.index, y=mean, name="Mean of animals", line={"color": "#111", "width": 3})
    return Chart(
        figure.add_vline(0, line_dash="dot", line_width=1),
        rows,
        f"Each animal's mean over up to {rows.repeats.max() if len(rows) else 0} repeats.",
    )


def measures(project: Project, video: Video, individuals: Sequence[str] = ()) -> Chart:
    select = """select individual, concat_ws(': ', measure, detail) || if(unit = '', '', ' (' || unit || ')') as name,
        value from movement_measures"""
    rows = Selection(project, video, individuals).query(select, "movement_measures")
    wide = rows.pivot(index="individual", columns="name", values="value").reindex(
        index=in_order(rows.individual), columns=rows.name.unique()
    )
    return Chart(None, wide.rename_axis(columns=None).reset_index(), "Over the whole trial window.")


def groups(project: Project, measure: str, by: str, replicate: str | None = None, ranks: bool = False) -> Chart:
    from octron_engine.tables.compare import compare

    result = compare(project, measure, by, replicate, ranks)
    names = sorted(result.animals.group.unique())
    figure = styled(go.Figure(), text(by), text(measure + (f" ({result.unit})" if result.unit else "")), 420)
    for rows, title, size, opacity in (
        (result.animals, "Animals", 6, 0.35),
        (result.replicates, "Replicates (mean of their animals)", 14, 0.9),
    ):
        number, rank = rows.group.map(names.index), rows.groupby("group").replicate.rank(method="dense")
        x = number + 0.4 * (rank / (rank.groupby(rows.group).transform("max") + 1) - 0.5)
        marker = {"size": size, "opacity": opacity, "color": [colour(n + 1) for n in number]}
        figure.add_scatter(
            x=x,
            y=rows.value,
            mode="markers",
            name=title,
            marker=marker,
            text=rows.replicate.map(text),
            hovertemplate="%{text}: %{y:.4g}",
        )
    for number, name in enumerate(names):
        mean = result.replicates.value[result.replicates.group == name].mean()
        figure.add_shape(type="line", x0=number - 0.3, x1=number + 0.3, y0=mean, y1=mean)
    figure.update_xaxes(
        tickvals=list(range(len(names))),
        ticktext=list(map(text, names)),
        range=[-0.6, len(names) - 0.4],
        zeroline=False,
    )
    return Chart(figure, result.animals.assign(unit=result.unit), result.verdict)
