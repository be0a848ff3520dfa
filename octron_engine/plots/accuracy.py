"""Figures of models against masks that people painted."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pyarrow.compute as pc

from octron_engine.core.palette import colour
from octron_engine.plots.charts import ON_TOP, Chart, styled, text
from octron_engine.plots.picture import close_up_axes, outline
from octron_engine.segment import accuracy
from storage import evaluation, lake
from storage.annotations import Annotations
from storage.detections import masks_of
from storage.errors import UserError
from storage.masks import Mask, union
from storage.models import Model, find_model
from storage.project import Project
from storage.setups import read_setup
from storage.videos import Video

UNSCORED = "There are no such scores here. Paint frames and score the models on the Accuracy page."


def _scores(project: Project, models: Sequence[Model], count_misses: bool) -> pd.DataFrame:
    predicted = [model for model in models if accuracy.is_predicted(project, model)]
    table = accuracy.accuracy(project, predicted, count_misses)
    if table.empty:
        raise UserError(UNSCORED)
    return table


def _boxes(groups: dict[str, pd.DataFrame], x: str, title: str) -> go.Figure:
    figure = styled(go.Figure(), title, "IoU", 380).update_layout(boxmode="group", legend=ON_TOP, showlegend=True)
    for number, (name, own) in enumerate(groups.items(), 1):
        style = {"marker": {"color": colour(number), "size": 4}, "boxpoints": "all", "pointpos": 0}
        figure.add_box(x=own[x].map(text), y=own.iou, name=text(name), **style)
    return figure.update_xaxes(type="category").update_yaxes(range=[-0.02, 1.02])


def iou_by_annotator(project: Project, model: str, count_misses: bool = True) -> Chart:
    scores = _scores(project, [find_model(project, model)], count_misses)
    return Chart(_boxes(dict(iter(scores.groupby("label"))), "annotator", "Compared with"), scores)


def iou_by_model(project: Project, count_misses: bool = True) -> Chart:
    scores = _scores(project, accuracy.scored_models(project), count_misses)
    against = np.where(scores.annotator == accuracy.CONSENSUS, ", consensus", ", single annotators")
    named = scores.assign(model=scores.model + " (" + scores.training_frames.astype(str) + ")")
    return Chart(_boxes(dict(iter(named.groupby(scores.label + against))), "model", "Model (training frames)"), scores)


def learning_curve(project: Project, architecture: str, count_misses: bool = True) -> Chart:
    """Of several models that learnt from as many frames, the newest."""
    models = {
        len(model.record.split["train"]): model
        for model in accuracy.scored_models(project)
        if model.record.for_curve and model.record.architecture == architecture
    }
    scores = _scores(project, list(models.values()), count_misses)
    summary = accuracy.against_consensus(scores).sort_values("training_frames")
    figure = styled(go.Figure(), "Training frames", "IoU", 380).update_layout(legend=ON_TOP)
    for number, (label, own) in enumerate(summary.groupby("label"), 1):
        for kind, name, dash in (("consensus", "consensus", "solid"), ("annotator", "single annotators", "dot")):
            style = {"line": {"color": colour(number), "dash": dash}, "name": f"{text(label)}, {name}"}
            spread = {"array": own[f"{kind}_sd"], "thickness": 1}
            figure.add_scatter(x=own.training_frames, y=own[f"{kind}_mean"], error_y=spread, **style)
    figure.update_xaxes(type="log", tickvals=summary.training_frames.unique())
    return Chart(figure, summary, "Mean ± standard deviation across frames.")


def _painted(project: Project, video: Video, frame: int, label: str) -> dict[str, Mask | None]:
    """By annotator. None is a person's word that there is no such animal."""
    works = {person.name: Annotations(project, video, person.root) for person in evaluation.annotators(project)}
    painted = {
        name: work.mask(entry)
        for name, work in works.items()
        for entry in work.entries()
        if (entry.frame, entry.label) == (frame, label)
    }
    if not any(painted.values()):
        raise UserError(f"Nobody has painted {label} in frame {frame} of {video.name}.")
    return painted


def painted_outlines(project: Project, video: Video, frame: int, label: str) -> Chart:
    masks = {name: mask for name, mask in _painted(project, video, frame, label).items() if mask}
    figure, scale = close_up_axes(project, video, frame, outline(masks.values())), read_setup(project, video).scale
    for number, (name, mask) in enumerate(masks.items()):
        x, y = outline([mask]).T * scale
        figure.add_scatter(x=x, y=y, mode="lines", name=text(name), line={"color": colour(number), "width": 1.5})
    return Chart(figure, pd.DataFrame({"annotator": list(masks), "area_px2": [mask.area for mask in masks.values()]}))


def painted_overlap(project: Project, model: str, video: Video, frame: int, label: str) -> Chart:
    """The annotators' consensus and the model's mask, and where they overlap."""
    trained = find_model(project, model)
    people = accuracy.consensus(list(_painted(project, video, frame, label).values()))
    if not (trained.record.masks and accuracy.is_predicted(project, trained)):
        raise UserError(UNSCORED)
    table = lake.read(trained.folder / "evaluation" / f"{video.id}.parquet")
    predicted = union(masks_of(table.filter((pc.field("frame") == frame) & (pc.field("label") == label))))
    if not (both := union(mask for mask in (people, predicted) if mask)):
        raise UserError(f"Neither the model nor most annotators see {label} in frame {frame}.")
    figure, scale = close_up_axes(project, video, frame, outline([both])), read_setup(project, video).scale
    painted, masked = (
        mask.window(both.x0, both.y0, both.width, both.height) if mask else np.zeros_like(both.pixels)
        for mask in (people, predicted)
    )
    parts = {"People only": painted & ~masked, "Model only": masked & ~painted, "Both": painted & masked}
    place = {"x0": both.x0 * scale, "y0": both.y0 * scale, "dx": scale, "dy": scale, "hoverinfo": "skip"}
    for (name, pixels), shade in zip(parts.items(), ("#37b24d", "#ae3ec9", "#111111"), strict=True):
        scale_of_one = [[0, "rgba(0,0,0,0)"], [1, shade]]
        figure.add_heatmap(z=pixels.view(np.uint8), zmin=0, zmax=1, colorscale=scale_of_one, showscale=False, **place)
        figure.add_scatter(x=[None], y=[None], mode="markers", name=name, marker={"color": shade, "size": 10})
    areas = pd.DataFrame({"pixels of": list(parts), "area_px2": [int(pixels.sum()) for pixels in parts.values()]})
    figure.update_layout_images(opacity=0.35)
    return Chart(figure, areas, f"IoU {parts['Both'].sum() / both.area:.3f} with the annotators' consensus.")
