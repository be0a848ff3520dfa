"""The player's side of labelling and reviewing events."""

from dataclasses import dataclass
from functools import cached_property

from pydantic import ValidationError

from octron_engine.behaviour.settings import Recipe
from octron_engine.behaviour.summary import undecided
from octron_engine.behaviour.truth import BY_PEOPLE, watched_spans
from pages.widgets.layers import Json, Layer, Overlay, TrackLayer
from storage.cameras import is_withheld
from storage.errors import UserError
from storage.events import read_events
from storage.marks import Mark, add_mark, placed_marks
from storage.wording import first_problem


@dataclass
class EventLayer(Layer):
    """The tracks, if there are any, and people's labels of `behaviors`. With a `recipe`, its candidates too."""

    name: str = "events"
    behaviors: tuple[str, ...] = ()
    recipe: Recipe | None = None
    author: str = ""

    @cached_property
    def _tracks(self) -> TrackLayer:
        return TrackLayer(self.project, self.video)

    @property
    def _version(self) -> str | None:
        return None if is_withheld(self.project, self.video) else self._tracks.version

    @property
    def stride(self) -> int:
        return self._tracks.stride if self._version else 1

    def overlay(self, first: int, last: int) -> Overlay:
        return self._tracks.overlay(first, last) if self._version else {}

    def state(self) -> Json:
        project, video = self.project, self.video
        columns = ["source", "behavior", "subject", "partner", "start_frame", "stop_frame"]
        rows = read_events(project, video).select(columns).to_pylist()
        labels = [row for row in rows if row["source"] in BY_PEOPLE and row["behavior"] in self.behaviors]
        marks = {
            "watched": watched_spans(project, video, self.behaviors).tolist(),
            "candidate": undecided(project, video, self.recipe).tolist() if self.recipe else [],
            "labelled": [[row["start_frame"], row["stop_frame"]] for row in labels],
        }
        made = placed_marks(project, video)
        last = next((str(mark) for mark in reversed(made.values()) if mark.author == self.author), "")
        others = ({"at": at, "text": str(mark)} for at, mark in reversed(made.items()) if mark.author != self.author)
        own = {"version": self._version or "0", "marks": marks, "labels": labels}
        return super().state() | own | {"last": last, "theirs": next(others, None)}

    def act(self, request: bytes) -> Json:
        try:
            mark = Mark.model_validate_json(request)
        except ValidationError as error:
            raise UserError(f"That was not saved ({first_problem(error)}).") from error
        add_mark(self.project, self.video, mark.model_copy(update={"author": self.author}))
        return self.state()
