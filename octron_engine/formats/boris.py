"""Reading BORIS: its projects, and its tabular and aggregated exports, old and new."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from octron_engine.formats.table import MAX_BYTES, Head, Row, find_header, rows_under
from storage.errors import UserError

_AGGREGATED_END = ["subject", "behavior", "category", "modifiers", "behavior_type", "start_(s)", "stop_(s)"]


class Event(NamedTuple):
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
    events: list[Event] = field(default_factory=list)
    problem: str = ""


def _is_header(cells: list[str]) -> bool:
    return bool({"behavior", "behaviour"} & set(cells) and {"time", "start_(s)"} & set(cells))


def _type_at(cells: list[str]) -> int | None:
    """In a row of an old aggregated export: where STATE or POINT stands before two times."""
    places = [at for at in range(9, len(cells) - 2) if cells[at].lower() in ("state", "point")]
    return next((at for at in places if re.fullmatch(r"[\d.,]+", cells[at + 1])), None)


def header(path: Path) -> Head | None:
    return find_header(path, _is_header) or find_header(path, _type_at)


def read_boris(path: Path) -> list[Observation]:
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
    players = [
        Player(
            [Media(path, info.get("length", {}).get(path), info.get("fps", {}).get(path) or None) for path in paths],
            float(info.get("offset", {}).get(number, 0)),
        )
        for number, paths in sorted((observation.get("file") or {}).items())
        if paths
    ]
    found = Observation(name, float(observation.get("time offset", 0)), players)
    if observation.get("type") == "IMAGES":
        return replace(found, problem="it was scored on pictures, not on a video")
    marks = [
        (Event(row[1] or None, row[2], row[3], row[4], float(row[0])), "state" if row[2] in states else "point")
        for row in observation["events"]
    ]
    return _paired(found, marks)


def _paired(observation: Observation, marks: Iterable[tuple[Event, str]]) -> Observation:
    """Join each start with its stop. A mark that says only `state` is whichever is due."""
    events, running = [], dict[tuple[str | None, str, str], Event]()
    for mark, kind in sorted(marks, key=lambda pair: (pair[0].start, pair[1] == "start")):
        begun = running.pop(mark[:3], None) if kind != "point" else None
        if kind == "point":
            events.append(mark)
        elif begun and kind != "start":
            comment = "; ".join(dict.fromkeys(filter(None, (begun.comment, mark.comment))))
            events.append(begun._replace(stop=mark.start, comment=comment))
        elif begun or kind == "stop":
            running[mark[:3]] = begun or mark
            break
        else:
            running[mark[:3]] = mark
    for lone in running.values():
        return replace(observation, problem=f"{lone.behavior} at {lone.start:g} s is unpaired; fix that in BORIS")
    return replace(observation, events=events)


def _export(path: Path) -> list[Observation]:
    head = header(path)
    assert head
    cells, names = head.lines[head.at], ["behavior" if name == "behaviour" else name for name in head.names]
    if _is_header(names):
        head = replace(head, at=head.at + 1)
        names = [name for at, name in enumerate(names) if any(names[at:])]
        names = [name if name not in names[at + 1 :] else "" for at, name in enumerate(names)] + ["unnamed"]
    else:
        kind = _type_at(cells) or 0
        media = 3 if re.fullmatch(r"[\d.,]+|NA", cells[5]) and not re.fullmatch(r"[\d.,]+|NA", cells[3]) else 2
        names = ["observation_id", *[""] * (media - 1), "media_file", "total_length", "fps"]
        names += [""] * (kind - 4 - len(names)) + _AGGREGATED_END + ["", "comment_start", "comment_stop"]
    preamble = {line[0].lower(): line[1] for line in head.lines[: head.at] if len(line) > 1}
    groups: dict[str, list[Row]] = {}
    for row in rows_under(head, names):
        if row.cells.get("behavior", "").lower() not in ("behavior", "behaviour") or row.has("unnamed"):
            groups.setdefault(row.cells.get("observation_id") or preamble.get("observation id", path.stem), []).append(
                row
            )
    return [_exported(name, rows, preamble) for name, rows in groups.items()]


def _seconds(row: Row, column: str) -> float:
    *larger, seconds = row.text(column).split(":")
    parts = [replace(row, cells={column: part}).number(column) for part in (*larger, seconds)]
    return sum(part * 60**power for power, part in enumerate(reversed(parts)))


def _listed(row: Row, *columns: str) -> list[list[float | None]]:
    """Numbers joined by `;` for files and `|` for players."""
    text = next((row.cells[column] for column in columns if column in row.cells), "")
    cells = [
        [replace(row, cells={"fps": part.replace(",", ".")}) for part in own.split(";")] for own in text.split("|")
    ]
    return [[cell.number("fps") or None if cell.has("fps") else None for cell in own] for own in cells]


def _players(rows: list[Row], start: str) -> list[Player]:
    first = rows[0]
    if "source" in first.cells:
        sources = [re.sub(r"(?i)^\s*player #\d+: *", "", own).split(";") for own in first.cells["source"].split("|")]
        lengths, rates = _listed(first, "media_duration_(s)"), _listed(first, "fps", "fps_(frame/s)")
        return [
            Player([Media(*media) for media in zip(*own, strict=False)], None if number else 0)
            for number, own in enumerate(zip(sources, lengths, rates, strict=False))
            if own[0] not in ([""], ["NA"])
        ]
    column = "media_file" if "media_file" in first.cells else "media_file_path"
    files: dict[str, Media] = {}
    for row in (row for row in rows if row.has(column)):
        files.setdefault(
            row.text(column), Media(row.text(column), None, _listed(row, "fps")[0][0], _seconds(row, start))
        )
    total = _seconds(first, "total_length") if first.has("total_length") else None
    return [Player(list(files.values()), 0, total)] if files else []


def _exported(name: str, rows: list[Row], preamble: dict[str, str]) -> Observation:
    start = "time" if "time" in rows[0].cells else "start_(s)"
    rows = sorted(rows, key=lambda row: _seconds(row, start))
    offset = replace(
        rows[0], cells={"offset": rows[0].cells.get("time_offset_(s)", preamble.get("time offset (s)", ""))}
    )
    found = Observation(name, _seconds(offset, "offset") if offset.has("offset") else 0, _players(rows, start))
    marks, whole = [], []
    for row in rows:
        subject = row.cells.get("subject", "")
        event = Event(
            None if subject.lower() in ("", "no focal subject") else subject,
            row.text("behavior"),
            "|".join(cell for column, cell in row.cells.items() if column.startswith("modifier") and cell),
            "; ".join(cell for column, cell in row.cells.items() if column.startswith("comment") and cell),
            _seconds(row, start),
        )
        # Exports of 2018 name one column too few, so that the status is in one with no name.
        kind = next((row.cells[c] for c in ("behavior_type", "status", "unnamed") if row.cells.get(c)), "").lower()
        if start != "time":
            if kind != "point" and not row.has("stop_(s)"):
                return replace(found, problem=f"{event.behavior} at {event.start:g} s has no stop; fix that in BORIS")
            whole.append(event if kind == "point" else event._replace(stop=_seconds(row, "stop_(s)")))
            if (whole[-1].stop or event.start) < event.start:
                raise row.error("the event stops before it starts")
        elif kind in ("start", "stop", "point"):
            marks.append((event, kind))
        else:
            raise row.error(f"the status should be START, STOP or POINT, got {kind[:40]!r}")
    return _paired(found, marks) if marks else replace(found, events=whole)
