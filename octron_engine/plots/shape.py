"""Figures of shape components."""

from typing import Annotated

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots
from pydantic import Field

from octron_engine.analysis.shape import EXTREMES, against_speed, read_basis
from octron_engine.core.palette import colour
from octron_engine.plots.charts import Chart, moments, styled, text
from storage.analysis_schemas import SHAPE_COMPONENTS
from storage.project import Project

Component = Annotated[int, Field(ge=1, le=SHAPE_COMPONENTS)]


def shape_extremes(project: Project, component: Component) -> Chart:
    basis = read_basis(project)
    high, low = basis.highest[component - 1], basis.lowest[component - 1]
    figure = make_subplots(1, 3, subplot_titles=("Highest scores", "Lowest scores", "Difference"))
    panels = (high, "Greys", 0), (low, "Greys", 0), (high - low, "RdBu_r", -1)
    for column, (values, scale, least) in enumerate(panels, 1):
        figure.add_heatmap(z=values, colorscale=scale, zmin=least, zmax=1, showscale=False, row=1, col=column)
        figure.update_yaxes(scaleanchor=f"x{column}".replace("x1", "x"), row=1, col=column)
    styled(figure, height=330).update_xaxes(visible=False).update_yaxes(visible=False, autorange="reversed")
    row, column = np.indices(high.shape)
    table = pd.DataFrame({"row": row.ravel(), "column": column.ravel(), "highest": high.ravel(), "lowest": low.ravel()})
    share = f"PC{component} explains {basis.explained[component - 1]:.0%} of the variance"
    return Chart(figure, table, f"Means of up to {EXTREMES} masks, head up. {share}.")


def shape_and_speed(project: Project, component: Component) -> Chart:
    fit = against_speed(project, component)
    figure = styled(go.Figure(), f"Speed ({fit.unit})", f"PC{component}", 330).update_xaxes(type="log", dtick="D2")
    for number, (video, own) in enumerate(fit.sample.groupby("video")):
        style = {"mode": "markers", "marker": {"size": 4, "opacity": 0.5, "color": colour(number + 1)}}
        figure.add_scatter(
            x=own.speed, y=own.score, name=text(video), **moments(video, own.frame, own.individual), **style
        )
    if np.isnan(fit.r):
        return Chart(figure, fit.sample, "Speed or score does not vary, so there is no correlation.")
    ends = np.array([fit.sample.speed.min(), fit.sample.speed.max()])
    fitted = fit.intercept + fit.slope * np.log10(ends)
    figure.add_scatter(x=ends, y=fitted, mode="lines", line_color="#111", name="Fit")
    line = f"PC{component} = {fit.intercept:.3g} {'−' if fit.slope < 0 else '+'} {abs(fit.slope):.3g} × log₁₀ speed"
    note = f"Pearson's r = {fit.r:.2f} over {fit.frames} frames; {line}. No p-value: frames are not independent."
    return Chart(figure, fit.sample, note)
