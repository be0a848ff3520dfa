"""Behavioural events, in sets: one file for each thing that made some, such as a BORIS observation or a rule.

A computed set notes its `recipe` and the `inputs` that it was made from, and is left out while those are out of date.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from storage import lake, results, schemas
from storage.project import Project
from storage.setups import read_setup
from storage.videos import Video, list_videos


def set_path(project: Project, video: Video, source: str, key: str) -> Path:
    return (
        lake.partition(project, "events", video) / f"{source}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.parquet"
    )


def save_events(
    project: Project, video: Video, source: str, key: str, rows: Sequence[Mapping[str, Any]], **notes: str
) -> None:
    """Replace the set that has this source and key. Rows give frames, and times only if those were scored."""
    table = pa.Table.from_pylist([{"video": video.name, "source": source, **row} for row in rows], schemas.EVENTS)
    lake.write(set_path(project, video, source, key), table, key=json.dumps(key), **notes)


def set_paths(project: Project, video: Video) -> list[Path]:
    return sorted(lake.partition(project, "events", video).glob("[!.]*.parquet"))


def inputs(project: Project, video: Video) -> str:
    """A digest of everything that the distances between a video's animals depend on."""
    results.settle(project, video)
    setup = read_setup(project, video).model_dump(mode="json", include={"gaps", "start_s", "stop_s"})
    parts = [results.tracks_version(project, video), setup, video.frame_count, video.fps]
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=8).hexdigest()


def _outside(scored: np.ndarray, frames: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Which scored times are not within their frames. A player may run on for a second past the last."""
    ends = np.append(times[1:-1], times[-1] + 1)
    return (scored < times[frames] - 0.001) | (scored > ends[frames] + 0.001)


def read_events(project: Project, video: Video) -> pa.Table:
    """Times come from the frames if they were not scored, or were scored before the frame rate was corrected."""
    paths = set_paths(project, video)
    current = (None, inputs(project, video)) if paths else ()
    tables = [lake.read(path) for path in paths if lake.note(path, "inputs") in current]
    if not tables:
        return schemas.EVENTS.empty_table()
    events = pa.concat_tables(tables).to_pandas()
    times = np.append(lake.read(lake.part(project, "frames", video), ["time_s"])["time_s"], video.duration_s)
    start, stop = (np.minimum(events[end].to_numpy(), len(times) - 2) for end in ("start_frame", "stop_frame"))
    if video.fps_override or video.location is None:
        outdated = _outside(events.start_s.to_numpy(), start, times) | _outside(events.stop_s.to_numpy(), stop, times)
        events.loc[outdated, ["start_s", "stop_s"]] = np.nan
        events.loc[outdated & (events.duration_s != 0), "duration_s"] = np.nan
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
