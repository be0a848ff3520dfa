"""The dishes or wells in a video's picture. No identity crosses from one to another."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from storage import history
from storage.errors import UserError
from storage.files import Record
from storage.labels import Name
from storage.project import Project
from storage.videos import Video

MOST_ARENAS = 2000


class Arena(Record):
    name: Name
    outline: Annotated[tuple[tuple[float, float], ...], Field(min_length=3)]
    animals: Annotated[int, Field(ge=1, le=1000)] | None = None  # Of each kind; by default the count given to `track`.


class Arenas(Record):
    arenas: tuple[Arena, ...] = ()


def _path(project: Project, video: Video) -> Path:
    return project.videos / f"{video.id}.arenas.json"


def read_arenas(project: Project, video: Video) -> tuple[Arena, ...]:
    return Arenas.read(_path(project, video)).arenas if _path(project, video).is_file() else ()


def save_arenas(project: Project, video: Video, arenas: list[Arena]) -> None:
    if len({arena.name for arena in arenas}) < len(arenas) or len(arenas) > MOST_ARENAS:
        raise UserError(f"Give each arena a name of its own, and a video at most {MOST_ARENAS} arenas.")
    with project.lock("arenas"):
        history.write(project, _path(project, video), Arenas(arenas=tuple(arenas)), video)
