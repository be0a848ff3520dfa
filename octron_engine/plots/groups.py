"""The figure of a comparison between groups."""

import plotly.graph_objects as go

from octron_engine.analysis.comparison import Comparison
from octron_engine.core.palette import colour
from octron_engine.plots.charts import Chart, styled, text
from octron_engine.tables.compare import compare
from storage.project import Project


def groups(project: Project, measure: str, by: str, replicate: str | None = None, ranks: bool = False) -> Chart:
    """Kinds of animal stand side by side. A viewer may be the one who draws this, so it starts no slow analysis."""
    result = compare(project, measure, by, replicate, ranks, slow=False)
    names, labels = sorted(result.animals.group.unique()), list[str]()
    figure = styled(go.Figure(), text(by), text(measure + (f" ({result.unit})" if result.unit else "")), 420)
    for kind, own in (result.kinds or {"": result}).items():
        _draw(figure, own, names, len(labels))
        labels += [text(f"{kind}: {name}" if kind else name) for name in names]
    figure.update_xaxes(
        tickvals=list(range(len(labels))), ticktext=labels, range=[-0.6, len(labels) - 0.4], zeroline=False
    )
    return Chart(figure, result.with_units(result.animals), result.verdict)


def _draw(figure: go.Figure, result: Comparison, names: list[str], first: int) -> None:
    """One kind of animal, with its groups from x = `first`."""
    latency = "censored" in result.animals
    for rows, title, size, opacity in (
        (result.animals, "Animals" + " (▲ not seen to enter)" * latency, 6, 0.35),
        (result.replicates, f"Replicates ({'restricted ' * latency}mean of their animals)", 14, 0.9),
    ):
        number, rank = rows.group.map(names.index), rows.groupby("group").replicate.rank(method="dense")
        marker = {"size": size, "opacity": opacity, "color": [colour(n + 1) for n in number]}
        if "censored" in rows:
            marker["symbol"] = ["triangle-up" if censored else "circle" for censored in rows.censored]
        figure.add_scatter(
            x=first + number + 0.4 * (rank / (rank.groupby(rows.group).transform("max") + 1) - 0.5),
            y=rows.value,
            mode="markers",
            name=title,
            legendgroup=title,
            showlegend=not first,
            marker=marker,
            text=rows.replicate.map(text),
            hovertemplate="%{text}: %{y:.4g}",
        )
    for name, mean in result.replicates.groupby("group").value.mean().items():
        x = first + names.index(name)
        figure.add_shape(type="line", x0=x - 0.3, x1=x + 0.3, y0=mean, y1=mean)
