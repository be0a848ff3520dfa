"""Writing events so that BORIS opens them: as a project, or as a sheet to import into an observation."""

import io
import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from octron_engine.video import pictures
from octron_engine.video.index import build_index
from storage.errors import UserError
from storage.events import read_events
from storage.files import now
from storage.project import Project
from storage.videos import Video, locate


def _states(events: list[dict[str, Any]]) -> set[str]:
    return {event["behavior"] for event in events if event["duration_s"]}


def _marks(events: list[dict[str, Any]], states: set[str], clock: float = 1) -> list[list[Any]]:
    """Time, subject, code, modifier and comment. BORIS pairs a state's marks in turn, so overlaps are joined."""
    bouts: dict[tuple[str, str, str], list[list[Any]]] = {}
    for event in sorted(events, key=lambda event: event["start_s"]):
        own = bouts.setdefault(
            (event["subject"] or "", event["behavior"], event["modifier"] or event["partner"] or ""), []
        )
        start = round(event["start_s"] * clock, 3)
        stop = round(max(event["stop_s"] * clock, start + 0.001), 3)
        if own and event["behavior"] in states and start <= own[-1][1]:
            own[-1][1] = max(own[-1][1], stop)
        else:
            own.append([start, stop, event["comment"] or ""])
    marks = []
    for (subject, behavior, modifier), own in bouts.items():
        for start, stop, comment in own:
            marks.append([start, subject, behavior, modifier, comment])
            if behavior in states:
                marks.append([stop, subject, behavior, modifier, ""])
    return sorted(marks)


def boris_project(project: Project, videos: Sequence[Video], sources: Collection[str] | None = None) -> bytes:
    """One observation for each video and source, so that a rule's bouts never mix with a person's."""
    groups: dict[tuple[Video, str], list[dict[str, Any]]] = {}
    for video in videos:
        for event in read_events(project, video).to_pylist():
            if sources is None or event["source"] in sources:
                groups.setdefault((video, event["source"]), []).append(event)
    if not (events := [event for own in groups.values() for event in own]):
        raise UserError("There are no events to export.")
    states, date = _states(events), now().replace(tzinfo=None).isoformat()
    observations = {
        f"{video.name} ({source})": _observation(project, video, own, states) | {"date": date}
        for (video, source), own in groups.items()
    }
    marks: list[Any] = [mark for observation in observations.values() for mark in observation["events"]]
    subjects, codes = (sorted({mark[at] for mark in marks} - {""}) for at in (1, 2))
    return json.dumps(
        {
            **{"project_format_version": "7.0", "time_format": "s", "project_name": project.name, "project_date": date},
            **{"project_description": "", "behavioral_categories": [], "independent_variables": {}},
            **{"coding_map": {}, "behaviors_coding_map": [], "converters": {}, "observations": observations},
            "subjects_conf": {at: {"key": "", "name": name, "description": ""} for at, name in enumerate(subjects)},
            "behaviors_conf": {at: _behaviour(code, code in states, marks) for at, code in enumerate(codes)},
        },
        indent=1,
    ).encode()


def _behaviour(code: str, state: bool, marks: list[list[Any]]) -> dict[str, Any]:
    values = sorted({mark[3] for mark in marks if mark[2] == code} - {""})
    return {
        **dict.fromkeys(("key", "description", "color", "category", "excluded", "coding map"), ""),
        "type": "State event" if state else "Point event",
        "code": code,
        "modifiers": {"0": {"name": "with", "description": "", "type": 0, "values": values}} if values else "",
    }


def _observation(project: Project, video: Video, events: list[dict[str, Any]], states: set[str]) -> dict[str, Any]:
    path, fps = video.name, video.fps
    with suppress(UserError):  # BORIS looks for a file that is only named beside the project.
        path = str(locate(project, video))
    if video.fps_override and video.codec != pictures.CODEC:  # BORIS keeps the file's own clock.
        fps = build_index(locate(project, video)).fps
    info = {"length": video.duration_s * video.fps / fps, "fps": fps, "hasVideo": True, "hasAudio": False}
    return {
        **{"type": "MEDIA", "description": "", "time offset": 0.0, "observation time interval": [0, 0]},
        **dict.fromkeys(("visualize_spectrogram", "visualize_waveform", "close_behaviors_between_videos"), False),
        "independent_variables": {},
        "file": {str(player): [path] if player == 1 else [] for player in range(1, 9)},
        "media_info": {name: {path: value} for name, value in info.items()} | {"offset": {"1": 0.0}},
        "events": _marks(events, states, video.fps / fps),
    }


def boris_sheet(events: pa.Table) -> bytes:
    import openpyxl

    book, file, rows = openpyxl.Workbook(), io.BytesIO(), events.to_pylist()
    sheet = book.worksheets[0]
    for row in [["time", "subject", "code", "modifier", "comment"], *_marks(rows, _states(rows))]:
        sheet.append(row)
    for cell in (cell for row in sheet.iter_rows(min_col=2) for cell in row):
        cell.data_type = "s"  # Never a formula.
    book.save(file)
    return file.getvalue()
