"""Figures of a model's training and accuracy."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from octron_engine.palette import colour
from octron_engine.plots.style import matrix, styled, text
from octron_engine.segment.metrics import RECALL_LEVELS
from storage.models import Curves, Model, Report

_ON_TOP = {"orientation": "h", "y": 1.02, "yanchor": "bottom"}


def learning(curves: Curves) -> go.Figure:
    figure, table = go.Figure(), pd.DataFrame(list(curves.epochs))
    for number, name in enumerate(table.columns.drop("epoch", errors="ignore")):
        style = {"line_color": colour(number + 1), "yaxis": "y2" if "map" in name else "y"}
        figure.add_scatter(x=table["epoch"], y=table[name], name=name.replace("_", " ").replace("map", "mAP"), **style)
    right = {"overlaying": "y", "side": "right", "range": [0, 1], "title": "mAP", "showgrid": False}
    return styled(figure, "Epoch", "Loss").update_layout(legend=_ON_TOP, showlegend=True, yaxis2=right)


def precision_recall(report: Report) -> go.Figure:
    figure = go.Figure()
    for number, (label, precision) in enumerate(report.precision_at_recall.items()):
        figure.add_scatter(
            x=RECALL_LEVELS, y=precision, name=text(label), line_color=colour(number + 1), line_shape="vh"
        )
    styled(figure, "Recall, at mask IoU ≥ 0.5", "Precision").update_layout(legend=_ON_TOP, showlegend=True)
    return figure.update_xaxes(range=[0, 1.01]).update_yaxes(range=[0, 1.03])


def confusion(model: Model) -> go.Figure:
    names = [*(label.name for label in model.record.labels), "(background)"]
    figure = matrix(model.report().confusion, names, names, colorscale="Blues", showscale=False, texttemplate="%{z}")
    return styled(figure, "Predicted", "Annotated")


def keypoint_errors(rows: pd.DataFrame, cutoff: float) -> go.Figure:
    """A violin for each keypoint: every error on its left, and those at or above the cut-off on its right.

    The axis is logarithmic above a pixel or so, since a few large errors would flatten all the others.
    """
    figure = go.Figure()
    groups = rows.groupby(["label", "keypoint"], sort=False)
    several, rows = rows.label.nunique() > 1, rows.assign(place=groups.ngroup()).dropna(subset="error")
    halves = {"All": (rows, "negative"), f"Confidence ≥ {cutoff:g}": (rows[rows.confidence >= cutoff], "positive")}
    for number, (name, (own, side)) in enumerate(halves.items()):
        style = {"line_color": colour(number + 1), "line_width": 1, "box_visible": True, "hoverinfo": "skip"}
        figure.add_violin(x=own.place, y=np.log1p(own.error), name=name, side=side, spanmode="hard", width=0.9, **style)
    names = [text(f"{label} {keypoint}" if several else keypoint) for (label, keypoint), _ in groups]
    styled(figure, "", "Error (px)").update_layout(legend=_ON_TOP, showlegend=True)
    figure.update_xaxes(tickvals=list(range(len(names))), ticktext=names, showgrid=False, zeroline=False)
    ticks = [0, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]
    return figure.update_yaxes(rangemode="tozero", tickvals=np.log1p(ticks), ticktext=ticks)


def iou_by_annotator(scores: pd.DataFrame) -> go.Figure:
    figure = go.Figure()
    for number, (label, group) in enumerate(scores.groupby("label")):
        figure.add_box(
            x=group.annotator.map(text), y=group.iou, name=text(label), marker_color=colour(number + 1), boxpoints="all"
        )
    styled(figure, "Compared with", "IoU").update_layout(boxmode="group", legend=_ON_TOP, showlegend=True)
    return figure.update_xaxes(type="category").update_yaxes(range=[-0.02, 1.02])


def learning_curve(summary: pd.DataFrame) -> go.Figure:
    """Mean ± standard deviation across frames, by training-set size."""
    figure = go.Figure()
    for number, (label, group) in enumerate(summary.sort_values("training_frames").groupby("label")):
        for kind, name, dash in (("consensus", "consensus", "solid"), ("annotator", "single annotators", "dot")):
            line = {"color": colour(number + 1), "dash": dash}
            mean, spread = group[f"{kind}_mean"], {"array": group[f"{kind}_sd"], "thickness": 1}
            figure.add_scatter(
                x=group.training_frames, y=mean, error_y=spread, name=f"{text(label)}, {name}", line=line
            )
    styled(figure, "Training frames", "IoU").update_layout(legend=_ON_TOP)
    return figure.update_xaxes(type="log", tickvals=summary.training_frames.unique())
