"""Which of a project's files make up its results as they are now. Nothing replaced or removed is among them."""

from collections.abc import Iterator
from pathlib import Path

from octron_engine.analysis.registry import ANALYSES
from storage import derived, lake, results, runs
from storage.models import list_models, worst_pictures
from storage.patterns import current_pattern_model
from storage.project import Project
from storage.tracked import FILLED, REVIEW
from storage.videos import Video, list_videos


def _of_video(project: Project, video: Video) -> Iterator[Path]:
    yield from project.videos.glob(f"{video.id}.*.json")
    yield from (project.cached(f"backdrops/{video.id}-{kind}.jpg") for kind in ("0", "mean"))
    yield from (lake.partition(project, table, video) for table in ("frames", "events"))
    if (run := results.current_run(project, video)) and (masks := results.current_segmentation(project, video)):
        yield from (runs.run_folder(project, video, run.id), masks.folder, masks.embeddings_path("any").parent)
        yield from (lake.partition(project, table, video) for table in ("tracks", "keypoints", "camera_path"))


def _places(project: Project) -> Iterator[Path]:
    yield from (project.root / name for name in ("project.json", "individuals.json", "dashboards.json"))
    yield from (path for path in project.analyses.glob("*") if path.name != "pattern")
    yield from [clusters.folder] if (clusters := current_pattern_model(project)) else []
    for video in (videos := list_videos(project)):
        yield from _of_video(project, video)
    for derivation in (REVIEW, FILLED, *(analysis.derivation for analysis in ANALYSES.values())):
        for video in derived.current_videos(project, videos, derivation):
            yield from (lake.partition(project, table, video) for table in derivation.tables)
    for model in list_models(project):
        yield from (model.folder / name for name in ("model.json", "report.json", "curves.json"))
        yield from worst_pictures(project, model) if model.done else ()


def result_files(project: Project) -> dict[str, Path]:
    """By their places in a project. Of one that cannot be written to, some are held in memory or kept elsewhere."""
    places, local = set(_places(project)), project.local
    files = {file for place in places for file in (place, *place.rglob("*")) if file.is_file()}
    files |= {file for file in lake.held_paths(project) if file.parent in places}

    def place_of(file: Path) -> Path:
        return "cache" / file.relative_to(local) if file.is_relative_to(local) else file.relative_to(project.root)

    return {name: file for file in sorted(files) if "/." not in (name := place_of(file).as_posix())}
