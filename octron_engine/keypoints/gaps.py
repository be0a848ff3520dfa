"""Filling in keypoints that were not seen."""

from pathlib import Path

from storage.project import Project
from storage.videos import Video


def filled_part(project: Project, video: Video) -> Path | None:
    return None
