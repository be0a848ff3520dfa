"""What an export is asked to write."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import ConfigDict, Field

from octron_engine.core.progress import Progress
from octron_engine.settings import RenderSettings
from octron_engine.trajectories.loader import Trajectories
from storage import schemas
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video


class ExportSettings(RenderSettings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    table: str | None = Field(
        None, description="csv, parquet: one view; by default tracks, or all of them into a folder"
    )
    derotate: bool = Field(False, description="Animal clips: turn the picture so that the head points up")
    behavior: str | None = Field(None, title="Behaviour", description="Event clips: only this one")
    padding_s: float = Field(0.5, ge=0, title="Padding (s)", description="Event clips: time before and after")


@dataclass(frozen=True)
class ExportRequest:
    project: Project
    videos: list[Video]
    settings: ExportSettings
    progress: Progress
    warn: Callable[[str], None]
    suffix: str = ""  # The format's. A writer's path, which is temporary, does not show it.


def seen(project: Project, video: Video) -> Trajectories:
    """The whole video with every column. Filled gaps are left out, since other tools' files cannot flag them."""
    trajectories = Trajectories(project, video, whole=True, filled=False, columns=schemas.TRACKS.names)
    if trajectories.tracks.empty:
        raise UserError(f"{video.name} has no tracks.")
    return trajectories
