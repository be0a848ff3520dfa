"""How releases up to 0.2 noted what a result was made from, so that what they stored opens without being redone."""

import hashlib
import json
from collections.abc import Callable, Mapping

from pydantic import JsonValue

from storage import lake, results
from storage.patterns import current_pattern_model
from storage.project import Project
from storage.setups import WINDOW, read_setup
from storage.videos import Video

# Occupancy is not here: its stamp left out the smoothing, so it is redone. So are filled keypoints.
_SETUP = {
    "movement": ("mm_per_px", "mm_per_unit", "zones"),
    "posture": ("mm_per_px", "heads"),
    "shape": ("mm_per_px", "heads"),
    "pattern": ("heads",),
    "events": ("gaps",),
}


def _digest(parts: object) -> str:
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=8).hexdigest()


def settings(notes: Mapping[str, str]) -> dict[str, JsonValue]:
    """The settings in a table's notes. Those of `regions` were a note of their own."""
    return (
        {"properties": [*notes["properties"].split()]}
        if "properties" in notes
        else json.loads(notes.get("settings", "{}"))
    )


def holds(
    project: Project, video: Video, name: str, notes: Mapping[str, str], pooled: Callable[[Project], JsonValue]
) -> bool:
    """Whether notes of that time describe the inputs of the derivation called `name` as they are now."""
    if name == "review":
        return notes.get("tracks") == results.tracks_version(project, video)
    if name == "regions":
        return notes.get("segmentation") == lake.note(lake.part(project, "tracks", video), "segmentation")
    if name == "3D":  # Its inputs are listed just as they were then.
        return notes["inputs"] == _digest(pooled(project))
    if name not in _SETUP or (
        name in ("shape", "pattern") and lake.note(lake.part(project, "postures", video), "stamp")
    ):
        return False
    rest: list[object] = [video.frame_count, video.fps] if name == "events" else []
    if name == "shape":
        rest = [lake.note(project.shape_basis, "id")]
    if name == "pattern" and (model := current_pattern_model(project)):
        rest = [model.folder.name, model.classes()]
    setup = read_setup(project, video).model_dump(mode="json", include={*WINDOW, *_SETUP[name]})
    spellings = (setup, setup | {"start_s": setup["start_s"] or 0})  # It was 0 until the set-up was saved, then 0.0.
    return notes.get("inputs") in [
        _digest([results.positions_version(project, video), own, *rest]) for own in spellings
    ]
