"""What a person has said about a video's behaviour: a log that only grows, replayed to give the `labels` events.

The log travels in the footer of those events' file, so one write changes both.
"""

from collections.abc import Sequence
from typing import Literal

from pydantic import TypeAdapter

from storage import events, lake
from storage.errors import UserError
from storage.files import Record
from storage.labels import Name
from storage.project import Project
from storage.videos import Video

SOURCE, KEY = "labels", "log"
Span = tuple[int, int]


class Mark(Record):
    """One thing said of the frames in `span`.

    `watched`: every event of these behaviours in it has been labelled. `unwatched` takes that back.
    `review`: it was a candidate, of which the frames `kept` show the behaviour; none if it was rejected.
    """

    kind: Literal["state", "point", "erase", "watched", "unwatched", "review", "undo"]
    behaviors: tuple[Name, ...] = ()
    subject: Name | None = None
    partner: Name | None = None
    span: Span = (0, 0)
    kept: Span | None = None

    def __str__(self) -> str:
        verbs = {"state": "Labelled", "point": "Labelled", "erase": "Erased", "unwatched": "Did not watch"}
        verbs |= {"watched": "Watched for", "review": "Accepted" if self.kept else "Rejected"}
        first, last = self.kept or self.span
        frames = f"frame {first}" if first == last else f"frames {first} to {last}"
        return f"{verbs.get(self.kind, 'Undid')} {', '.join(self.behaviors)}, {frames}"


_LOG = TypeAdapter(list[Mark])


def _log(project: Project, video: Video) -> list[Mark]:
    return _LOG.validate_json(lake.note(events.set_path(project, video, SOURCE, KEY), "log") or "[]")


def _in_force(log: Sequence[Mark]) -> list[Mark]:
    marks: list[Mark] = []
    for mark in log:
        if mark.kind == "undo":
            marks.pop()
        else:
            marks.append(mark)
    return marks


def read_marks(project: Project, video: Video) -> list[Mark]:
    """Those that have not been undone, oldest first."""
    return _in_force(_log(project, video))


def _rows(marks: Sequence[Mark]) -> list[events.Event]:
    """Overlapping labels of one behaviour and pair are one event, so accepting a bout twice never counts it twice."""
    found: dict[tuple[str, str | None, str | None, bool], list[Span]] = {}
    for mark in marks:
        first, last = mark.kept or mark.span
        if mark.kind == "erase":
            for key, spans in found.items():
                if key[0] in mark.behaviors and mark.subject in (None, key[1]) and mark.partner in (None, key[2]):
                    spans[:] = [span for span in spans if span[1] < first or span[0] > last]
        elif mark.kind in ("state", "point") or mark.kept:
            for behavior in mark.behaviors:
                spans = found.setdefault((behavior, mark.subject, mark.partner, mark.kind == "point"), [])
                met = [span for span in spans if span[1] >= first and span[0] <= last]
                for span in met:
                    spans.remove(span)
                spans.append((min([first, *(span[0] for span in met)]), max([last, *(span[1] for span in met)])))
    return [
        events.Event(behavior, first, last, subject, partner, duration_s=0.0 if point else None)
        for (behavior, subject, partner, point), spans in found.items()
        for first, last in spans
    ]


def add_mark(project: Project, video: Video, mark: Mark) -> None:
    for first, last in (mark.span, mark.kept or mark.span):
        video.check_frame(first)
        video.check_frame(last)
        if last < first:
            raise UserError(f"A stretch cannot stop at frame {last}, before its start at frame {first}.")
    with project.lock(f"marks-{video.id}"):
        log = _log(project, video)
        if mark.kind == "undo" and not _in_force(log):
            raise UserError("There is nothing to undo.")
        log.append(mark)
        rows = _rows(_in_force(log))
        if mark.kind == "erase" and len(rows) == len(_rows(_in_force(log[:-1]))):
            raise UserError("These animals have no label of yours at this frame.")
        events.save_events(project, video, SOURCE, KEY, rows, log=_LOG.dump_json(log, exclude_defaults=True).decode())
