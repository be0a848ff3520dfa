"""Link runs, and the `tracks` table that is derived from each video's newest one and its edits.

`lake/links` keeps every run. `lake/tracks` holds one file a video, so outside tools read current results with a glob.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from storage import keypoints, lake, schemas
from storage.detections import Segmentation
from storage.edits import Edit, apply, in_force, read_log
from storage.files import Id, Record, atomic, new_id
from storage.project import Project
from storage.videos import Video, list_videos


class LinkRun(Record):
    id: Id
    created: datetime
    segmentation: Id
    tracker: str
    settings: dict[str, Any]
    appearance: dict[str, Id] = {}  # noqa: RUF012
    expected: int | None = None
    version: str


def _run_folder(project: Project, video: Video, run_id: str) -> Path:
    return lake.partition(project, "links", video) / f"run={run_id}"


def link_runs(project: Project, video: Video) -> list[LinkRun]:
    """Oldest first; the last is the video's current result."""
    return [LinkRun.read(path) for path in sorted(lake.partition(project, "links", video).glob("run=*/_run.json"))]


def current_run(project: Project, video: Video) -> LinkRun | None:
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


def tracks_version(project: Project, video: Video) -> str | None:
    """Changes whenever the video's tracks do. Tables derived from them note it, to know when they are stale."""
    return lake.note(lake.part(project, "tracks", video), "tracks")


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
        edit = edit.model_copy(
            update={"id": new_id(after=max((e.id for e in edit_log(project, video, run)), default=""))}
        )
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
    tracks = apply(tracks, in_force(edit_log(project, video, run)), times.to_numpy(), segmentation.run.stride)
    tracks = keypoints.publish(segmentation, tracks)
    order = [(name, "ascending") for name in ("frame", "label", "individual")]
    lake.write(
        lake.part(project, "tracks", video),
        tracks.sort_by(order),
        run=run.id,
        segmentation=run.segmentation,
        tracks=new_id(),
    )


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


def tracked_videos(project: Project) -> list[Video]:
    """The videos that have tracks, all up to date."""
    videos = list_videos(project)
    for video in videos:
        settle(project, video)
    return [video for video in videos if lake.part(project, "tracks", video).is_file()]
