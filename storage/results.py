"""A video's result: the `tracks` table that is derived from one of its link runs and that run's edits.

`lake/links` keeps every run. `lake/tracks` holds one file a video, so outside tools read current results with a glob.
"""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage import history, keypoints, lake, runs, schemas
from storage.detections import Segmentation
from storage.edits import Edit, apply, in_force
from storage.errors import Unconfirmed, UserError
from storage.files import atomic, digest, new_id
from storage.project import Project
from storage.runs import LinkRun, edit_log, read_links
from storage.scratch import scratch
from storage.videos import Video

log = logging.getLogger(__name__)


def current_run(project: Project, video: Video) -> LinkRun | None:
    """The one whose tracks are the video's result."""
    if settle(project, video):
        run_id = runs.chosen_id(project, video)
    else:
        run_id = lake.note(lake.part(project, "tracks", video), "run")
    return runs.read_run(project, video, run_id) if run_id else None


def current_segmentation(project: Project, video: Video) -> Segmentation | None:
    run = current_run(project, video)
    return Segmentation.load(project, video, run.segmentation) if run else None


def has_masks(project: Project, video: Video) -> bool:
    segmentation = current_segmentation(project, video)
    return segmentation is not None and segmentation.run.masks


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


def ask_before_replacing(project: Project, videos: Iterable[Video], consequence: str, since: str = "") -> None:
    """Raise `Unconfirmed` if any of these videos' tracks have edits. `consequence` says what would happen.

    With `since`, the tracks count only if they have an edit that was made after that id.
    """
    proofread = []
    for video in videos:
        with suppress(UserError):  # Damaged tracks are mended by replacing them.
            edits = in_force(edit_log(project, video, run)) if (run := current_run(project, video)) else []
            if any(edit.id > since for edit in edits):
                proofread.append(f"{video.name} ({len(edits)} edit{'s' * (len(edits) > 1)})")
    if proofread:
        raise Unconfirmed(
            f"The tracks of {', '.join(proofread)} have been proofread. {consequence} "
            "The history keeps the present tracks, with their edits."
        )


def run_change(project: Project, video: Video, before: LinkRun | None, after: LinkRun | None) -> str:
    """A sentence for the history."""
    old, new = (run and runs.described(project, video, run) for run in (before, after))
    return f"Replaced {old} with {new}" if old and new else f"Removed {old}" if old else f"Added {new}"


def _recording(project: Project, video: Video, run: LinkRun | None) -> AbstractContextManager[history.Change]:
    before = None
    with suppress(UserError):
        before = current_run(project, video)
    line = run_change(project, video, before, run)
    return history.recording(project, "run", line, video=video, before=before and before.id, after=run and run.id)


def save_links(
    project: Project, video: Video, run: LinkRun, links: pa.Table, edits: Sequence[Edit], replacing: str | None
) -> bool:
    """Make a link run the video's current result, unless its tracks are no longer the version to be replaced."""
    with steady(project, video):
        if tracks_version(project, video) != replacing:
            return False
        run = run.model_copy(update={"id": runs.next_id(project, video)})
        folder = runs.run_folder(project, video, run.id)
        with _recording(project, video, run), changing(project, video, adding=folder):
            lake.write(folder / "part.parquet", links.sort_by("detection"))
            for edit in edits:
                edit.write(runs.edit_path(project, video, run, edit))
            run.write(folder / "_run.json")
    return True


def choose_run(project: Project, video: Video, run_id: str | None) -> None:
    """Make an earlier run, with its edits, the video's result again. With none, the video has no tracks."""
    with steady(project, video):
        if run_id and run_id not in runs.run_ids(project, video):
            raise UserError(f"{video.name} no longer has those tracks.")
        if run_id != runs.chosen_id(project, video):
            run = runs.read_run(project, video, run_id) if run_id else None
            path = runs.choice_path(project, video, runs.next_id(project, video))
            with _recording(project, video, run), changing(project, video, adding=path):
                runs.Choice(run=run_id).write(path)


def append_edit(project: Project, video: Video, run: LinkRun, edit: Edit) -> None:
    with steady(project, video):
        newest = max((earlier.id for earlier in edit_log(project, video, run)), default="")
        edit = edit.model_copy(update={"id": new_id(after=newest)})
        with changing(project, video, adding=(path := runs.edit_path(project, video, run, edit))):
            edit.write(path)


def steady(project: Project, video: Video) -> AbstractContextManager[None]:
    """Keep others from changing a video's tracks."""
    return project.lock(f"tracks-{video.id}")


def _marker(project: Project, video: Video) -> Path:
    return project.lake / "_changing" / video.id


@contextmanager
def changing(project: Project, video: Video, adding: Path | None = None) -> Iterator[None]:
    """Wrap any change to what a video's tracks are made from. If the process dies inside, `settle` finishes.

    `adding` is the new file or folder that makes the change. If the tracks cannot be written, it is taken away again.
    """
    marker, path = _marker(project, video), lake.part(project, "tracks", video)
    with steady(project, video):
        unsettled, before = marker.exists(), _identity(path)
        with atomic(marker) as temporary:
            temporary.touch()
        try:
            yield
            _publish(project, video)
        except BaseException:
            if adding and _identity(path) == before:
                (adding / "_run.json" if adding.is_dir() else adding).unlink(missing_ok=True)
                shutil.rmtree(adding, ignore_errors=True)
                if not unsettled:
                    marker.unlink(missing_ok=True)
            raise
        marker.unlink(missing_ok=True)


def _identity(path: Path) -> tuple[int, int] | None:
    return ((stat := path.stat()).st_ino, stat.st_mtime_ns) if path.is_file() else None


def republish(project: Project, video: Video) -> None:
    with changing(project, video):
        pass


def settle(project: Project, video: Video) -> bool:
    """Finish a change to the tracks that a kill interrupted. Every reader calls this first.

    Where that cannot be done, as on a full disk, it gives False, and the tracks are read as they were before.
    """
    if (marker := _marker(project, video)).exists():
        try:
            with steady(project, video):
                if marker.exists() and os.access(marker.parent, os.W_OK):
                    _publish(project, video)
                    marker.unlink()
        except (OSError, UserError) as error:
            log.info("An unfinished change to %s cannot be finished now: %s", video.name, error)
    return not marker.exists()


def _publish(project: Project, video: Video) -> None:
    """Write the tracks and the keypoints, or neither."""
    path, points = lake.part(project, "tracks", video), lake.part(project, "keypoints", video)
    if (run_id := runs.chosen_id(project, video)) is None:
        for stale in (path, points) if runs.run_ids(project, video) else ():
            stale.unlink(missing_ok=True)
        return
    run = runs.read_run(project, video, run_id)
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
    tracks = apply(tracks, edits, times.to_numpy(), segmentation.run.stride)
    with scratch(points.parent, project.root) as staged:
        if segmentation.run.keypoints:
            tracks = keypoints.publish(segmentation, tracks, staged)
        tracks = tracks.sort_by([(name, "ascending") for name in ("frame", "label", "individual")])
        content = _content(tracks, run.segmentation)
        positions = _earlier_name(path, content) or content
        version = digest([content, run.id, *(edit.id for edit in edits)])
        lake.write(path, tracks, run=run.id, segmentation=run.segmentation, tracks=version, positions=positions)
        if segmentation.run.keypoints:
            staged.replace(points)
        else:
            points.unlink(missing_ok=True)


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
    wanted = (pc.field("frame") >= frames[0]) & (pc.field("frame") <= frames[1]) if frames else None
    with lake.scanning([path]):
        return lake.dataset([path], schemas.TRACKS).to_table(columns, wanted)
