"""Figures by name. A name and its parameters are all that a dashboard or a report needs to draw one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Annotated, Any

import pandas as pd
import plotly.graph_objects as go
from pydantic import Field, ValidationError, validate_call

from storage.errors import UserError
from storage.files import first_problem
from storage.project import Project

Videos = Annotated[Sequence[str], Field(min_length=1)]

# Name: module of this package, and title. The function has the figure's name.
FIGURES = {
    "training_curves": ("training", "Training"),
    "precision_recall": ("training", "Precision and recall"),
    "model_confusion": ("training", "Confusion of labels"),
    "keypoint_errors": ("training", "Error of each keypoint"),
    "iou_by_annotator": ("accuracy", "IoU with each annotator"),
    "iou_by_model": ("accuracy", "IoU of each model"),
    "learning_curve": ("accuracy", "Learning curve"),
    "painted_outlines": ("accuracy", "The annotators' outlines"),
    "painted_overlap": ("accuracy", "Model and consensus"),
    "trajectories": ("trajectories", "Trajectories"),
    "outlines": ("masks", "Outlines over time"),
    "close_up": ("masks", "Close-up"),
    "occupancy": ("space", "Occupancy"),
    "tuning": ("space", "Tuning map"),
    "arenas": ("space", "Aligned arenas"),
    "time_series": ("movement", "Over time"),
    "time_bins": ("movement", "In time bins"),
    "around_stimuli": ("movement", "Around stimuli"),
    "measures": ("movement", "Measures"),
    "groups": ("movement", "Comparison of groups"),
    "midlines": ("posture", "Midlines"),
    "spectra": ("posture", "Spectrum of the head's swing"),
    "peaks": ("posture", "Peak frequencies"),
    "shape_extremes": ("shape", "Shape component"),
    "shape_and_speed": ("shape", "Shape against speed"),
    "pattern_loss": ("pattern", "Autoencoder loss"),
    "pattern_clusters": ("pattern", "Skin-pattern clusters"),
    "pattern_examples": ("pattern", "Examples of each cluster"),
    "ethogram": ("pattern", "Skin pattern over time"),
    "part_heatmap": ("identities", "Correlation of parts"),
    "part_pairs": ("identities", "Parts of one animal and of two"),
    "keypoint_likelihood": ("keypoints", "Keypoint likelihood"),
    "trajectories_3d": ("cameras", "Trajectories in 3D"),
    "reprojection": ("cameras", "Reprojection error"),
    "event_ethogram": ("events", "Ethogram"),
    "time_budget": ("events", "Time budget"),
    "event_durations": ("events", "Durations of events"),
    "distance_series": ("interactions", "Distance over time"),
    "distance_distribution": ("interactions", "Distribution of distances"),
    "event_confusion": ("interactions", "Confusion matrix"),
    "rule_sweep": ("interactions", "Parameter sweep"),
    "query": ("query", "Query"),
}


@dataclass(frozen=True)
class Chart:
    """A figure (None for a plain table) and the data behind it.

    A trace whose points are moments of a video has the video's name as its `meta`, and frames as its `customdata`.
    """

    figure: go.Figure | None
    data: pd.DataFrame
    note: str = ""


def draw(project: Project, name: str, **parameters: Any) -> Chart:
    if name not in FIGURES:
        raise UserError(f"This version of octron-lab has no figure called {name}.")
    function: Callable[..., Chart] = getattr(import_module(f"octron_engine.plots.{FIGURES[name][0]}"), name)
    try:  # Parameters may come from someone else's project, and some become SQL.
        return validate_call(function)(project, **parameters)
    except ValidationError as error:
        raise UserError(f"The {name} figure cannot be drawn ({first_problem(error)}).") from error
