"""Use case: a dashboard as one HTML file that works offline."""

import base64
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from plotly.offline import get_plotlyjs

from octron_engine import __version__
from octron_engine.analysis.registry import ANALYSES
from octron_engine.behaviour.detect import recipes
from octron_engine.core.progress import Progress, silent
from octron_engine.formats.table import frame_csv, number_text
from octron_engine.plots.dashboards import contained, dashboard_names, draw_pin, pins_of
from octron_engine.track.review.queue import mask_warnings, quality
from octron_engine.trajectories.camera import camera_of
from storage import derived, results
from storage.damage import despite_damage, overheard
from storage.dashboards import Pin
from storage.edits import in_force
from storage.errors import UserError
from storage.files import file_name, now
from storage.models import list_models
from storage.project import Project
from storage.setups import read_setup
from storage.tracked import tracked_videos
from storage.verdicts import read_verdict
from storage.videos import Video

TRACKING_LIBRARIES = ("torch", "sam2", "ultralytics", "boxmot")
ANALYSIS_LIBRARIES = ("duckdb", "scikit-image", "scikit-learn", "scipy", "hdbscan", "fooof", "plotly")
ROWS_AT_ONCE = 2000  # A longer table lays out this many more each time that it is scrolled to its end.


def report_html(project: Project, dashboard: str | None = None, progress: Progress = silent) -> tuple[str, list[str]]:
    """The page, and why any figure could not be drawn. Each such figure's place says so too."""
    with overheard() as left_out:
        pins, provenance = pins_of(project, dashboard), _provenance(project)
        warnings = despite_damage(lambda: mask_warnings(project, tracked_videos(project)))()
    items, problems = list[dict[str, Any]](), list[str]()
    for pin in pins:
        progress("Drawing figures", len(items), len(pins))
        try:
            with contained():
                items.append(_item(project, pin))
        except UserError as error:
            items.append({"pin": pin, "note": str(error)})
            problems.append(f"{pin.title}: {error}")
    template = jinja2.Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"), autoescape=True)
    title = f"{project.name}: {dashboard or dashboard_names(project)[0]}"
    about = {"title": title, "date": now().date(), "provenance": provenance, "warnings": [*left_out, *warnings]}
    page = template.render(**about, items=items, plotly=get_plotlyjs())
    return page, problems


def _item(project: Project, pin: Pin) -> dict[str, Any]:
    chart = draw_pin(project, pin)
    item = {"pin": pin, "note": chart.note, "data": base64.b64encode(frame_csv(chart.data)).decode()}
    if chart.figure:
        return item | {"figure": json.loads(chart.figure.to_json())}
    rows = list(zip(*(map(_cell, values.array) for _, values in chart.data.items()), strict=True))
    blocks = [rows[at : at + ROWS_AT_ONCE] for at in range(0, len(rows), ROWS_AT_ONCE)]
    return item | {"columns": list(chart.data.columns), "blocks": blocks, "count": len(rows)}


def _cell(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    return number_text(value) if isinstance(value, float | np.floating) else str(value)


def without_folders(value: Any) -> Any:
    """Settings with each path cut down to its file name, since folders say who made them and where."""
    if not isinstance(value, dict):
        return value
    paths = ("weights", "osnet", "folder", "absolute")
    return {
        key: file_name(item) if key in paths and isinstance(item, str) else without_folders(item)
        for key, item in value.items()
    }


def _masks(project: Project, video: Video) -> str:
    masks = results.current_segmentation(project, video)
    if not (masks and read_verdict(masks)) or (judged := quality(project, video)).mask_iou is None:
        return "not checked against SAM 2"
    return f"by {judged.masks_by}; estimated IoU {judged.mask_iou:.2f}"


@despite_damage
def _provenance(project: Project) -> dict[str, dict[str, Any]]:
    versions = {name: version(name) for name in TRACKING_LIBRARIES + ANALYSIS_LIBRARIES}
    sections: dict[str, dict[str, Any]] = {"Versions": {"octron-lab": __version__} | versions}
    used, derivations = set(), [analysis.derivation.for_many() for analysis in ANALYSES.values()]
    for video in tracked_videos(project):
        run, segmentation = results.current_run(project, video), results.current_segmentation(project, video)
        assert run and segmentation
        masks = segmentation.run
        used.add(masks.model.split()[0])
        sections[f"Video {video.name}"] = {
            "content hash": video.hash,
            "segmentation": f"{masks.model}, version {masks.version}: {without_folders(masks.settings)}",
            "masks": _masks(project, video),
            "linking": f"{run.tracker}, version {run.version}: {without_folders(run.settings)}",
            "edits": "; ".join(edit.description for edit in in_force(results.edit_log(project, video, run))) or "none",
            "camera": camera_of(project, video).note or "fixed",
            "set-up": read_setup(project, video).model_dump(mode="json", exclude_defaults=True) or "none",
        } | {
            each.name: f"version {notes.get('version')}: {notes.get('settings')}"
            for each in derivations
            if (notes := derived.last_notes(project, video, each)) and derived.is_current(project, video, each)
        }
        for recipe in recipes(project, video):
            sections[f"Video {video.name}"][f"events, {recipe}"] = recipe.model_dump(mode="json", exclude_none=True)
    for model in (model for model in list_models(project) if model.done and model.id in used):
        report = model.report()
        sections[f"Model {model.id}"] = without_folders(model.record.settings) | {
            "held out": report.overall.model_dump(),
            "notes": " ".join(report.notes),
        }
    return sections
