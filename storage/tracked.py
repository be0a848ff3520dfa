"""Which recordings have a result to show, and the sources through which derived tables depend on that result."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue

from storage import lake, results, schemas
from storage.cameras import is_withheld
from storage.damage import despite_damage
from storage.derived import Derivation, last_notes
from storage.detections import Segmentation
from storage.errors import UserError
from storage.files import Record
from storage.project import Project
from storage.setups import WINDOW
from storage.verdicts import verdict_version
from storage.videos import Video, find_video, list_videos, locate, undamaged
from storage.wording import worded


@despite_damage
def tracked_videos(project: Project) -> list[Video]:
    """The recordings that have tracks, less any 3D whose views have changed."""
    videos = list_videos(project)
    for video in videos:
        results.settle(project, video)
    return [v for v in videos if lake.part(project, "tracks", v).is_file() and not is_withheld(project, v, videos)]


def result_of(project: Project, video: Video) -> Segmentation:
    """The detections behind a video's tracks. It is a `UserError` if there are no tracks to show."""
    if is_withheld(project, video):
        raise UserError(
            f"The views of {video.name} have changed since its 3D was made. "
            f"Make it again under Cameras{worded(', or with octron-lab reconstruct', '')}."
        )
    if (segmentation := results.current_segmentation(project, video)) is None:
        raise UserError(f"{video.name} has not been tracked yet.")
    return segmentation


@despite_damage
def find_tracked(project: Project, names: Collection[str | Path] | None = None) -> list[Video]:
    """The tracked videos with these names or paths, by default all. There is at least one."""
    named = [result_of(project, v).video for v in undamaged([find_video(project, name) for name in names or ()])]
    if not (videos := list(dict.fromkeys(named)) or tracked_videos(project)):
        raise UserError("No video has been tracked yet.")
    return videos


def positions(project: Project, video: Video) -> JsonValue:
    """The source of whatever reads where the animals are, their masks or the pictures."""
    version = None if is_withheld(project, video) else results.positions_version(project, video)
    return version and [version, video.model_dump(mode="json", exclude={"location", "added"})]


def detections(project: Project, video: Video) -> JsonValue:
    """The source of whatever reads the masks and not whose they are."""
    if (found := results.current_segmentation(project, video)) is None:
        return None
    return [found.run.id, found.run.revision] if found.run.revision else found.run.id


def is_at_hand(project: Project, video: Video) -> bool:
    try:
        return bool(locate(project, video))
    except (UserError, OSError):
        return False


def can_tell_camera(project: Project, video: Video) -> bool:
    """A source too: what was measured without the video's file, and so without its camera's path, is redone with it."""
    return bool(last_notes(project, video, CAMERA_PATH)) or is_at_hand(project, video)


class Cleaning(Record):
    """How tracks are cleaned for every analysis and interaction. These are among the settings of `movement`."""

    body_point: str | None = Field(None, description="The keypoint or part that is the position; by default the centre")
    min_confidence: float | None = Field(
        None, ge=0, title="Least likelihood", description="Of a keypoint; by default 0.6, on the scale of the file's"
    )
    longest_gap_s: float = Field(1.0, ge=0, le=600, title="Longest gap (s)", description="Shorter ones are bridged")
    min_coverage: float = Field(
        0.25, ge=0, le=1, title="Least coverage", description="A measure of less than this share of the time is NULL"
    )
    camera: Literal["detect", "fixed"] = Field(
        "detect", description="fixed: it is the background that moves, as with a treadmill or a drifting grating"
    )


CAMERA_PATH = Derivation("camera", 1, {"camera_path": schemas.CAMERA_PATH}, (detections,))
CLEANED = Derivation("movement", 2, sources=(positions, can_tell_camera), setup=(*WINDOW, "gaps"), settings=Cleaning)
REVIEW = Derivation(
    "review", 2, {"quality": schemas.QUALITY, "moments": schemas.MOMENTS}, (results.tracks_version, verdict_version)
)
FILLED = Derivation("filling", 1, {"filled_keypoints": schemas.KEYPOINTS}, (positions,), setup=("gaps",))
