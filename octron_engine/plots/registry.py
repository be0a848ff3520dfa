"""Figures by name. A name and its parameters are all that a dashboard or a report needs to draw one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from octron_engine.core.registry import Lazy, Registry
from octron_engine.plots.charts import Chart
from storage.damage import despite_damage, listener
from storage.project import Project
from storage.videos import Video, find_video


@dataclass(frozen=True)
class Figure:
    """`draw(project, **parameters)` gives a `Chart`. A figure of `moving` also says if the camera moves."""

    title: str
    draw: Lazy
    moving: bool = False


_ENTRIES = {
    "training_curves": Figure("Training", Lazy("plots.training:training_curves")),
    "precision_recall": Figure("Precision and recall", Lazy("plots.training:precision_recall")),
    "model_confusion": Figure("Confusion of labels", Lazy("plots.training:model_confusion")),
    "keypoint_errors": Figure("Error of each keypoint", Lazy("plots.training:keypoint_errors")),
    "iou_by_annotator": Figure("IoU with each annotator", Lazy("plots.accuracy:iou_by_annotator")),
    "iou_by_model": Figure("IoU of each model", Lazy("plots.accuracy:iou_by_model")),
    "learning_curve": Figure("Learning curve", Lazy("plots.accuracy:learning_curve")),
    "painted_outlines": Figure("The annotators' outlines", Lazy("plots.accuracy:painted_outlines")),
    "painted_overlap": Figure("Model and consensus", Lazy("plots.accuracy:painted_overlap")),
    "trajectories": Figure("Trajectories", Lazy("plots.trajectories:trajectories"), moving=True),
    "outlines": Figure("Outlines over time", Lazy("plots.masks:outlines"), moving=True),
    "close_up": Figure("Close-up", Lazy("plots.masks:close_up")),
    "occupancy": Figure("Occupancy", Lazy("plots.space:occupancy"), moving=True),
    "tuning": Figure("Tuning map", Lazy("plots.space:tuning"), moving=True),
    "arenas": Figure("Aligned arenas", Lazy("plots.space:arenas")),
    "time_series": Figure("Over time", Lazy("plots.movement:time_series"), moving=True),
    "time_bins": Figure("In time bins", Lazy("plots.movement:time_bins"), moving=True),
    "around_stimuli": Figure("Around stimuli", Lazy("plots.movement:around_stimuli"), moving=True),
    "measures": Figure("Measures", Lazy("plots.movement:measures"), moving=True),
    "groups": Figure("Comparison of groups", Lazy("plots.groups:groups")),
    "midlines": Figure("Midlines", Lazy("plots.posture:midlines")),
    "spectra": Figure("Spectrum of the head's swing", Lazy("plots.posture:spectra")),
    "peaks": Figure("Peak frequencies", Lazy("plots.posture:peaks")),
    "shape_extremes": Figure("Shape component", Lazy("plots.shape:shape_extremes")),
    "shape_and_speed": Figure("Shape against speed", Lazy("plots.shape:shape_and_speed"), moving=True),
    "pattern_loss": Figure("Autoencoder loss", Lazy("plots.pattern:pattern_loss")),
    "pattern_clusters": Figure("Skin-pattern clusters", Lazy("plots.pattern:pattern_clusters")),
    "pattern_examples": Figure("Examples of each cluster", Lazy("plots.pattern:pattern_examples")),
    "ethogram": Figure("Skin pattern over time", Lazy("plots.pattern:ethogram")),
    "part_heatmap": Figure("Correlation of parts", Lazy("plots.quality:part_heatmap")),
    "part_pairs": Figure("Parts of one animal and of two", Lazy("plots.quality:part_pairs")),
    "keypoint_likelihood": Figure("Keypoint likelihood", Lazy("plots.quality:keypoint_likelihood")),
    "trajectories_3d": Figure("Trajectories in 3D", Lazy("plots.cameras:trajectories_3d"), moving=True),
    "reprojection": Figure("Reprojection error", Lazy("plots.cameras:reprojection")),
    "event_ethogram": Figure("Ethogram", Lazy("plots.events:event_ethogram")),
    "time_budget": Figure("Time budget", Lazy("plots.events:time_budget")),
    "event_durations": Figure("Durations of events", Lazy("plots.events:event_durations")),
    "distance_series": Figure("Distance over time", Lazy("plots.interactions:distance_series")),
    "distance_distribution": Figure("Distribution of distances", Lazy("plots.interactions:distance_distribution")),
    "event_confusion": Figure("Confusion matrix", Lazy("plots.interactions:event_confusion")),
    "rule_sweep": Figure("Parameter sweep", Lazy("plots.interactions:rule_sweep")),
    "query": Figure("Query", Lazy("plots.query:query")),
}
FIGURES = Registry("figure", _ENTRIES)


def draw(project: Project, name: str, **parameters: object) -> Chart:
    """Parameters are as a dashboard stores them, with videos by name. They are checked, since some become SQL."""
    figure = FIGURES[name]
    with listener((left_out := list[str]()).append):
        drawing = partial(_with_cameras, figure) if figure.moving else figure.draw.with_stored
        chart: Chart = despite_damage(drawing)(project, parameters)
    return replace(chart, note=" ".join([chart.note, *left_out]).strip())


def _with_cameras(figure: Figure, project: Project, parameters: Mapping[str, object]) -> Chart:
    from octron_engine.trajectories.camera import Withheld, camera_notes  # Slow to import, and others do without it.

    try:
        chart: Chart = figure.draw.with_stored(project, parameters)
    except Withheld as reason:
        return Chart(None, pd.DataFrame({figure.title: ["withheld"]}), str(reason))
    given = [parameters.get(key) or [] for key in ("video", "videos", "pool_with")]
    named = [each for own in given for each in (own if isinstance(own, list | tuple) else [own])]
    videos = [each if isinstance(each, Video) else find_video(project, str(each)) for each in named]
    return replace(chart, note=" ".join([chart.note, *camera_notes(project, dict.fromkeys(videos))]).strip())
