"""Figures of midlines and of undulation."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from octron_engine.analysis.derivations import POSTURE, analysed_videos
from octron_engine.analysis.posture_tables import along
from octron_engine.analysis.selection import Selection, query_each
from octron_engine.plots.charts import ON_TOP, Chart, Names, individual_colours, moments, styled, text
from octron_engine.plots.picture import add_arrow, close_up_axes, picture_axes
from storage.project import Project
from storage.setups import read_setup
from storage.videos import Video

MARKS = {"Head": "#f032e6", "Neck": "#111111", "Tail": "#17becf"}
RHYTHMS = {"undulation peak": "Head swing", "body wave peak": "Body wave"}
_PEAKS = "select video, individual, measure, value as peak_hz from posture_measures where unit = 'Hz'"


def midlines(project: Project, video: Video, time_s: float, individuals: Names = ()) -> Chart:
    """The postures in the first frame from this time on, over that frame. Heading runs from the neck to the head."""
    select = "from postures where frame = (select min(frame) from postures)"
    rows = Selection(project, video, individuals, time_s - 1e-6).query(select, "postures")
    if rows.empty:
        return Chart(None, rows[["individual", "frame"]], f"There is no posture from {time_s:g} s on.")
    frame, known, scale = int(rows.frame[0]), rows.dropna(subset="midline"), read_setup(project, video).scale
    notes = [f"Frame {frame}."] + [
        f"{row.individual} is coiled." if row.coiled else f"The head of {row.individual} is too unsure to give."
        for row in rows[rows.midline.isna()].itertuples()
    ]
    if known.empty:
        figure = picture_axes(project, video, "frame", frame).update_layout_images(opacity=1)
        return Chart(figure.update_layout(height=360), rows[["individual", "frame", "coiled"]], " ".join(notes))
    lines = np.reshape(known.midline.tolist(), (len(known), -1, 2))
    figure, tables = close_up_axes(project, video, frame, lines.reshape(-1, 2)), []
    lines *= scale
    necks = along(lines, known.neck.to_numpy())
    for row, line, neck in zip(known.itertuples(), lines, necks, strict=True):
        x, y = line.T
        moment = moments(video.name, [frame] * len(x), row.individual)
        figure.add_scatter(x=x, y=y, name=text(row.individual), line_color="#ffd43b", showlegend=False, **moment)
        add_arrow(figure, line[0], line[0] + 0.6 * (line[0] - neck))
        columns = {"point": range(len(x)), "x": x, "y": y}
        tables.append(pd.DataFrame({"individual": row.individual, "frame": frame} | columns))
        notes.append(f"{row.individual} heads {row.heading_deg:.0f}°, with confidence {row.confidence:.2f}.")
    for (name, shade), points in zip(MARKS.items(), (lines[:, 0], necks, lines[:, -1]), strict=True):
        marker = {"color": shade, "size": 10, "line": {"color": "white", "width": 1}}
        figure.add_scatter(x=points[:, 0], y=points[:, 1], mode="markers", name=name, marker=marker)
    return Chart(figure, pd.concat(tables), " ".join(notes))


def spectra(project: Project, video: Video, individuals: Names = ()) -> Chart:
    selection, colours = Selection(project, video, individuals), individual_colours(project, video)
    rows = selection.query("select individual, frequency_hz, power from spectra order by all", "spectra")
    found = selection.query(f"{_PEAKS} and measure = 'undulation peak'", "posture_measures")
    peak_of = found.set_index("individual").peak_hz
    figure = styled(go.Figure(), "Frequency (Hz)", "Power (°²/Hz)", 330).update_layout(showlegend=True, legend=ON_TOP)
    for name, own in rows.groupby("individual"):
        peak = peak_of[name]
        title = f"{text(name)}: " + ("no clear peak" if np.isnan(peak) else f"{peak:.2f} Hz")
        figure.add_scatter(x=own.frequency_hz, y=own.power, name=title, line_color=colours[name])
        if not np.isnan(peak):
            figure.add_vline(peak, line={"color": colours[name], "dash": "dot", "width": 1})
    note = "" if len(rows) else "No animal has two seconds of unbroken posture."
    if len(rows) and selection.stride > 1:
        note = "Frames were skipped, so any peak could be the alias of a faster rhythm. Track every frame to find one."
    return Chart(figure.update_yaxes(type="log", dtick=1), rows, note)


def peaks(project: Project) -> Chart:
    rows = query_each(project, analysed_videos(project, POSTURE), _PEAKS, "posture_measures")
    figure, notes = styled(go.Figure(), "", "Peak frequency (Hz)", 330).update_yaxes(rangemode="tozero"), []
    style = {"boxpoints": "all", "pointpos": 0, "marker_color": "#0b7285", "width": 0.3, "showlegend": False}
    for measure, own in rows.groupby("measure", sort=False):
        who = (own.individual + ", " + own.video).map(text)
        figure.add_box(y=own.peak_hz, name=RHYTHMS[measure], text=who, **style)
        median = f", median {own.peak_hz.median():.2f} Hz" if own.peak_hz.count() else ""
        notes.append(f"{RHYTHMS[measure]}: a clear peak in {own.peak_hz.count()} of {len(own)}{median}.")
    return Chart(figure, rows, " ".join(notes))
