"""Link runs, and the `tracks` table that is derived from each video's newest one and its edits.

`lake/links` keeps every run. `lake/tracks` holds one file a video, so outside tools read current results with a glob.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import JsonValue

from storage import keypoints, lake, schemas
from storage.detections import Segmentation
from storage.edits import Edit, apply, in_force, read_log
from storage.errors import UserError
from storage.files import Id, Record, atomic, digest, new_id
from storage.project import Project
from storage.videos import Video


class LinkRun(Record):
    id: Id
    created: datetime
    segmentation: Id
    tracker: str
    settings: dict[str, JsonValue]
    appearance: dict[str, Id] = {}  # noqa: RUF012
    expected: int | None = None
    version: str


def _run_folder(project: Project, video: Video, run_id: str) -> Path:
    return lake.partition(project, "links", video) / f"run={run_id}"


def current_run(project: Project, video: Video) -> LinkRun | None:
    """The newest, which is the video's result."""
    paths = sorted(lake.partition(project, "links", video).glob("run=*/_run.json"))
    return LinkRun.read(paths[-1]) if paths else None


def current_segmentation(project: Project, video: Video) -> Segmentation | None:
    run = current_run(project, video)
    return Segmentation.load(project, video, run.segmentation) if run else None


def has_masks(project: Project, video: Video) -> bool:
    segmentation = current_segmentation(project, video)
    return segmentation is not None and segmentation.run.masks


def read_links(project: Project, video: Video, run: LinkRun) -> pa.Table:
    return lake.read(_run_folder(project, video, run.id) / "part.parquet")


def _track_notes(project: Project, video: Video) -> dict[str, str]:
    settle(project, video)
    return lake.notes(lake.part(project, "tracks", video))


def tracks_version(project: Project, video: Video) -> str | None:
    """Names the video's current run and its edits in force; None if it has no tracks."""
    return _track_notes(project, video).get("tracks")


def positions_version(project: Project, video: Video) -> str | None:
    """Names who is where and when. An edit that only vouches for the tracks, or that is undone, leaves it as it was."""
    notes = _track_notes(project, video)
    return notes.get("positions") or notes.get("tracks")  # Release 0.2 noted only the latter.


def save_links(
    project: Project, video: Video, run: LinkRun, links: pa.Table, edits: Sequence[Edit], replacing: str | None
) -> bool:
    """Make a link run the video's current result, unless its tracks are no longer the version to be replaced."""
    with steady(project, video):
        if tracks_version(project, video) != replacing:
            return False
        # The newest run is the one whose id sorts last, even if it was made on a machine whose clock is behind.
        run = run.model_copy(update={"id": new_id(after=last.id if (last := current_run(project, video)) else "")})
        with changing(project, video):
            lake.write(_run_folder(project, video, run.id) / "part.parquet", links.sort_by("detection"))
            for edit in edits:
                edit.write(_run_folder(project, video, run.id) / "_edits" / f"{edit.id}.json")
            run.write(_run_folder(project, video, run.id) / "_run.json")
    return True


def edit_log(project: Project, video: Video, run: LinkRun) -> list[Edit]:
    return read_log(_run_folder(project, video, run.id) / "_edits")


def append_edit(project: Project, video: Video, run: LinkRun, edit: Edit) -> None:
    with changing(project, video):
        newest = max((earlier.id for earlier in edit_log(project, video, run)), default="")
        edit = edit.model_copy(update={"id": new_id(after=newest)})
        edit.write(_run_folder(project, video, run.id) / "_edits" / f"{edit.id}.json")


def steady(project: Project, video: Video) -> AbstractContextManager[None]:
    """Keep others from changing a video's tracks."""
    return project.lock(f"tracks-{video.id}")


@contextmanager
def changing(project: Project, video: Video) -> Iterator[None]:
    """Wrap any change to what a video's tracks are made from. If the process dies inside, `settle` finishes."""
    marker = project.lake / "_changing" / video.id
    with steady(project, video):
        with atomic(marker) as temporary:
            temporary.touch()
        yield
        settle(project, video)


def republish(project: Project, video: Video) -> None:
    with changing(project, video):
        pass


def settle(project: Project, video: Video) -> None:
    """Bring the tracks up to date if their inputs changed. Every reader calls this first."""
    marker = project.lake / "_changing" / video.id
    if marker.exists():
        with steady(project, video):
            if marker.exists():
                _publish(project, video)
                marker.unlink()


def _publish(project: Project, video: Video) -> None:
    run = current_run(project, video)
    if run is None:
        return
    links = read_links(project, video, run)
    segmentation = Segmentation.load(project, video, run.segmentation)
    measures = segmentation.measures()
    rows = measures.take(np.searchsorted(measures["detection"].to_numpy(), links["detection"].to_numpy()))
    times = lake.read(lake.part(project, "frames", video), ["time_s"])["time_s"]
    columns = {
        "video": pa.repeat(video.name, len(rows)),
        "interpolated": pa.repeat(False, len(rows)),
        "time_s": times.take(rows["frame"]),
        "z": pa.nulls(len(rows), pa.float64()),
    }
    columns |= {name: table[name] for table in (rows, links) for name in table.column_names}
    tracks = pa.table({name: columns[name] for name in schemas.TRACKS.names}, schema=schemas.TRACKS)
    edits = in_force(edit_log(project, video, run))
    tracks = keypoints.publish(segmentation, apply(tracks, edits, times.to_numpy(), segmentation.run.stride))
    tracks = tracks.sort_by([(name, "ascending") for name in ("frame", "label", "individual")])
    path, content = lake.part(project, "tracks", video), _content(tracks, run.segmentation)
    positions = _earlier_name(path, content) or content
    version = digest([content, run.id, *(edit.id for edit in edits)])
    lake.write(path, tracks, run=run.id, segmentation=run.segmentation, tracks=version, positions=positions)


def _content(tracks: pa.Table, segmentation: str) -> str:
    """A digest of the columns that, with the segmentation, decide every position."""
    found = hashlib.blake2b(segmentation.encode(), digest_size=16)
    for name in ("frame", "time_s", "detection", "label", "individual", "arena"):
        column = tracks[name].combine_chunks()
        if column.type == pa.string():
            column = column.dictionary_encode()
            found.update(json.dumps(column.dictionary.to_pylist()).encode())
            column = column.indices
        found.update(column.fill_null(-1).to_numpy())
    return found.hexdigest()


def _earlier_name(path: Path, content: str) -> str | None:
    """Release 0.2 named tracks at random. The name stays while their content does, for the tables that cite it."""
    with suppress(UserError):  # A damaged file has no name to keep.
        notes = lake.notes(path)
        name = notes.get("positions") or notes.get("tracks", content)
        if len(name) != len(content) and _content(lake.read(path), notes["segmentation"]) == content:
            return name
    return None


def read_tracks(
    project: Project, video: Video, columns: list[str] | None = None, frames: tuple[int, int] | None = None
) -> pa.Table:
    """A video's current tracks, or those from one frame to another."""
    settle(project, video)
    path = lake.part(project, "tracks", video)
    if not path.is_file():
        return schemas.TRACKS.empty_table().select(columns or schemas.TRACKS.names)
    wanted = [("frame", ">=", frames[0]), ("frame", "<=", frames[1])] if frames else None
    with lake.reading(path):
        return pq.read_table(path, columns=columns, filters=wanted, schema=schemas.TRACKS, partitioning=None)
