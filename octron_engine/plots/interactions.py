"""Figures of the distance between two animals, and of how well rules on it agree with people."""

from typing import Annotated, Literal

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots
from pydantic import Field

from octron_engine.behaviour import scoring
from octron_engine.behaviour.bouts import apply_rule
from octron_engine.behaviour.distances import animals_of
from octron_engine.behaviour.settings import Grid, Measure, Rule
from octron_engine.behaviour.sweep import best, sweep
from octron_engine.behaviour.truth import read_truths
from octron_engine.core.intervals import flags_of
from octron_engine.core.palette import colour
from octron_engine.plots.charts import ON_TOP, Chart, Videos, matrix, moments, styled, text
from octron_engine.video.reader import frame_times
from storage.errors import UserError
from storage.project import Project
from storage.setups import read_setup
from storage.videos import Video

MOST_POINTS, BINS = 4000, 60
Measures = Annotated[dict[str, Measure], Field(min_length=1, max_length=8)]
Metric = Literal[
    "f1",
    "accuracy",
    "precision",
    "recall",
    "specificity",
    "correct",
    "wrong",
    "missed",
    "duplicate",
    "to_watch",
    "event_precision",
    "event_recall",
]


def _unit(project: Project, video: Video) -> str:
    return read_setup(project, video).own_unit


def distance_series(project: Project, video: Video, measure: Measure, rule: Rule) -> Chart:
    distance = animals_of(project, video).distance(measure)
    table = pd.DataFrame({"frame": range(len(distance)), "time_s": frame_times(project, video), "distance": distance})
    table["in_bout"] = flags_of(apply_rule(distance, rule), len(distance))
    every = len(table) // MOST_POINTS + 1
    shown, figure = table[::every], styled(go.Figure(), "Time (s)", f"Distance ({_unit(project, video)})", 260)
    for name, values, shade in (("Distance", shown.distance, 19), ("Bouts", shown.distance.where(shown.in_bout), 0)):
        line = {"color": colour(shade), "width": 1 if shade else 2}
        figure.add_scatter(
            x=shown.time_s, y=values, name=name, line=line, **moments(video.name, shown.frame, *measure.pair)
        )
    figure.add_hline(rule.max_distance, line_dash="dot").update_layout(legend=ON_TOP)
    return Chart(figure, table, f"One frame in {every} is drawn; the data has all." if every > 1 else "")


def distance_distribution(project: Project, videos: Videos, measures: Measures, labels: list[str]) -> Chart:
    """The frames with `labels`, beside the watched frames without them or, if none was watched, beside all frames."""
    unit = _unit(project, videos[0])
    groups = {"All frames": {video: np.ones(video.frame_count, bool) for video in videos}}
    if labels:
        truths = read_truths(project, videos, labels, next(iter(measures.values())).pair)
        during = {video: flags_of(truth.events, video.frame_count) for video, truth in truths.items()}
        background = {video: truth.watched & ~during[video] for video, truth in truths.items()}
        groups = {"Background": background} if any(map(np.any, background.values())) else groups
        groups["Labelled"] = during
    titles = list(map(text, measures)) if len(measures) > 1 else None
    figure, tables = make_subplots(1, len(measures), shared_yaxes=True, subplot_titles=titles), []
    for column, (strategy, measure) in enumerate(measures.items(), 1):
        values = {
            name: np.concatenate([animals_of(project, video).distance(measure)[own] for video, own in frames.items()])
            for name, frames in groups.items()
        }
        values = {name: own[~np.isnan(own)] for name, own in values.items()}
        edges = np.histogram_bin_edges(np.concatenate(list(values.values())), BINS)
        for (name, own), shade in zip(values.items(), (19, 0), strict=False):
            counts = np.histogram(own, edges)[0]
            bins = {f"from_{unit}": edges[:-1], f"to_{unit}": edges[1:], "frames": counts}
            tables.append(pd.DataFrame({"strategy": strategy, "group": name} | bins))
            style = {"marker_color": colour(shade), "opacity": 0.6, "showlegend": column == 1, "legendgroup": name}
            middles, share = (edges[1:] + edges[:-1]) / 2, 100 * counts / max(len(own), 1)
            figure.add_bar(x=middles, y=share, name=name, row=1, col=column, **style)
    styled(figure, f"Distance ({unit})", height=260)
    figure.update_layout(barmode="overlay", bargap=0, yaxis_title="Frames (%)")
    return Chart(figure, pd.concat(tables, ignore_index=True))


def event_confusion(project: Project, videos: Videos, measure: Measure, rule: Rule, labels: list[str]) -> Chart:
    """A rule's confusion matrix by frame, where the labels allow one. The data has every score."""
    truths = read_truths(project, videos, labels, measure.pair)
    bouts = {video: apply_rule(animals_of(project, video).distance(measure), rule) for video in truths}
    counts, notes = scoring.score_bouts(bouts, truths)
    table = scoring.score_table({"value": counts.scores()})
    cells = np.array([[counts.true_positive, counts.false_negative], [counts.false_positive, counts.true_negative]])
    if not cells.any():
        return Chart(None, table.dropna(), " ".join(notes))
    shares = cells / np.maximum(cells.sum(axis=1, keepdims=True), 1)
    style = {"colorscale": "Blues", "showscale": False, "zmin": 0, "zmax": 1}
    written = {"text": cells, "texttemplate": "%{text:,} frames<br>%{z:.1%}"}
    figure = matrix(shares, ["Labelled", "Not labelled"], ["In a bout", "Not in a bout"], **style, **written)
    return Chart(styled(figure, height=260), table, " ".join(notes))


def rule_sweep(
    project: Project, videos: Videos, measures: Measures, labels: list[str], grid: Grid, metric: Metric = "f1"
) -> Chart:
    table, notes = sweep(project, videos, measures, labels, grid)
    if table[metric].isna().all():
        raise UserError(f"These labels give no {metric}. Point events are scored by event: choose such a score.")
    panels, margins = sorted(set(table.min_frames)), sorted(set(table.margin))
    figure = make_subplots(1, len(panels), shared_yaxes=True, subplot_titles=[f"{n} frames or more" for n in panels])
    for (strategy, least, margin), own in table.groupby(["strategy", "min_frames", "margin"]):
        name, dash = text(f"{strategy}, margin {margin}"), ("solid", "dot", "dash")[margins.index(margin) % 3]
        style = {"mode": "lines+markers", "line": {"color": colour(list(measures).index(strategy)), "dash": dash}}
        legend = {"name": name, "legendgroup": name, "showlegend": bool(least == panels[0])}
        figure.add_scatter(x=own.max_distance, y=own[metric], row=1, col=panels.index(least) + 1, **style, **legend)
    top = best(table)
    styled(figure, f"Maximum distance ({_unit(project, videos[0])})", height=360).update_layout(yaxis_title=metric)
    winner = f"{top.strategy}, nearer than {top.max_distance:g} for {top.min_frames} frames, margin {top.margin}"
    return Chart(figure, table, " ".join([f"Best F1: {winner}.", *notes]))
