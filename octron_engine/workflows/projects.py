"""Use cases: start a project under a name, and see how far it has got."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from storage.annotations import annotated_videos
from storage.errors import UserError
from storage.models import usable_models
from storage.project import Project
from storage.tracked import tracked_videos
from storage.videos import Video


def create_project(parent: Path, name: str) -> Project:
    """A new project in a folder of this name, directly inside `parent`."""
    if not name or Path(name).name != name or name == "..":
        raise UserError("Give the project a name with no slashes in it.")
    return Project.create(parent / name)


@dataclass(frozen=True)
class ProjectStatus:
    annotated_frames: dict[str, int]  # By the video's id.
    tracked: list[Video]
    next_step: Literal["annotate", "train", "track", "results"]


def project_status(project: Project) -> ProjectStatus:
    """What has been annotated and tracked, and the furthest step that is possible now."""
    annotated = {annotations.video.id: len(annotations.frames()) for annotations in annotated_videos(project)}
    if tracked := tracked_videos(project):
        return ProjectStatus(annotated, tracked, "results")
    if usable_models(project):
        return ProjectStatus(annotated, tracked, "track")
    return ProjectStatus(annotated, tracked, "train" if any(annotated.values()) else "annotate")
