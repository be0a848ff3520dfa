"""What a person has said about a video's behaviour: a log that only grows, replayed to give the `labels` events.

The log travels in the footer of those events' file, so one write changes both.
"""

from collections.abc import Iterable, Sequence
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
    `erase`: a subject or partner of None is anyone, unless it is `exact`.
    `undo`: withdraws the mark at the place `undoes` of the log, or else its author's latest.
    """

    kind: Literal["state", "point", "erase", "watched", "unwatched", "review", "undo"]
    behaviors: tuple[Name, ...] = ()
    subject: Name | None = None
    partner: Name | None = None
    span: Span = (0, 0)
    kept: Span | None = None
    exact: bool = False
    undoes: int | None = None
    author: str = ""  # A tab, or empty for a command.

    def erases(self, behavior: str, subject: str | None, partner: str | None) -> bool:
        pairs = (self.subject, subject), (self.partner, partner)
        return behavior in self.behaviors and all(own == its or (own is None and not self.exact) for own, its in pairs)

    def __str__(self) -> str:
        verbs = {"state": "Labelled", "point": "Labelled", "erase": "Erased", "unwatched": "Did not watch"}
        verbs |= {"watched": "Watched for", "review": "Accepted" if self.kept else "Rejected"}
        first, last = self.kept or self.span
        frames = f"frame {first}" if first == last else f"frames {first} to {last}"
        return f"{verbs.get(self.kind, 'Undid')} {', '.join(self.behaviors)}, {frames}"


_LOG = TypeAdapter(list[Mark])


def _log(project: Project, video: Video) -> list[Mark]:
    return _LOG.validate_json(lake.note(events.set_path(project, video, SOURCE, KEY), "log") or "[]")


def _withdrawn(marks: dict[int, Mark], undo: Mark) -> int | None:
    own = (at for at, mark in reversed(marks.items()) if mark.author == undo.author)
    return next(own, None) if undo.undoes is None else undo.undoes


def _in_force(log: Sequence[Mark]) -> dict[int, Mark]:
    marks: dict[int, Mark] = {}
    for at, mark in enumerate(log):
        if mark.kind != "undo":
            marks[at] = mark
        elif (withdrawn := _withdrawn(marks, mark)) in marks:
            del marks[withdrawn]
    return marks


def placed_marks(project: Project, video: Video) -> dict[int, Mark]:
    """Those that have not been undone, oldest first, by their place in the log."""
    return _in_force(_log(project, video))


def read_marks(project: Project, video: Video) -> list[Mark]:
    return list(placed_marks(project, video).values())


def _rows(marks: Iterable[Mark]) -> list[events.Event]:
    """Overlapping labels of one behaviour and pair are one event, so accepting a bout twice never counts it twice."""
    found: dict[tuple[str, str | None, str | None, bool], list[Span]] = {}
    for mark in marks:
        first, last = mark.kept or mark.span
        if mark.kind == "erase":
            for key, spans in found.items():
                if mark.erases(*key[:3]):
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


def _aimed(erase: Mark, rows: Sequence[events.Event]) -> Mark:
    """An erasure reaches one pair's labels: those of the pair as chosen, or else of the only pair that fits."""
    first, last = erase.span
    here = (row for row in rows if row.start_frame <= last and row.stop_frame >= first)
    pairs = {(row.subject, row.partner) for row in here if erase.erases(row.behavior, row.subject, row.partner)}
    if not pairs:
        raise UserError("These animals have no label made in the player at this frame.")
    if len(pairs := pairs & {(erase.subject, erase.partner)} or pairs) > 1:
        raise UserError(
            "Several animals have labels at this frame. Choose the subject and partner whose label should go."
        )
    ((subject, partner),) = pairs
    return erase.model_copy(update={"subject": subject, "partner": partner, "exact": True})


def add_mark(project: Project, video: Video, mark: Mark) -> None:
    for first, last in (mark.span, mark.kept or mark.span):
        video.check_frame(first)
        video.check_frame(last)
        if last < first:
            raise UserError(f"A stretch cannot stop at frame {last}, before its start at frame {first}.")
    with project.lock(f"marks-{video.id}"):
        log = _log(project, video)
        before = _in_force(log)
        if mark.kind == "undo" and _withdrawn(before, mark) not in before:
            raise UserError("There is nothing of yours to undo." if mark.undoes is None else "That has been undone.")
        log.append(_aimed(mark, _rows(before.values())) if mark.kind == "erase" else mark)
        rows = _rows(_in_force(log).values())
        events.save_events(project, video, SOURCE, KEY, rows, log=_LOG.dump_json(log, exclude_defaults=True).decode())
