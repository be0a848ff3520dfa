"""The analyses by name, and running them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from octron_engine.analysis import options
from octron_engine.core.progress import Progress, silent
from octron_engine.settings import Settings
from storage import derived, results
from storage.analysis_schemas import TABLES
from storage.cameras import withdraw_if_stale
from storage.errors import UserError
from storage.patterns import current_pattern_model
from storage.project import Project
from storage.videos import Video, stored_videos


@dataclass(frozen=True)
class Analysis:
    """`module` has `analyse(project, videos, settings, progress)`. A `quick` one is redone whenever it is needed."""

    module: str
    settings: type[Settings]
    quick: bool = False


ANALYSES = {
    "movement": Analysis("movement", options.MovementSettings, quick=True),
    "occupancy": Analysis("occupancy", options.OccupancySettings, quick=True),
    "posture": Analysis("posture", options.PostureSettings),
    "shape": Analysis("shape", options.ShapeSettings),
    "pattern": Analysis("pattern.pattern", options.PatternSettings),
}


def find_analysis(name: str) -> Analysis:
    if name not in ANALYSES:
        raise UserError(f"There is no analysis {name}. Choose from: {', '.join(ANALYSES)}.")
    return ANALYSES[name]


def last_settings(project: Project, video: Video, name: str) -> Any:
    """What the analysis last ran with on this video, or its defaults."""
    stored = json.loads(derived.last_note(project, video, name, "settings") or "{}")
    if name == "pattern" and (model := current_pattern_model(project)):  # One model serves every video.
        stored = model.fit().settings | {key: stored[key] for key in stored.keys() & {"every_s"}}
    return ANALYSES[name].settings(**{key: value for key, value in stored.items() if key != "refit"})


def analyse(
    project: Project,
    name: str,
    videos: Sequence[Video] | None = None,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> str:
    """Run an analysis on tracked videos, by default all, and store its tables. Returns a summary."""
    analysis, tracked = find_analysis(name), results.tracked_videos(project)
    if untracked := [video.name for video in videos or () if video not in tracked]:
        raise UserError(f"{untracked[0]} has not been tracked yet.")
    if not tracked:
        raise UserError("No video has been tracked yet.")
    videos = videos or tracked
    if not analysis.quick and not (videos := [video for video in videos if results.has_masks(project, video)]):
        raise UserError(f"The {name} analysis needs masks, and these tracks have none.")
    module = import_module(f"octron_engine.analysis.{analysis.module}")
    return str(module.analyse(project, videos, settings or analysis.settings(), progress))


def ensure(project: Project, name: str, videos: Sequence[Video], progress: Progress = silent) -> None:
    """Redo the analysis, as it was last done, for each video where it is missing or out of date."""
    for video in videos:
        if not derived.is_fresh(project, video, name):
            with project.lock(f"{name}-{video.id}"):
                if not derived.is_fresh(project, video, name):
                    analyse(project, name, [video], last_settings(project, video, name), progress)


def prepare_for(project: Project, sql: str) -> list[str]:
    """Bring up to date the quick analyses that a query names. Returns a warning for each slow one that has gaps."""
    words, warnings = set(re.findall(r"\w+", sql.lower())), list[str]()
    if "keypoints" in words:
        from octron_engine.trajectories.gaps import ensure_filled

        ensure_filled(project, results.tracked_videos(project))
    if "events" in words:
        from octron_engine.behaviour.detect import ensure_events

        warnings += ensure_events(project, results.tracked_videos(project))
    for video in stored_videos(project) if words & {"tracks", "keypoints", "events", *TABLES, "measures"} else ():
        if withdraw_if_stale(project, video):
            warnings.append(f"{video.name} is left out: its views have changed, so its 3D must be made again.")
    for name, view in dict.fromkeys((table.analysis, table.view) for table in TABLES.values() if table.view in words):
        videos = results.tracked_videos(project)
        if ANALYSES[name].quick:
            ensure(project, name, videos)
            continue
        left_out = [v for v in videos if not derived.is_fresh(project, v, name) and results.has_masks(project, v)]
        if view == "measures":  # Nobody misses the measures of an analysis that they never ran.
            left_out = [video for video in left_out if derived.last_note(project, video, name, "settings")]
        if left_out:
            names = ", ".join(video.name for video in left_out[:3]) + (" and others" if len(left_out) > 3 else "")
            warnings.append(f"{view} lacks {names}: the {name} analysis is missing or out of date there.")
    return warnings
