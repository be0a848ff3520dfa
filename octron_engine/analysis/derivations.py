"""What each analysis writes, and everything that it reads. A table named `..._measures` joins the `measures` view."""

from dataclasses import replace
from typing import NamedTuple

from pydantic import JsonValue

from octron_engine.analysis import settings
from octron_engine.settings import Settings
from storage import analysis_schemas as tables
from storage import lake, schemas
from storage.derived import Derivation, current_videos, out_of_date, stamp, tell_damaged
from storage.files import digest
from storage.patterns import current_pattern_model
from storage.project import Project
from storage.results import has_masks
from storage.tracked import CLEANED, detections, tracked_videos
from storage.videos import Video

MOVEMENT = Derivation(
    "movement",
    version=2,
    tables={
        "kinematics": tables.KINEMATICS,
        "bouts": tables.BOUTS,
        "time_bins": tables.TIME_BINS,
        "movement_measures": tables.MEASURES,
    },
    upstream=(CLEANED,),
    setup=("mm_per_px", "mm_per_unit", "zones"),
    settings=settings.MovementSettings,
)
OCCUPANCY = Derivation(
    "occupancy",
    version=1,
    tables={"occupancy": tables.OCCUPANCY},
    upstream=(
        MOVEMENT.without(
            "mm_per_px", "mm_per_unit", "zones", "immobile_speed", "immobile_mm_s", "immobile_s", "bin_s", "min_rate"
        ),
    ),
    setup=("boundary",),
    settings=settings.OccupancySettings,
)
POSTURE = Derivation(
    "posture",
    version=2,
    tables={"postures": tables.POSTURES, "spectra": tables.SPECTRA, "posture_measures": tables.MEASURES},
    upstream=(CLEANED,),
    setup=("mm_per_px", "heads"),
    settings=settings.PostureSettings,
)
_HEADS = POSTURE.without("mm_per_px", "detrend_s", "segment_s")
_BODIES = Derivation("shape", version=2, upstream=(_HEADS,), setup=("mm_per_px",))


def masked_videos(project: Project) -> list[Video]:
    return [video for video in tracked_videos(project) if has_masks(project, video)]


def shape_pool(project: Project) -> str:
    """A digest of the head-up masks of every video, to which the shape components are fitted."""
    return digest([stamp(project, video, _BODIES) for video in masked_videos(project)])


def _shape_basis(project: Project) -> JsonValue:
    notes = lake.notes(project.shape_basis)
    return notes["id"] if "pool" in notes and notes["pool"] == shape_pool(project) else None


def _pattern_model(project: Project) -> JsonValue:
    model = current_pattern_model(project)
    return [model.folder.name, {str(cluster): name for cluster, name in model.classes().items()}] if model else None


SHAPE = replace(
    _BODIES,
    tables={"shapes": tables.SHAPES, "shape_measures": tables.MEASURES},
    pooled=_shape_basis,
    settings=settings.ShapeSettings,
)
PATTERN = Derivation(
    "pattern",
    version=2,
    tables={"patterns": tables.PATTERNS, "pattern_measures": tables.MEASURES},
    pooled=_pattern_model,
    upstream=(_HEADS,),
    settings=settings.PatternSettings,
    ignored=("device",),
)
REGIONS = Derivation("regions", 1, {"regions": schemas.REGIONS}, (detections,), settings=settings.RegionSettings)
OWNERS = {table: each for each in (MOVEMENT, POSTURE, SHAPE, PATTERN) for table in each.tables}


def analysed_videos(project: Project, derivation: Derivation) -> list[Video]:
    """The videos for which an analysis is current. It is a `UserError` if there is none."""
    videos = current_videos(project, tracked := tracked_videos(project), derivation)
    tell_damaged(project, set(tracked) - set(videos), derivation)
    if not videos:
        raise out_of_date(derivation)
    return videos


class Pooled(NamedTuple):
    """What an analysis decides over all the videos: which to measure, with what settings, and what it found."""

    videos: list[Video]
    settings: Settings
    finding: str
