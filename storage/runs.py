"""A video's link runs. Every one is kept, with its edits; the result is the newest, or the one restored since."""

from datetime import datetime
from pathlib import Path

import pyarrow as pa
from pydantic import JsonValue

from storage import lake
from storage.detections import Segmentation
from storage.edits import Edit, in_force, read_log
from storage.errors import UserError
from storage.files import Id, Record, new_id
from storage.project import Project
from storage.videos import Video


class LinkRun(Record):
    """`revision` is that of the segmentation when it was linked, and `arenas` a digest of the dishes."""

    id: Id
    created: datetime
    segmentation: Id
    tracker: str
    settings: dict[str, JsonValue]
    appearance: dict[str, Id] = {}  # noqa: RUF012
    expected: int | None = None
    revision: int = 0
    arenas: str | None = None
    version: str


class Choice(Record):
    """An earlier run, or none, that is the result until a newer run or choice is made."""

    run: Id | None


def run_folder(project: Project, video: Video, run_id: str) -> Path:
    return lake.partition(project, "links", video) / f"run={run_id}"


def choice_path(project: Project, video: Video, choice_id: str) -> Path:
    return lake.partition(project, "links", video) / "_chosen" / f"{choice_id}.json"


def run_ids(project: Project, video: Video) -> list[str]:
    """Oldest first."""
    paths = lake.partition(project, "links", video).glob("run=*/_run.json")
    return sorted(path.parent.name.removeprefix("run=") for path in paths)


def _last_choice(project: Project, video: Video) -> str:
    return max((path.stem for path in choice_path(project, video, "any").parent.glob("[!.]*.json")), default="")


def next_id(project: Project, video: Video) -> str:
    """For a run or a choice. It sorts last, even if it is made on a machine whose clock is behind."""
    return new_id(after=max([_last_choice(project, video), *run_ids(project, video)]))


def read_run(project: Project, video: Video, run_id: str) -> LinkRun:
    return LinkRun.read(run_folder(project, video, run_id) / "_run.json")


def chosen_id(project: Project, video: Video) -> str | None:
    if not (ids := run_ids(project, video)):
        return None
    choice = _last_choice(project, video)
    chosen = Choice.read(choice_path(project, video, choice)).run if choice > ids[-1] else ids[-1]
    return chosen if chosen is None or chosen in ids else ids[-1]


def read_links(project: Project, video: Video, run: LinkRun) -> pa.Table:
    return lake.read(run_folder(project, video, run.id) / "part.parquet")


def edit_path(project: Project, video: Video, run: LinkRun, edit: Edit) -> Path:
    return run_folder(project, video, run.id) / "_edits" / f"{edit.id}.json"


def edit_log(project: Project, video: Video, run: LinkRun) -> list[Edit]:
    return read_log(run_folder(project, video, run.id) / "_edits")


def described(project: Project, video: Video, run: LinkRun) -> str:
    """A phrase such as: the tracks imported from day1.csv (2 edits)."""
    try:
        source = Segmentation.load(project, video, run.segmentation).run
        edits = len(in_force(edit_log(project, video, run)))
    except (UserError, FileNotFoundError):
        return "tracks that are damaged"
    if source.model.startswith("imported"):
        what = f"the tracks imported from {source.settings.get('file', 'a file')}"
    elif "cameras" in source.settings:
        what = f"the 3D made on {run.created.astimezone():%Y-%m-%d at %H:%M}"
    else:
        count = f" of {run.expected} animal{'s' * (run.expected > 1)}" if run.expected else ""
        what = f"the tracks{count} by {source.model.partition(' of ')[0]} and the {run.tracker} tracker"
    return what + f" ({edits} edit{'s' * (edits > 1)})" * bool(edits)
