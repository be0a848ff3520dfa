"""Figures of how well parts go together."""

import pandas as pd
import plotly.graph_objects as go

from octron_engine.palette import colour
from octron_engine.plots.style import matrix, styled, text
from octron_engine.track.parts import PAPER_CORRELATION


def correlation_heatmap(correlations: pd.DataFrame, axis: str, first: str, second: str) -> go.Figure:
    table = correlations.pivot(index="first", columns="second", values=f"r_{axis}")
    style = {"colorscale": "RdBu_r", "zmin": -1, "zmax": 1, "colorbar": {"title": f"r in {axis}", "thickness": 12}}
    labelled = {"texttemplate": "%{z:.2f}"} if len(table) <= 8 else {}
    return styled(
        matrix(table.to_numpy(), list(table.index), list(table.columns), **style, **labelled), text(second), text(first)
    )


def paired_and_others(correlations: pd.DataFrame) -> go.Figure:
    figure = go.Figure()
    for number, (name, paired) in enumerate((("Same animal", True), ("Different animals", False))):
        values = correlations.r[correlations.paired == paired]
        figure.add_box(
            y=values, name=name, boxpoints="all", pointpos=0, marker_color=colour(number + 1), showlegend=False
        )
    return styled(figure, "", "Mean of r in x and y").add_hline(PAPER_CORRELATION, line_dash="dot", line_width=1)
