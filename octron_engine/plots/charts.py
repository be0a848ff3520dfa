"""What the function of a figure takes and gives, and the look that all figures share."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Annotated, Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import ArrayLike
from plotly.basedatatypes import BaseTraceType
from pydantic import Field

from octron_engine.core.palette import video_colours
from storage.project import Project
from storage.videos import Video

Videos = Annotated[Sequence[Video], Field(min_length=1)]
Names = Sequence[str]  # Of individuals. None named means all.

# Plotly's own templates are large, and are copied into every figure.
_AXIS = {"gridcolor": "#e9eef1", "zerolinecolor": "#d5dde2", "automargin": True}
_TEMPLATE = {"layout": {"xaxis": _AXIS, "yaxis": _AXIS, "font": {"color": "#1c2b33"}, "hovermode": "closest"}}
ON_TOP = {"orientation": "h", "y": 1.02, "yanchor": "bottom"}  # For a legend.
BARE = {"showgrid": False, "zeroline": False}  # For an axis.


@dataclass(frozen=True)
class Chart:
    """A figure (None for a plain table) and the data behind it."""

    figure: go.Figure | None
    data: pd.DataFrame
    note: str = ""


def individual_colours(project: Project, video: Video) -> dict[str, str]:
    from octron_engine.analysis.selection import animals  # Slow to import, and many figures do without it.

    return video_colours(project, video, animals(project, video))


def with_breaks(values: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """Rows with a row of NaN wherever the stretch changes, so that no line is drawn across."""
    return np.insert(values, np.flatnonzero(np.diff(stretch)) + 1, np.nan, axis=0)


def text(name: object) -> str:
    """A name that Plotly will show as typed, not as markup."""
    return html.escape(str(name), quote=False)


def moments(video: str, frames: ArrayLike, *animals: str | pd.Series | None) -> dict[str, Any]:
    """What makes a trace's points moments of a video. Each of `animals` is one name, or a name for each point."""
    columns = [own.fillna("").tolist() if isinstance(own, pd.Series) else repeat(own) for own in animals]
    each = any(isinstance(own, pd.Series) for own in animals)
    rows = zip(*columns, strict=False) if each else [animals]
    names = ["<br>".join(text(name) for name in row if name) for row in rows]
    return {"meta": video, "customdata": frames, "hovertext": names if each else names[0]}


def moment_of(trace: BaseTraceType, point: int) -> tuple[str, int, list[str]] | None:
    """The video, frame and animals of a point, if its trace has `moments`."""
    if not trace["meta"]:
        return None
    names = hover if isinstance(hover := trace["hovertext"], str) else hover[point]
    return trace["meta"], int(list(trace["customdata"])[point]), [html.unescape(n) for n in names.split("<br>") if n]


def styled(figure: go.Figure, x: str = "", y: str = "", height: int = 300) -> go.Figure:
    figure.update_layout(template=_TEMPLATE, margin={"l": 0, "r": 0, "t": 30, "b": 0}, height=height)
    return figure.update_xaxes(title=x).update_yaxes(title=y)


def named_ticks(names: Iterable[object]) -> dict[str, object]:
    """For an axis with names at 0, 1, 2... Positions are numbers, so names such as "1" or repeats do no harm."""
    shown = [text(name) for name in names]
    return {"tickvals": list(range(len(shown))), "ticktext": shown}


def matrix(values: object, rows: list[str], columns: list[str], **heatmap: object) -> go.Figure:
    """A heatmap with named rows and columns."""
    figure = go.Figure(go.Heatmap(z=values, **heatmap)).update_xaxes(**named_ticks(columns), **BARE)
    return figure.update_yaxes(**named_ticks(rows), **BARE, autorange="reversed")


def colour_bar(figure: go.Figure, scale: str, low: float, high: float, title: str) -> None:
    """A scale for lines, which have none of their own."""
    bar = {"title": title, "thickness": 12, "len": 0.8}
    marker = {"colorscale": scale, "cmin": low, "cmax": high, "color": [low], "colorbar": bar}
    figure.add_scatter(x=[None], y=[None], mode="markers", marker=marker, showlegend=False)
