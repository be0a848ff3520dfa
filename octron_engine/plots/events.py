"""Figures of events, whoever or whatever found them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from octron_engine.behaviour import summary
from octron_engine.core.palette import colour
from octron_engine.plots.charts import BARE, ON_TOP, Chart, Videos, moments, named_ticks, styled, text
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video

MOST_ROWS = 60


def _events(project: Project, videos: Sequence[Video]) -> tuple[pd.DataFrame, str]:
    events, warnings = summary.current_events(project, videos)
    if events.empty:
        raise UserError(warnings[0] if warnings else "There are no events yet.")
    return events, " ".join(warnings)


def _titles(table: pd.DataFrame) -> list[str]:
    return [
        f"{behavior}{': ' * bool(subject)}{subject}{' with ' * bool(partner)}{partner} ({source})"
        for source, behavior, subject, partner in table[summary.KIND].fillna("").to_numpy()
    ]


def _rows(figure: go.Figure, titles: list[str], x: str) -> go.Figure:
    styled(figure, x, height=100 + 30 * len(titles)).update_layout(showlegend=False)
    return figure.update_yaxes(**named_ticks(titles), **BARE, range=[len(titles) - 0.5, -0.5])


def event_ethogram(project: Project, video: Video) -> Chart:
    events, note = _events(project, [video])
    kinds = list(events.groupby(np.array(_titles(events))))
    figure, behaviors = go.Figure(), sorted(set(events.behavior))
    for row, (title, own) in enumerate(kinds[:MOST_ROWS]):
        states, points = own[own.duration_s > 0], own[own.duration_s == 0]
        shade, shared = colour(behaviors.index(own.behavior.iloc[0]) + 1), {"name": text(title)}
        bars = shared | {"orientation": "h", "width": 0.7, "marker_color": shade}
        bars |= moments(video.name, states.start_frame, states.subject, states.partner)
        edge = {"color": shade, "width": 0.5}
        figure.add_bar(base=states.start_s, x=states.duration_s, y=[row] * len(states), marker_line=edge, **bars)
        diamonds = shared | {"mode": "markers", "marker": {"symbol": "diamond", "size": 9, "color": shade}}
        diamonds |= moments(video.name, points.start_frame, points.subject, points.partner)
        figure.add_scatter(x=points.start_s, y=[row] * len(points), **diamonds)
    _rows(figure, [str(title) for title, _ in kinds[:MOST_ROWS]], "Time (s)").update_layout(barmode="overlay")
    cut = f"The first {MOST_ROWS} rows are drawn; the data has all. " if len(kinds) > MOST_ROWS else ""
    return Chart(figure.update_xaxes(range=[0, video.duration_s]), events, cut + note)


def time_budget(project: Project, video: Video) -> Chart:
    events, note = _events(project, [video])
    table = summary.time_budget(project, video, events)
    shown, behaviors = table.iloc[np.argsort(_titles(table))[:MOST_ROWS]], sorted(set(events.behavior))
    bars = go.Bar(
        x=100 * shown.share,
        textposition=["inside" if share > shown.share.max() / 2 else "outside" for share in shown.share],
        orientation="h",
        marker_color=[colour(behaviors.index(name) + 1) for name in shown.behavior],
        text=[f"{count} × · {total:.1f} s" for count, total in zip(shown.events, shown.total_s, strict=True)],
    )
    figure = _rows(go.Figure(bars), _titles(shown), "Share of the trial (%)").update_xaxes(rangemode="tozero")
    return Chart(figure, table, f"Shares are of the whole trial, whether or not all of it was labelled. {note}".strip())


def event_durations(project: Project, videos: Videos) -> Chart:
    events, note = _events(project, videos)
    states, figure = events[events.duration_s > 0], styled(go.Figure(), "Duration (s)", "Events")
    for number, ((behavior, source), own) in enumerate(states.groupby(["behavior", "source"])):
        name = text(f"{behavior} ({source}): median {own.duration_s.median():.2f} s")
        figure.add_histogram(x=own.duration_s, name=name, marker_color=colour(number + 1), opacity=0.6, nbinsx=40)
    figure.update_layout(barmode="overlay", showlegend=True, legend=ON_TOP)
    return Chart(figure, states, note)
