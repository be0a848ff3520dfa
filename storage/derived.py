"""Tables that analyses derive from tracks. Each part notes what it was made from, so a stale one is never shown."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from storage import lake, results
from storage.analysis_schemas import TABLES
from storage.errors import UserError
from storage.patterns import current_pattern_model
from storage.project import Project
from storage.setups import read_setup
from storage.videos import Video

_WINDOW = {"start_s", "stop_s"}
# The parts of the set-up that each analysis depends on.
_SETUP = {
    "movement": _WINDOW | {"mm_per_px", "mm_per_unit", "zones"},
    "occupancy": _WINDOW | {"boundary"},
    "posture": _WINDOW | {"mm_per_px", "heads"},
    "shape": _WINDOW | {"mm_per_px", "heads"},
    "pattern": _WINDOW | {"heads"},
}


def shape_basis(project: Project) -> Path:
    return project.analyses / "shape.parquet"


def inputs(project: Project, video: Video, analysis: str) -> str:
    """A digest of everything that an analysis of this video reads."""
    results.settle(project, video)
    parts = [results.tracks_version(project, video), read_setup(project, video).model_dump(include=_SETUP[analysis])]
    if analysis == "shape":
        parts.append(lake.note(shape_basis(project), "id"))
    if analysis == "pattern" and (model := current_pattern_model(project)):
        parts += [model.folder.name, dict(model.classes())]  # type: ignore[arg-type]
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=8).hexdigest()


def write(
    project: Project, video: Video, tables: Mapping[str, Mapping[str, Any]], made_from: str, settings: str, version: str
) -> None:
    """Store columns by table name. `made_from` is `inputs` as it was before the work began."""
    for name, columns in tables.items():
        schema = TABLES[name].schema
        count = len(next(iter(columns.values())))
        arrays = [
            pa.repeat(video.name, count) if field.name == "video" else _array(columns[field.name], field.type)
            for field in schema
        ]
        path = lake.part(project, name, video)
        lake.write(path, pa.table(arrays, schema=schema), inputs=made_from, settings=settings, version=version)


def _array(values: Any, kind: pa.DataType) -> pa.Array:
    """NaN becomes NULL."""
    array = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, from_pandas=True)
    return array.cast(kind) if len(array) else pa.array([], kind)


def is_fresh(project: Project, video: Video, analysis: str) -> bool:
    wanted = inputs(project, video, analysis)
    names = [name for name, table in TABLES.items() if table.analysis == analysis]
    return all(lake.note(lake.part(project, name, video), "inputs") == wanted for name in names)


def last_note(project: Project, video: Video, analysis: str, note: str) -> str | None:
    """The `settings` or `version` that the analysis last ran with, whether or not it is still fresh."""
    name = next(name for name, table in TABLES.items() if table.analysis == analysis)
    return lake.note(lake.part(project, name, video), note)


def fresh_videos(project: Project, analysis: str) -> list[Video]:
    return [video for video in results.tracked_videos(project) if is_fresh(project, video, analysis)]


def path_of(project: Project, video: Video, table: str) -> Path:
    if not is_fresh(project, video, analysis := TABLES[table].analysis):
        raise UserError(f"The {analysis} analysis of {video.name} is missing or out of date. Run it again.")
    return lake.part(project, table, video)


def read(project: Project, video: Video, table: str, columns: list[str] | None = None) -> pa.Table:
    return lake.read(path_of(project, video, table), columns)
