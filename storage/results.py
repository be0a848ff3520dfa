"""Link runs, and the `tracks` table that is derived from each video's newest one.

`lake/links` keeps every run. `lake/tracks` holds one file a video, so outside tools read current results with a glob.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from storage import lake, schemas
from storage.detections import Segmentation
from storage.files import Id, Record
from storage.project import Project
from storage.videos import Video, list_videos


class LinkRun(Record):
    id: Id
    created: datetime
    segmentation: Id
    tracker: str
    settings: dict[str, Any]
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


def read_links(project: Project, video: Video, run: LinkRun) -> pa.Table:
    return lake.read(_run_folder(project, video, run.id) / "part.parquet")


def save_links(project: Project, video: Video, run: LinkRun, links: pa.Table) -> None:
    """Store a link run and make it the video's current result."""
    with changing(project, video):
        lake.write(_run_folder(project, video, run.id) / "part.parquet", links.sort_by("detection"))
        run.write(_run_folder(project, video, run.id) / "_run.json")


@contextmanager
def changing(project: Project, video: Video) -> Iterator[None]:
    """Wrap any change to what a video's tracks are made from. If the process dies inside, `settle` finishes."""
    marker = project.lake / "_changing" / video.id
    with project.lock(f"tracks-{video.id}"):
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
        yield
        _publish(project, video)
        marker.unlink()


def settle(project: Project) -> None:
    """Bring up to date any tracks whose inputs changed. Every reader calls this first."""
    pending = {marker.name for marker in (project.lake / "_changing").glob("*")}
    for video in list_videos(project) if pending else ():
        if video.id in pending:
            with changing(project, video):
                pass


def _publish(project: Project, video: Video) -> None:
    run = current_run(project, video)
    if run is None:
        return
    links = read_links(project, video, run)
    measures = Segmentation.load(project, video, run.segmentation).measures()
    rows = measures.take(np.searchsorted(measures["detection"].to_numpy(), links["detection"].to_numpy()))
    times = lake.read(lake.part(project, "frames", video), ["time_s"])["time_s"]
    columns = {"video": pa.repeat(video.name, len(rows)), "time_s": times.take(rows["frame"])}
    columns |= {name: table[name] for table in (rows, links) for name in table.column_names}
    tracks = pa.table({name: columns[name] for name in schemas.TRACKS.names}, schema=schemas.TRACKS)
    order = [(name, "ascending") for name in ("frame", "label", "individual")]
    lake.write(lake.part(project, "tracks", video), tracks.sort_by(order), run=run.id, segmentation=run.segmentation)


def read_tracks(
    project: Project, video: Video, columns: list[str] | None = None, frames: tuple[int, int] | None = None
) -> pa.Table:
    """A video's current tracks, or those from one frame to another."""
    settle(project)
    path = lake.part(project, "tracks", video)
    if frames and path.is_file():
        wanted = [("frame", ">=", frames[0]), ("frame", "<=", frames[1])]
        return pq.read_table(path, columns=columns, filters=wanted, partitioning=None)
    return (
        lake.read(path, columns)
        if path.is_file()
        else schemas.TRACKS.empty_table().select(columns or schemas.TRACKS.names)
    )


def tracked_videos(project: Project) -> list[Video]:
    settle(project)
    return [video for video in list_videos(project) if lake.part(project, "tracks", video).is_file()]
