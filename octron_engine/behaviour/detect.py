"""Use cases: computing a set of events from a recipe, and keeping such sets up to date."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from octron_engine import __version__
from octron_engine.behaviour.bouts import apply_rule
from octron_engine.behaviour.classifier import classify
from octron_engine.behaviour.distances import animals_of
from octron_engine.behaviour.settings import Recipe
from storage import events, lake
from storage.derived import stamp
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video


def _key(recipe: Recipe) -> str:
    return json.dumps([recipe.behavior, *recipe.measure.pair])


def _path(project: Project, video: Video, recipe: Recipe) -> Path:
    return events.set_path(project, video, recipe.source, _key(recipe))


def detect(project: Project, video: Video, recipe: Recipe) -> np.ndarray:
    """Find and store the (n, 2) bouts, unless they are current. They replace the source's for this pair and name."""
    with project.lock(f"events-{video.id}"):
        path = _path(project, video, recipe)
        if recipe in recipes(project, video) and not events.is_outdated(project, video, path):
            return lake.read(path, ["start_frame", "stop_frame"]).to_pandas().to_numpy(np.int64)
        before = stamp(project, video, events.COMPUTED)
        if recipe.rule:
            bouts = apply_rule(animals_of(project, video).distance(recipe.measure), recipe.rule)
        else:
            bouts = classify(project, video, str(recipe.classifier))
        rows = [events.Event(recipe.behavior, first, last, *recipe.measure.pair) for first, last in bouts.tolist()]
        notes = {"recipe": recipe.model_dump_json(), "stamp": before or "unknown", "version": __version__}
        events.save_events(project, video, recipe.source, _key(recipe), rows, **notes)
    return bouts


def recipes(project: Project, video: Video) -> list[Recipe]:
    notes = (lake.note(path, "recipe") for path in events.set_paths(project, video))
    return sorted((Recipe(**json.loads(note)) for note in notes if note), key=str)


def forget(project: Project, video: Video, recipe: Recipe) -> None:
    """Remove a computed set. The labels that came of reviewing it stay."""
    with project.lock(f"events-{video.id}"):
        events.remove_events(project, video, recipe.source, _key(recipe))


def current_bouts(project: Project, video: Video, recipe: Recipe) -> np.ndarray:
    """A stored set's bouts, computed again if the tracks or the set-up have changed."""
    with project.lock(f"events-{video.id}"):
        if recipe not in recipes(project, video):
            raise UserError(f"The events of {recipe} have been replaced or removed. Reload the page.")
        return lake.stored_or_held(lambda: detect(project, video, recipe))


def ensure_events(project: Project, videos: Sequence[Video]) -> list[str]:
    """Bring computed events up to date. Returns a warning for each set that cannot be, and so is left out."""
    warnings = []
    for video in videos:
        for recipe in recipes(project, video):
            try:
                current_bouts(project, video, recipe)
            except UserError as error:
                warnings.append(f"events lacks {recipe}: {error}")
    return warnings
