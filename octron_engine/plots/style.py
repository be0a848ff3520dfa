"""What all figures share."""

import html

import numpy as np
import plotly.graph_objects as go

from octron_engine.analysis.selection import animals
from octron_engine.core.palette import video_colours
from storage.project import Project
from storage.videos import Video

# Plotly's own templates are large, and are copied into every figure.
_AXIS = {"gridcolor": "#e9eef1", "zerolinecolor": "#d5dde2", "automargin": True}
_TEMPLATE = {"layout": {"xaxis": _AXIS, "yaxis": _AXIS, "font": {"color": "#1c2b33"}, "hovermode": "closest"}}
ON_TOP = {"orientation": "h", "y": 1.02, "yanchor": "bottom"}  # For a legend.


def individual_colours(project: Project, video: Video) -> dict[str, str]:
    return video_colours(project, video, animals(project, video))


def with_breaks(values: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """Rows with a row of NaN wherever the stretch changes, so that no line is drawn across."""
    return np.insert(values, np.flatnonzero(np.diff(stretch)) + 1, np.nan, axis=0)


def text(name: object) -> str:
    """A name that Plotly will show as typed, not as markup."""
    return html.escape(str(name), quote=False)


def styled(figure: go.Figure, x: str = "", y: str = "", height: int = 300) -> go.Figure:
    figure.update_layout(template=_TEMPLATE, margin={"l": 0, "r": 0, "t": 30, "b": 0}, height=height)
    return figure.update_xaxes(title=x).update_yaxes(title=y)


def matrix(values: object, rows: list[str], columns: list[str], **heatmap: object) -> go.Figure:
    """A heatmap with named rows and columns. Positions are numbers, so names such as "1" or repeats do no harm."""
    figure = go.Figure(go.Heatmap(z=values, **heatmap))
    figure.update_xaxes(
        tickvals=list(range(len(columns))), ticktext=list(map(text, columns)), showgrid=False, zeroline=False
    )
    return figure.update_yaxes(
        tickvals=list(range(len(rows))),
        ticktext=list(map(text, rows)),
        autorange="reversed",
        showgrid=False,
        zeroline=False,
    )


def colour_bar(figure: go.Figure, scale: str, low: float, high: float, title: str) -> None:
    """A scale for lines, which have none of their own."""
    bar = {"title": title, "thickness": 12, "len": 0.8}
    marker = {"colorscale": scale, "cmin": low, "cmax": high, "color": [low], "colorbar": bar}
    figure.add_scatter(x=[None], y=[None], mode="markers", marker=marker, showlegend=False)
