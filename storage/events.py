"""Behavioural events, in sets: one file for each thing that made some, such as a BORIS observation or a rule.

A computed set notes its `recipe` and its stamp, and is left out while it is not current.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from storage import history, lake, schemas
from storage.damage import despite_damage
from storage.derived import Derivation, is_current
from storage.project import Project
from storage.tracked import CLEANED
from storage.videos import Video, list_videos, refuse_if_removed

COMPUTED = Derivation("events", version=2, upstream=(CLEANED.without("min_coverage"),))


class Event(NamedTuple):
    """Both its frames are included. Times are given only if they were scored; otherwise the frames' are used."""

    behavior: str
    start_frame: int
    stop_frame: int
    subject: str | None = None
    partner: str | None = None
    start_s: float | None = None
    stop_s: float | None = None
    duration_s: float | None = None
    modifier: str | None = None
    comment: str | None = None


def set_path(project: Project, video: Video, source: str, key: str) -> Path:
    name = hashlib.sha256(key.encode()).hexdigest()[:16]
    return lake.partition(project, "events", video) / f"{source}-{name}.parquet"


def save_events(project: Project, video: Video, source: str, key: str, events: Iterable[Event], **notes: str) -> None:
    """Replace the set that has this source and key.

    The history keeps the earlier one, unless it is the same recipe's or the labels, which have a log of their own.
    """
    table = pa.Table.from_pylist(
        [{"video": video.name, "source": source, **e._asdict()} for e in events], schemas.EVENTS
    )
    refuse_if_removed(project, video)
    path = set_path(project, video, source, key)
    same = source == "labels" or ("recipe" in notes and notes["recipe"] == lake.note(path, "recipe"))
    with nullcontext() if same else history.replacing(project, path, _title(source, key), video):
        lake.write(path, table, key=json.dumps(key), **notes)


def remove_events(project: Project, video: Video, source: str, key: str) -> None:
    history.remove_file(project, set_path(project, video, source, key), _title(source, key), video)


def _title(source: str, key: str) -> str:
    if source not in ("rule", "classifier"):
        return f"the events imported from “{key}”"
    behavior, *animals = json.loads(key)
    return f"the {source}'s events “{behavior}” of {' and '.join(dict.fromkeys(filter(None, animals)))}"


def set_paths(project: Project, video: Video) -> list[Path]:
    return sorted(lake.partition(project, "events", video).glob("[!.]*.parquet"))


def observed_note(first: int, last: int | None) -> dict[str, str]:
    """The note of a set that says which frames its scorer looked at. With no `last`, they did so to the end."""
    return {"observed": json.dumps([first, last])}


def observed_spans(project: Project, video: Video, source: str) -> np.ndarray:
    """The first and last frame that each of a source's sets covers. One that does not say covers the whole video."""
    paths = (path for path in set_paths(project, video) if path.name.startswith(f"{source}-"))
    spans = (json.loads(lake.note(path, "observed") or "[0, null]") for path in paths)
    end = video.frame_count - 1
    closed = [(first, end if last is None else min(last, end)) for first, last in spans]
    return np.array([span for span in closed if span[0] <= span[1]], np.int64).reshape(-1, 2)


def is_outdated(project: Project, video: Video, path: Path) -> bool:
    """Whether a set was computed, from tracks or a set-up that have changed since."""
    return "recipe" in (notes := lake.notes(path)) and not is_current(project, video, COMPUTED, notes=notes)


def _outside(scored: np.ndarray, frames: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Which scored times are not within their frames. A player may run on for a second past the last."""
    ends = np.append(times[1:-1], times[-1] + 1)
    return (scored < times[frames] - 0.001) | (scored > ends[frames] + 0.001)


def read_events(project: Project, video: Video) -> pa.Table:
    """Times come from the frames if they were not scored, or were scored before the frame rate was corrected."""
    tables = [lake.read(path) for path in set_paths(project, video) if not is_outdated(project, video, path)]
    if not tables:
        return schemas.EVENTS.empty_table()
    events = pa.concat_tables(tables).to_pandas()
    times = np.append(lake.read(lake.part(project, "frames", video), ["time_s"])["time_s"], video.duration_s)
    start, stop = (np.minimum(events[end].to_numpy(), len(times) - 2) for end in ("start_frame", "stop_frame"))
    if video.fps_override or video.location is None:
        outdated = _outside(events.start_s.to_numpy(), start, times) | _outside(events.stop_s.to_numpy(), stop, times)
        events.loc[outdated, ["start_s", "stop_s"]] = np.nan
        events.loc[outdated & (events.duration_s != 0), "duration_s"] = np.nan
    of_frames = {"start_s": times[start], "stop_s": times[stop], "duration_s": times[stop + 1] - times[start]}
    for name, values in of_frames.items():
        events[name] = np.where(events[name].isna(), values, events[name])
    return pa.Table.from_pandas(events.sort_values("start_frame", kind="stable"), schemas.EVENTS, preserve_index=False)


@despite_damage
def events_table(project: Project) -> pa.Table:
    tables = [read_events(project, video).replace_schema_metadata() for video in list_videos(project)]
    return pa.concat_tables([schemas.EVENTS.empty_table(), *tables])
