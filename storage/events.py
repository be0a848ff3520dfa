"""Behavioural events, in sets: one file for each thing that made some, such as a BORIS observation or a rule."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from storage import lake, results, schemas
from storage.project import Project
from storage.videos import Video, list_videos


def _path(project: Project, video: Video, source: str, key: str) -> Path:
    return (
        lake.partition(project, "events", video) / f"{source}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.parquet"
    )


def save_events(
    project: Project, video: Video, source: str, key: str, rows: Sequence[Mapping[str, Any]], **notes: str
) -> None:
    """Replace the set that has this source and key. Rows give frames, and times only if those were scored."""
    table = pa.Table.from_pylist([{"video": video.name, "source": source, **row} for row in rows], schemas.EVENTS)
    lake.write(_path(project, video, source, key), table, key=json.dumps(key), **notes)


def read_events(project: Project, video: Video) -> pa.Table:
    """Times that were not scored come from the frames, so they follow a corrected frame rate."""
    results.settle(project, video)
    tables = [lake.read(path) for path in sorted(lake.partition(project, "events", video).glob("[!.]*.parquet"))]
    if not tables:
        return schemas.EVENTS.empty_table()
    events = pa.concat_tables(tables).to_pandas()
    times = np.append(lake.read(lake.part(project, "frames", video), ["time_s"])["time_s"], video.duration_s)
    start, stop = events.start_frame.to_numpy(), events.stop_frame.to_numpy()
    for name, values in (
        ("start_s", times[start]),
        ("stop_s", times[stop]),
        ("duration_s", times[stop + 1] - times[start]),
    ):
        events[name] = np.where(events[name].isna(), values, events[name])
    return pa.Table.from_pandas(events.sort_values("start_frame", kind="stable"), schemas.EVENTS, preserve_index=False)


def events_table(project: Project) -> pa.Table:
    tables = [read_events(project, video).replace_schema_metadata() for video in list_videos(project)]
    return pa.concat_tables([schemas.EVENTS.empty_table(), *tables])
