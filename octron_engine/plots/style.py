"""What all figures share."""

import html

import plotly.graph_objects as go


def text(name: object) -> str:
    """A name that Plotly will show as typed, not as markup."""
    return html.escape(str(name), quote=False)


def styled(figure: go.Figure, x: str = "", y: str = "", height: int = 300) -> go.Figure:
    figure.update_layout(template="plotly_white", margin={"l": 0, "r": 0, "t": 30, "b": 0}, height=height)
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
