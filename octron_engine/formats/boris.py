"""BORIS: its projects, its tabular and aggregated exports, old and new, and the sheet that it imports."""

import io
import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from octron_engine.formats.table import MAX_BYTES, Row, TableHeader, find_header, rows_under
from storage.errors import UserError
from storage.files import now

_AGGREGATED_END = ["subject", "behavior", "category", "modifiers", "behavior_type", "start_(s)", "stop_(s)"]


class ScoredEvent(NamedTuple):
    """Times are the observation's, and run on across its files. A point event has no `stop`."""

    subject: str | None
    behavior: str
    modifier: str
    comment: str
    start: float
    stop: float | None = None


@dataclass(frozen=True)
class Media:
    path: str
    length: float | None = None
    fps: float | None = None
    first_event: float | None = None


@dataclass(frozen=True)
class Player:
    """Files played one after another from `start`, which is None where an export does not say."""

    files: list[Media]
    start: float | None
    total: float | None = None  # Old exports give only this length, and name only the files that have events.


@dataclass(frozen=True)
class Observation:
    id: str
    offset: float
    players: list[Player]
    events: list[ScoredEvent] = field(default_factory=list)
    problem: str = ""
    interval: tuple[float, float] = (0, math.inf)  # What it was limited to, by the player's time: without `offset`.


def _is_header(cells: list[str]) -> bool:
    return bool({"behavior", "behaviour"} & set(cells) and {"time", "start_(s)"} & set(cells))


def _type_at(cells: list[str]) -> int | None:
    """In a row of an old aggregated export: where STATE or POINT stands before two times."""
    places = [at for at in range(9, len(cells) - 2) if cells[at].lower() in ("state", "point")]
    return next((at for at in places if re.fullmatch(r"[\d.,]+", cells[at + 1])), None)


def header(path: Path) -> TableHeader | None:
    return find_header(path, _is_header) or find_header(path, _type_at)


def is_boris(path: Path) -> bool:
    return path.suffix.lower() == ".boris" or header(path) is not None


