"""How releases up to 0.2 noted what a result was made from, so that what they stored opens without being redone."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import JsonValue

from storage import lake, results
from storage.errors import UserError
from storage.patterns import current_pattern_model
from storage.project import Project
from storage.setups import WINDOW, read_setup
from storage.videos import Video

# The slow results, each with the last version of its algorithm that still shows them. Quick ones are simply redone.
SHOWN_UNTIL = {"posture": 2, "shape": 2, "pattern": 2, "regions": 1, "3D": 1}
_SETUP = {"posture": ("mm_per_px", "heads"), "shape": ("mm_per_px", "heads"), "pattern": ("heads",)}
_FIRST_TABLES = {
    "movement": "kinematics",
    "occupancy": "occupancy",
    "posture": "postures",
    "shape": "shapes",
    "pattern": "patterns",
}
_DEFAULTS = (("smoothing_s", 2 / 30), ("immobile_speed", 0.2), ("bin_s", None))


def _digest(parts: object) -> str:
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=8).hexdigest()


def usual_settings(project: Project) -> dict[str, dict[str, JsonValue]]:
    """Each video had its own. For each analysis, those that most videos were given, less the defaults of that time."""
    found: dict[str, dict[str, JsonValue]] = {}
    for name, table in _FIRST_TABLES.items():
        used = Counter(lake.note(path, "settings") or "{}" for path in _readable(lake.parts(project, table)))
        own = json.loads(used.most_common(1)[0][0]) if used else {}
        found[name] = {key: value for key, value in own.items() if (key, value) not in _DEFAULTS and key != "refit"}
    listed = (lake.note(path, "properties") or "" for path in _readable(lake.parts(project, "regions")))
    if properties := sorted({name for names in listed for name in names.split()}):
        found["regions"] = {"properties": [*properties]}
    if model := current_pattern_model(project):
        found["pattern"] |= {
            key: value for key, value in model.fit().settings.items() if key not in ("every_s", "refit", "device")
        }
    return found


def _readable(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        with suppress(UserError):
            lake.notes(path)
            yield path


def holds(
    project: Project, video: Video, name: str, notes: Mapping[str, str], pooled: Callable[[Project], JsonValue]
) -> bool:
    """Whether notes of that time describe the inputs of the derivation called `name` as they are now."""
    if name == "regions":
        found = results.current_segmentation(project, video)
        return found is not None and notes.get("segmentation") == found.run.id and not found.run.revision
    if name == "3D":  # Its inputs are listed just as they were then.
        return notes["inputs"] == _digest(pooled(project))
    if name != "posture" and lake.note(lake.part(project, "postures", video), "stamp"):
        return False
    rest: list[object] = []
    if name == "shape":
        rest = [lake.note(project.shape_basis, "id")]
    if name == "pattern" and (model := current_pattern_model(project)):
        rest = [model.folder.name, model.classes()]
    setup = read_setup(project, video).model_dump(mode="json", include={*WINDOW, *_SETUP[name]})
    spellings = (setup, setup | {"start_s": setup["start_s"] or 0})  # It was 0 until the set-up was saved, then 0.0.
    return notes.get("inputs") in [
        _digest([results.positions_version(project, video), own, *rest]) for own in spellings
    ]
