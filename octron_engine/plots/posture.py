"""Figures of midlines and of undulation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from octron_engine.analysis.selection import Selection
from octron_engine.plots.charts import Chart
from octron_engine.plots.space import picture_axes
from octron_engine.plots.style import individual_colours, styled, text
from storage import derived
from storage.project import Project
from storage.setups import read_setup
from storage.videos import find_video


def midlines(project: Project, video: str, time_s: float, individuals: Sequence[str] = ()) -> Chart:
    """The postures in the first frame from this time on, over that frame."""
    found = find_video(project, video)
    select = "select individual, frame, coiled, midline from postures where frame = (select min(frame) from postures)"
    rows = Selection(project, found, individuals, time_s - 1e-6).query(select, "postures")
    scale, frame, colours = (
        read_setup(project, found).scale,
        int(rows.frame[0]) if len(rows) else 0,
        individual_colours(project, found),
    )
    figure, points = picture_axes(project, found, "frame", frame).update_layout_images(opacity=1), []
    for row in rows.dropna(subset="midline").itertuples():
        x, y = np.reshape(row.midline, (-1, 2)).T * scale
        marker = {"size": [10] + [0] * (len(x) - 1), "color": "#f032e6", "opacity": 1}
        figure.add_scatter(
            x=x,
            y=y,
            name=text(row.individual),
            mode="lines+markers",
            line_color=colours[row.individual],
            marker=marker,
            customdata=[frame] * len(x),
            meta=found.name,
        )
        points += [(row.individual, frame, number, *place) for number, place in enumerate(zip(x, y, strict=True))]
    table = pd.DataFrame(points, columns=["individual", "frame", "point", "x", "y"])
    if len(table):
        low, high = table[["x", "y"]].min(), table[["x", "y"]].max()
        margin = 0.25 * (high - low).max()
        figure.update_xaxes(range=[low.x - margin, high.x + margin]).update_yaxes(
            range=[high.y + margin, low.y - margin]
        )
    coiled = f" Coiled: {', '.join(rows.individual[rows.coiled])}." if rows.coiled.any() else ""
    return Chart(figure.update_layout(height=330), table, f"Frame {frame}; the dot is the head.{coiled}")


def spectra(project: Project, video: str, individuals: Sequence[str] = ()) -> Chart:
    found = find_video(project, video)
    rows = Selection(project, found, individuals).query(
        "select individual, frequency_hz, power from spectra order by all", "spectra"
    )
    figure, colours = styled(go.Figure(), "Frequency (Hz)", "Power (°²/Hz)", 330), individual_colours(project, found)
    for name, own in rows.groupby("individual"):
        figure.add_scatter(x=own.frequency_hz, y=own.power, name=text(name), line_color=colours[name])
    return Chart(
        figure.update_yaxes(type="log"), rows, "" if len(rows) else "No animal has two seconds of unbroken posture."
    )


def peaks(project: Project) -> Chart:
    select = "select video, individual, value as peak_hz from posture_measures where measure = 'undulation peak'"
    tables = [
        Selection(project, video).query(select, "posture_measures")
        for video in derived.fresh_videos(project, "posture")
    ]
    rows = pd.concat(tables) if tables else pd.DataFrame(columns=["video", "individual", "peak_hz"])
    figure = styled(go.Figure(), "", "Peak frequency (Hz)", 330)
    figure.add_box(
        y=rows.peak_hz,
        name="Animals",
        boxpoints="all",
        pointpos=0,
        text=(rows.individual + ", " + rows.video).map(text),
        marker_color="#0b7285",
    )
    median = f", with a median of {rows.peak_hz.median():.2f} Hz" if rows.peak_hz.count() else ""
    return Chart(
        figure.update_yaxes(rangemode="tozero"),
        rows,
        f"{rows.peak_hz.count()} of {len(rows)} animals have a peak{median}.",
    )