def read_boris(path: Path) -> list[Observation]:
    """The observations of a project or an export. One that cannot be used says why in its `problem`."""
    if path.suffix.lower() != ".boris":
        return _export(path)
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path.name} is larger than the limit, {MAX_BYTES // 10**6} MB.")
    try:
        project = json.loads(path.read_bytes())
        states = {b["code"] for b in project["behaviors_conf"].values() if "state" in b["type"].lower()}
        return [_stored(name, observation, states) for name, observation in project["observations"].items()]
    except (ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
        raise UserError(f"{path.name} cannot be read as a BORIS project ({error!r}).") from None


def _stored(name: str, observation: dict[str, Any], states: set[str]) -> Observation:
    info = observation.get("media_info") or {}
    players = []
    for number, paths in sorted((observation.get("file") or {}).items()):
        if paths:
            files = [Media(own, info.get("length", {}).get(own), info.get("fps", {}).get(own) or None) for own in paths]
            players.append(Player(files, float(info.get("offset", {}).get(number, 0))))
    start, stop = (float(time or 0) for time in observation.get("observation time interval") or (0, 0))
    found = Observation(name, float(observation.get("time offset", 0)), players, interval=(start, stop or math.inf))
    if observation.get("type") == "IMAGES":
        return replace(found, problem="it was scored on pictures, not on a video")
    marks = [
        (ScoredEvent(row[1] or None, row[2], row[3], row[4], float(row[0])), "state" if row[2] in states else "point")
        for row in observation["events"]
    ]
    return _paired(found, marks)


def _paired(observation: Observation, marks: Iterable[tuple[ScoredEvent, str]]) -> Observation:
    """Join each start with its stop. A mark that says only `state` is whichever is due."""
    events: list[ScoredEvent] = []
    running: dict[tuple[str | None, str, str], ScoredEvent] = {}

    def unpaired(mark: ScoredEvent) -> Observation:
        return replace(observation, problem=f"{mark.behavior} at {mark.start:g} s is unpaired; fix that in BORIS")

    for mark, kind in sorted(marks, key=lambda pair: (pair[0].start, pair[1] == "start")):
        key = mark.subject, mark.behavior, mark.modifier
        if kind == "point":
            events.append(mark)
        elif key not in running:
            if kind == "stop":
                return unpaired(mark)
            running[key] = mark
        elif kind == "start":
            return unpaired(running[key])
        else:
            begun = running.pop(key)
            comment = "; ".join(dict.fromkeys(filter(None, (begun.comment, mark.comment))))
            events.append(begun._replace(stop=mark.start, comment=comment))
    return unpaired(next(iter(running.values()))) if running else replace(observation, events=events)


def _stated_columns(names: list[str]) -> list[str]:
    """Of two columns with one name the later counts, since a variable may be named like one of BORIS's own.

    Exports of 2018 name one column too few, so that the status is in the one that is here called `unnamed`.
    """
    while not names[-1]:
        names = names[:-1]
    return ["" if name in names[at + 1 :] else name for at, name in enumerate(names)] + ["unnamed"]


def _unstated_columns(cells: list[str]) -> list[str]:
    """Old aggregated exports have no header. Some have a description before the file, and any have variables."""
    numeric = [bool(re.fullmatch(r"[\d.,]+|NA", cell)) for cell in cells]
    file_at = 3 if numeric[5] and not numeric[3] else 2
    names = ["observation_id", *[""] * (file_at - 1), "media_file", "total_length", "fps"]
    variables = (_type_at(cells) or 0) - _AGGREGATED_END.index("behavior_type") - len(names)
    return [*names, *[""] * variables, *_AGGREGATED_END, "", "comment_start", "comment_stop"]


def _export(path: Path) -> list[Observation]:
    head = header(path)
    assert head
    if _is_header(head.names):
        names = _stated_columns(["behavior" if name == "behaviour" else name for name in head.names])
        rows = rows_under(replace(head, at=head.at + 1), names)
    else:
        rows = rows_under(head, _unstated_columns(head.lines[head.at]))
    preamble = {line[0].lower(): line[1] for line in head.lines[: head.at] if len(line) > 1}
    groups: dict[str, list[Row]] = {}
    for row in rows:
        header_again = row.cells.get("behavior", "").lower() in ("behavior", "behaviour") and not row.has("unnamed")
        if not header_again:
            name = row.cells.get("observation_id") or preamble.get("observation id", path.stem)
            groups.setdefault(name, []).append(row)
    return [_exported(name, own, preamble) for name, own in groups.items()]


def _seconds(row: Row, column: str) -> float:
    """From seconds, or hours:minutes:seconds."""
    cell = row.text(column)
    parts = [abs(row.with_cell(column, part).number(column)) for part in reversed(cell.split(":"))]
    sign = -1 if cell.startswith(("-", "\N{MINUS SIGN}")) else 1
    return sign * sum(part * 60**power for power, part in enumerate(parts))


def _listed(row: Row, *columns: str) -> list[list[float | None]]:
    """The numbers in the first of these columns that there is: `|` is between players and `;` between their files."""
    column = next((name for name in columns if name in row.cells), columns[0])

    def number(text: str) -> float | None:
        cell = row.with_cell(column, text.replace(",", "."))
        return (cell.number(column) or None) if cell.has(column) else None

    return [[number(text) for text in own.split(";")] for own in row.cells.get(column, "").split("|")]


def _listed_players(row: Row) -> list[Player]:
    """New exports list every player and file in each row."""
    lengths, rates = _listed(row, "media_duration_(s)"), _listed(row, "fps", "fps_(frame/s)")
    players = []
    for number, source in enumerate(row.cells["source"].split("|")):
        paths = re.sub(r"(?i)^\s*player #\d+: *", "", source).split(";")
        if paths not in ([""], ["NA"]):
            stated = [values[number][: len(paths)] if number < len(values) else [] for values in (lengths, rates)]
            files = [Media(path, length, fps) for path, length, fps in zip_longest(paths, stated[0], stated[1])]
            players.append(Player(files, None if number else 0))
    return players


def _named_players(rows: list[Row], start: str) -> list[Player]:
    """Old exports name only the file that each event is in."""
    column = "media_file" if "media_file" in rows[0].cells else "media_file_path"
    files: dict[str, Media] = {}
    for row in rows:
        if row.has(column) and (path := row.text(column)) not in files:
            files[path] = Media(path, fps=_listed(row, "fps")[0][0], first_event=_seconds(row, start))
    total = _seconds(rows[0], "total_length") if rows[0].has("total_length") else None
    return [Player(list(files.values()), 0, total)] if files else []


def _event(row: Row, start: str) -> tuple[ScoredEvent, str]:
    """The row as a point event, and what kind it says that it is."""
    subject = row.cells.get("subject", "")
    event = ScoredEvent(
        None if subject.lower() in ("", "no focal subject") else subject,
        row.text("behavior"),
        "|".join(cell for column, cell in row.cells.items() if column.startswith("modifier") and cell),
        "; ".join(cell for column, cell in row.cells.items() if column.startswith("comment") and cell),
        _seconds(row, start),
    )
    kind = row.cells.get("behavior_type") or row.cells.get("status") or row.cells.get("unnamed", "")
    return event, kind.lower()


def _exported(name: str, rows: list[Row], preamble: dict[str, str]) -> Observation:
    start = "time" if "time" in rows[0].cells else "start_(s)"
    rows = sorted(rows, key=lambda row: _seconds(row, start))
    first = rows[0]
    offset = first.with_cell("offset", first.cells.get("time_offset_(s)", preamble.get("time offset (s)", "")))
    players = _listed_players(first) if "source" in first.cells else _named_players(rows, start)
    observation = Observation(name, _seconds(offset, "offset") if offset.has("offset") else 0, players)
    return _tabular(observation, rows) if start == "time" else _aggregated(observation, rows)


def _tabular(observation: Observation, rows: list[Row]) -> Observation:
    """A row for each start, stop and point."""
    marks = [_event(row, "time") for row in rows]
    for row, (_, kind) in zip(rows, marks, strict=True):
        if kind not in ("start", "stop", "point"):
            raise row.error(f"the status should be START, STOP or POINT, got {kind[:40]!r}")
    return _paired(observation, marks)


def _aggregated(observation: Observation, rows: list[Row]) -> Observation:
    """A row for each event."""
    events = []
    for row in rows:
        event, kind = _event(row, "start_(s)")
        if kind != "point":
            if not row.has("stop_(s)"):
                problem = f"{event.behavior} at {event.start:g} s has no stop; fix that in BORIS"
                return replace(observation, problem=problem)
            if (stop := _seconds(row, "stop_(s)")) < event.start:
                raise row.error("the event stops before it starts")
            event = event._replace(stop=stop)
        events.append(event)
    return replace(observation, events=events)


def scored(events: pa.Table, clock: float = 1) -> list[ScoredEvent]:
    """Rows of the `events` view as BORIS has them, with `clock` of its seconds to each true one."""
    found = []
    for row in events.to_pylist():
        words = row["subject"], row["behavior"], row["modifier"] or row["partner"] or "", row["comment"] or ""
        found.append(ScoredEvent(*words, row["start_s"] * clock, row["stop_s"] * clock if row["duration_s"] else None))
    return found


def _states(events: Iterable[ScoredEvent]) -> set[str]:
    return {event.behavior for event in events if event.stop is not None}


def _marks(events: list[ScoredEvent], states: set[str]) -> list[list[Any]]:
    """Time, subject, code, modifier and comment. BORIS pairs a state's marks in turn, so overlaps are joined."""
    marks, stops = [], dict[tuple[str, str, str], list[Any]]()
    for event in sorted(events, key=lambda event: event.start):
        key, start = (event.subject or "", event.behavior, event.modifier), round(event.start, 3)
        stop = round(max(event.stop or 0, start + 0.001), 3)
        if key in stops and start <= stops[key][0]:
            stops[key][0] = max(stops[key][0], stop)
            continue
        marks.append([start, *key, event.comment])
        if event.behavior in states:
            stops[key] = [stop, *key, ""]
            marks.append(stops[key])
    return sorted(marks)


def project_bytes(name: str, observations: Sequence[Observation]) -> bytes:
    """A project file. Each observation is of one player with one file."""
    states = _states(event for own in observations for event in own.events)
    date = now().replace(tzinfo=None).isoformat()
    stored = {own.id: _observation(own, states) | {"date": date} for own in observations}
    marks: list[Any] = [mark for observation in stored.values() for mark in observation["events"]]
    subjects, codes = (sorted({mark[at] for mark in marks} - {""}) for at in (1, 2))
    project = {
        **{"project_format_version": "7.0", "time_format": "s", "project_name": name, "project_date": date},
        **{"project_description": "", "behavioral_categories": [], "independent_variables": {}},
        **{"coding_map": {}, "behaviors_coding_map": [], "converters": {}, "observations": stored},
        "subjects_conf": {at: {"key": "", "name": name, "description": ""} for at, name in enumerate(subjects)},
        "behaviors_conf": {at: _behaviour(code, code in states, marks) for at, code in enumerate(codes)},
    }
    return json.dumps(project, indent=1).encode()


def _behaviour(code: str, state: bool, marks: list[list[Any]]) -> dict[str, Any]:
    values = sorted({mark[3] for mark in marks if mark[2] == code} - {""})
    return {
        **dict.fromkeys(("key", "description", "color", "category", "excluded", "coding map"), ""),
        "type": "State event" if state else "Point event",
        "code": code,
        "modifiers": {"0": {"name": "with", "description": "", "type": 0, "values": values}} if values else "",
    }


def _observation(observation: Observation, states: set[str]) -> dict[str, Any]:
    media = observation.players[0].files[0]
    info = {"length": media.length, "fps": media.fps, "hasVideo": True, "hasAudio": False}
    return {
        **{"type": "MEDIA", "description": "", "time offset": 0.0, "observation time interval": [0, 0]},
        **dict.fromkeys(("visualize_spectrogram", "visualize_waveform", "close_behaviors_between_videos"), False),
        "independent_variables": {},
        "file": {str(player): [media.path] if player == 1 else [] for player in range(1, 9)},
        "media_info": {name: {media.path: value} for name, value in info.items()} | {"offset": {"1": 0.0}},
        "events": _marks(observation.events, states),
    }


def sheet_bytes(events: pa.Table) -> bytes:
    """Rows of the `events` view as an XLSX file, to import into an observation."""
    import openpyxl

    book, file, rows = openpyxl.Workbook(), io.BytesIO(), scored(events)
    sheet = book.worksheets[0]
    for row in [["time", "subject", "code", "modifier", "comment"], *_marks(rows, _states(rows))]:
        sheet.append(row)
    for cell in (cell for row in sheet.iter_rows(min_col=2) for cell in row):
        cell.data_type = "s"  # Never a formula.
    book.save(file)
    return file.getvalue()
