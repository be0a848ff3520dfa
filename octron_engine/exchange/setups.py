"""Use case: metadata and stimulus times for many videos at once, from a table."""

from pathlib import Path
from typing import Any

from octron_engine.formats.table import read_table
from storage.files import file_name
from storage.project import Project
from storage.setups import update_setups
from storage.videos import Video, list_videos

NUMBERS = {"mm_per_px": "mm_per_px", "trial_start_s": "start_s", "trial_stop_s": "stop_s"}


def import_setups(project: Project, path: str | Path) -> int:
    """A table with a `video` column: metadata, a row for each video; or, with `stimulus` and `time_s`, stimuli."""
    videos, changes = list_videos(project), dict[Video, dict[str, Any]]()
    rows = read_table(Path(path), ("video",))
    for row in rows:
        name = file_name(row.text("video"))
        found = [v for v in videos if v.name == name] or [
            v for v in videos if name.lower() in (v.name.lower(), Path(v.name).stem.lower())
        ]
        if len(found) != 1:
            raise row.error(f"{name} names {len(found)} of this project's videos, and must name one")
        if {"stimulus", "time_s"} <= row.cells.keys():
            stimulus = {"name": row.text("stimulus"), "time_s": row.number("time_s")}
            changes.setdefault(found[0], {"stimuli": []})["stimuli"].append(stimulus)
            continue
        if found[0] in changes:
            raise row.error(f"{name} is listed twice")
        changes[found[0]] = {field: row.number(column) for column, field in NUMBERS.items() if row.has(column)}
        changes[found[0]]["metadata"] = {c: cell for c, cell in row.cells.items() if c not in ("video", *NUMBERS)}
    update_setups(project, changes)
    return len(changes)
