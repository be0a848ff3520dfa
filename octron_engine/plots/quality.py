"""Figures of how far tracks can be trusted: how well parts go together, and how sure the keypoints are."""

from typing import Literal

import pandas as pd
import plotly.graph_objects as go

from octron_engine.analysis.part_pairs import paired_against_others, part_correlations
from octron_engine.core.palette import colour
from octron_engine.plots.charts import Chart, matrix, named_ticks, styled, text
from octron_engine.tables.likelihoods import ALL, KEYPOINT_LIKELIHOOD, VIDEO_LIKELIHOOD, likelihoods, posed_videos
from octron_engine.track.parts import PAPER_CORRELATION
from storage.project import Project
from storage.tracked import tracked_videos
from storage.videos import Video


def part_heatmap(project: Project, video: Video, first: str, second: str, axis: Literal["x", "y"]) -> Chart:
    correlations = part_correlations(project, video, first, second)
    table = correlations.pivot(index="first", columns="second", values=f"r_{axis}")
    style = {"colorscale": "RdBu_r", "zmin": -1, "zmax": 1, "colorbar": {"title": f"r in {axis}", "thickness": 12}}
    labelled = {"texttemplate": "%{z:.2f}"} if len(table) <= 8 else {}
    figure = matrix(table.to_numpy(), list(table.index), list(table.columns), **style, **labelled)
    return Chart(styled(figure, text(second), text(first)), correlations)


def part_pairs(project: Project, first: str, second: str) -> Chart:
    """Pooled over every video that has both parts."""
    tables = [part_correlations(project, video, first, second) for video in tracked_videos(project)]
    pooled, figure, counts = pd.concat([table for table in tables if len(table)] or tables), go.Figure(), []
    for number, (name, paired) in enumerate((("Same animal", True), ("Different animals", False)), 1):
        values = pooled.r[pooled.paired == paired]
        figure.add_box(y=values, name=name, boxpoints="all", pointpos=0, marker_color=colour(number), showlegend=False)
        counts.append(values.count())
    styled(figure, "", "Mean of r in x and y").add_hline(PAPER_CORRELATION, line_dash="dot", line_width=1)
    test = paired_against_others(pooled)
    note = f"Mann-Whitney U = {test[0]:g}, p = {test[1]:.2g}, on {counts[0]} and {counts[1]} pairs." if test else ""
    return Chart(figure, pooled, note)


def keypoint_likelihood(project: Project, video: Video) -> Chart:
    rows = likelihoods(project, posed_videos(project, [video]))
    if rows.mean_likelihood.isna().all():
        return Chart(None, rows.drop(columns=["mean_likelihood", "flag"]), "These keypoints came with no likelihoods.")
    whole, each = rows.iloc[0], rows[rows.keypoint != ALL]
    names = each.keypoint if each.keypoint.is_unique else each.label + ": " + each.keypoint
    colours = ["#e03131" if flag else "#0b7285" for flag in each.flag]
    figure = go.Figure(go.Bar(y=each.mean_likelihood, marker_color=colours, hovertemplate="%{y:.3f}<extra></extra>"))
    figure.add_hline(KEYPOINT_LIKELIHOOD, line={"dash": "dot", "width": 1})
    figure.update_xaxes(**named_ticks(names))
    note = f"The video's mean is {whole.mean_likelihood:.3f}"
    note += f", below {VIDEO_LIKELIHOOD}: check its tracks." if whole.flag else "."
    note += f" Red keypoints are below {KEYPOINT_LIKELIHOOD:.2f}." if each.flag.any() else ""
    return Chart(styled(figure, y="Mean likelihood"), rows, note)
