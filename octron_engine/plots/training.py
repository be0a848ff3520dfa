"""Figures of a model's training, and of its scores on held-out frames."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from octron_engine.core.palette import colour
from octron_engine.plots.charts import BARE, ON_TOP, Chart, matrix, named_ticks, styled, text
from octron_engine.segment.keypoint_errors import error_caption, error_rows, error_table
from octron_engine.segment.metrics import RECALL_LEVELS
from octron_engine.settings import KEYPOINT_CUTOFF, Fraction
from storage.errors import UserError
from storage.models import find_model
from storage.project import Project


def learning(table: pd.DataFrame) -> go.Figure:
    """A line over `epoch` for each other column."""
    figure = go.Figure()
    for number, name in enumerate(table.columns.drop("epoch", errors="ignore")):
        style = {"line_color": colour(number + 1), "yaxis": "y2" if "map" in name else "y"}
        figure.add_scatter(x=table["epoch"], y=table[name], name=name.replace("_", " ").replace("map", "mAP"), **style)
    right = {"overlaying": "y", "side": "right", "range": [0, 1], "title": "mAP", "showgrid": False}
    return styled(figure, "Epoch", "Loss").update_layout(legend=ON_TOP, showlegend=True, yaxis2=right)


def training_curves(project: Project, model: str) -> Chart:
    table = pd.DataFrame(list(find_model(project, model).curves().epochs))
    return Chart(learning(table), table)


def precision_recall(project: Project, model: str) -> Chart:
    figure, tables = styled(go.Figure(), "Recall, at mask IoU ≥ 0.5", "Precision"), []
    for number, (label, precision) in enumerate(find_model(project, model).report().precision_at_recall.items(), 1):
        figure.add_scatter(x=RECALL_LEVELS, y=precision, name=text(label), line_color=colour(number), line_shape="vh")
        tables.append(pd.DataFrame({"label": label, "recall": RECALL_LEVELS, "precision": precision}))
    if not tables:
        raise UserError(f"{model} was not scored on held-out masks.")
    figure.update_layout(legend=ON_TOP, showlegend=True, xaxis_range=[0, 1.01], yaxis_range=[0, 1.03])
    return Chart(figure, pd.concat(tables))


def model_confusion(project: Project, model: str) -> Chart:
    found = find_model(project, model)
    if not (report := found.report()).held_out_frames:
        raise UserError(f"{model} has no held-out frames.")
    names = [*(label.name for label in found.record.labels), "(background)"]
    figure = matrix(report.confusion, names, names, colorscale="Blues", showscale=False, texttemplate="%{z}")
    cells = pd.MultiIndex.from_product([names, names], names=["annotated", "predicted"]).to_frame(index=False)
    return Chart(styled(figure, "Predicted", "Annotated"), cells.assign(objects=np.ravel(report.confusion)))


def keypoint_errors(project: Project, model: str, cutoff: Fraction = KEYPOINT_CUTOFF) -> Chart:
    """A violin for each keypoint: every error on its left, and those at or above the cut-off on its right.

    The axis is logarithmic above a pixel or so, since a few large errors would flatten all the others.
    """
    if not (scores := find_model(project, model).report().keypoints):
        raise UserError(f"{model} was not scored on held-out keypoints.")
    figure, rows = go.Figure(), error_rows(scores)
    groups = rows.groupby(["label", "keypoint"], sort=False)
    several, rows = rows.label.nunique() > 1, rows.assign(place=groups.ngroup()).dropna(subset="error")
    halves = {"All": (rows, "negative"), f"Confidence ≥ {cutoff:g}": (rows[rows.confidence >= cutoff], "positive")}
    for number, (name, (own, side)) in enumerate(halves.items()):
        style = {"line_color": colour(number + 1), "line_width": 1, "box_visible": True, "hoverinfo": "skip"}
        figure.add_violin(x=own.place, y=np.log1p(own.error), name=name, side=side, spanmode="hard", width=0.9, **style)
    names = [f"{label} {keypoint}" if several else keypoint for (label, keypoint), _ in groups]
    styled(figure, "", "Error (px)").update_layout(legend=ON_TOP, showlegend=True)
    figure.update_xaxes(**named_ticks(names), **BARE)
    ticks = [0, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]
    figure.update_yaxes(rangemode="tozero", tickvals=np.log1p(ticks), ticktext=ticks)
    return Chart(figure, error_table(scores, cutoff), error_caption(cutoff))
