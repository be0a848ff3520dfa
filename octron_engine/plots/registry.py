"""Figures by name. A name and its parameters are all that a dashboard or a report needs to draw one."""

from dataclasses import dataclass, replace

from octron_engine.core.registry import Lazy, Registry
from octron_engine.plots.charts import Chart
from storage.damage import despite_damage, listener
from storage.project import Project


@dataclass(frozen=True)
class Figure:
    """`draw(project, **parameters)` gives a `Chart`."""

    title: str
    draw: Lazy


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
    "trajectories": Figure("Trajectories", Lazy("plots.trajectories:trajectories")),
    "outlines": Figure("Outlines over time", Lazy("plots.masks:outlines")),
    "close_up": Figure("Close-up", Lazy("plots.masks:close_up")),
    "occupancy": Figure("Occupancy", Lazy("plots.space:occupancy")),
    "tuning": Figure("Tuning map", Lazy("plots.space:tuning")),
    "arenas": Figure("Aligned arenas", Lazy("plots.space:arenas")),
    "time_series": Figure("Over time", Lazy("plots.movement:time_series")),
    "time_bins": Figure("In time bins", Lazy("plots.movement:time_bins")),
    "around_stimuli": Figure("Around stimuli", Lazy("plots.movement:around_stimuli")),
    "measures": Figure("Measures", Lazy("plots.movement:measures")),
    "groups": Figure("Comparison of groups", Lazy("plots.groups:groups")),
    "midlines": Figure("Midlines", Lazy("plots.posture:midlines")),
    "spectra": Figure("Spectrum of the head's swing", Lazy("plots.posture:spectra")),
    "peaks": Figure("Peak frequencies", Lazy("plots.posture:peaks")),
    "shape_extremes": Figure("Shape component", Lazy("plots.shape:shape_extremes")),
    "shape_and_speed": Figure("Shape against speed", Lazy("plots.shape:shape_and_speed")),
    "pattern_loss": Figure("Autoencoder loss", Lazy("plots.pattern:pattern_loss")),
    "pattern_clusters": Figure("Skin-pattern clusters", Lazy("plots.pattern:pattern_clusters")),
    "pattern_examples": Figure("Examples of each cluster", Lazy("plots.pattern:pattern_examples")),
    "ethogram": Figure("Skin pattern over time", Lazy("plots.pattern:ethogram")),
    "part_heatmap": Figure("Correlation of parts", Lazy("plots.quality:part_heatmap")),
    "part_pairs": Figure("Parts of one animal and of two", Lazy("plots.quality:part_pairs")),
    "keypoint_likelihood": Figure("Keypoint likelihood", Lazy("plots.quality:keypoint_likelihood")),
    "trajectories_3d": Figure("Trajectories in 3D", Lazy("plots.cameras:trajectories_3d")),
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
    with listener((left_out := list[str]()).append):
        chart: Chart = despite_damage(FIGURES[name].draw.with_stored)(project, parameters)
    return replace(chart, note=" ".join([chart.note, *left_out]).strip())
