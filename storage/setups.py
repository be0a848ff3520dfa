"""What a person has said about a recording: its scale, places, trial window, stimuli and metadata."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, ValidationError, model_validator

from storage import bounds, history, schemas
from storage.clocks import views_ahead
from storage.damage import despite_damage
from storage.errors import UserError
from storage.files import Record
from storage.labels import Name
from storage.project import Project
from storage.videos import Video, list_videos, undamaged
from storage.wording import first_problem

Positive = Annotated[FiniteFloat, Field(gt=0)]
Seconds = Annotated[FiniteFloat, Field(ge=0)]
Point = tuple[FiniteFloat, FiniteFloat]
WINDOW = ("start_s", "stop_s")  # The fields of the trial window.
MOST_ZONES = 63


class Circle(Record):
    x: FiniteFloat
    y: FiniteFloat
    radius: Positive


class Zone(Record):
    name: Name
    outline: Annotated[tuple[Point, ...], Field(min_length=3)]


class Stimulus(Record):
    name: Name
    time_s: Seconds = Field(title="Time (s)")


class Head(Record):
    """Which end a person chose: where it is in one frame and, in case that is left out, if it is the thicker."""

    frame: int
    x: FiniteFloat
    y: FiniteFloat
    thicker: bool


class Gaps(Record):
    """How missing keypoints are filled in."""

    method: Literal["time", "knn"]
    longest_s: Positive = Field(0.5, title="Longest gap (s)")
    neighbours: Annotated[int, Field(ge=1, le=100)] = 5


class Setup(Record):
    """Places are in pixels. `heads` has the individuals whose head and tail a person has exchanged."""

    mm_per_px: Positive | None = Field(None, title="Scale")
    mm_per_unit: Positive | None = None  # Of 3D coordinates, to which a picture's scale does not apply.
    is_3d: bool = Field(False, exclude=True)  # Read from the tracks, so that no unit can be given without knowing it.
    boundary: Circle | None = None
    landmarks: tuple[Point, ...] = ()
    zones: Annotated[tuple[Zone, ...], Field(max_length=MOST_ZONES, title="Zone")] = ()
    start_s: Seconds = Field(0.0, title="Trial starts (s)")
    stop_s: Seconds | None = Field(None, title="Trial stops (s)")
    stimuli: tuple[Stimulus, ...] = Field((), title="Stimulus")
    gaps: Gaps | None = None
    heads: dict[Name, Head] = {}  # noqa: RUF012
    metadata: dict[Name, str] = Field({}, title="Column")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.stop_s is not None and self.stop_s <= self.start_s:
            raise ValueError("the trial must stop after it starts")
        if len({zone.name for zone in self.zones}) < len(self.zones):
            raise ValueError("each zone needs a name of its own")
        if taken := {column.lower() for column in self.metadata} & set(schemas.VIDEOS.names):
            raise ValueError(f"a metadata column cannot be called {min(taken)}")
        return self

    @property
    def own_unit(self) -> str:
        """That of the stored coordinates."""
        return "units" if self.is_3d else "px"

    @property
    def _millimetres(self) -> float | None:
        return self.mm_per_unit if self.is_3d else self.mm_per_px

    @property
    def unit(self) -> str:
        return "mm" if self._millimetres else self.own_unit

    @property
    def scale(self) -> float:
        """How many of `unit` make one of `own_unit`."""
        return self._millimetres or 1.0

    def window(self, video: Video) -> tuple[float, float]:
        """The trial holds the frames from the first of these times up to, but not including, the second."""
        return self.start_s, min(self.stop_s or video.duration_s, video.duration_s)


def _path(project: Project, video: Video) -> Path:
    return project.videos / f"{video.id}.setup.json"


def _stored(project: Project, video: Video) -> Setup:
    return Setup.read(_path(project, video)) if _path(project, video).is_file() else Setup()


def _views(project: Project, recording: Video) -> list[tuple[Setup, float]]:
    """The set-up of each view of a 3D recording, and how far ahead its clock is. Other recordings have none."""
    ahead = {} if recording.location else views_ahead(project, recording)
    videos = {video.name: video for video in list_videos(project)} if ahead else {}
    return [(_stored(project, videos[name]), seconds) for name, seconds in ahead.items() if name in videos]


def _shared_window(views: Sequence[tuple[Setup, float]], duration_s: float) -> dict[str, float | None]:
    """The time that is within every view's trial. A view whose trial would leave none is passed over."""
    start, stop = 0.0, math.inf
    for view, ahead in views:
        later = max(start, round(view.start_s - ahead, 9)) if view.start_s else start
        sooner = min(stop, round(view.stop_s - ahead, 9)) if view.stop_s else stop
        if later < min(sooner, duration_s):
            start, stop = later, sooner
    return {"start_s": start, "stop_s": None if math.isinf(stop) else stop}


def _shared_stimuli(views: Sequence[tuple[Setup, float]], duration_s: float) -> tuple[Stimulus, ...]:
    """The times of each stimulus are those of the first view that has it, so that none counts twice."""
    found: list[tuple[float, str]] = []
    for view, ahead in views:
        known = {name for _, name in found}
        found += [(round(own.time_s - ahead, 9), own.name) for own in view.stimuli if own.name not in known]
    return tuple(Stimulus(name=name, time_s=time) for time, name in sorted(found) if 0 <= time < duration_s)


def _shared_metadata(views: Sequence[tuple[Setup, float]], own: Mapping[str, str]) -> dict[str, str]:
    """`own`, and each other column on which the views that have it agree. One such as `camera` is left out."""
    spelling, values = {column.lower(): column for column in own}, dict[str, set[str]]()
    for view, _ in views:
        for column, text in view.metadata.items():
            values.setdefault(spelling.setdefault(column.lower(), column), set()).add(text.strip())
    return {column: min(texts) for column, texts in values.items() if len(texts) == 1} | dict(own)


def read_setup(project: Project, video: Video) -> Setup:
    """A 3D recording has the trial window, stimuli and metadata of its views, where it has none of its own."""
    setup, more = _stored(project, video), dict[str, object](is_3d=bounds.is_3d(project, video))
    if views := _views(project, video):
        more["metadata"] = _shared_metadata(views, setup.metadata)
        more["stimuli"] = setup.stimuli or _shared_stimuli(views, video.duration_s)
        if not (setup.start_s or setup.stop_s):
            more |= _shared_window(views, video.duration_s)
    return setup.model_copy(update=more)


def _changed(project: Project, video: Video, **changes: Any) -> Setup:
    """What to store for the set-up to have these changes, checked."""
    if unknown := changes.keys() - Setup.model_fields.keys():
        raise UserError(f"A set-up has no {min(unknown)}. Choose from: {', '.join(Setup().model_dump())}.")
    old, stored = read_setup(project, video), _stored(project, video)
    spelling = {column.lower(): column for column in old.metadata}
    given = {spelling.get(column.lower(), column): text for column, text in changes.get("metadata", {}).items()}
    # Forms send back all that they show. What came from the views, and is unchanged, must go on following them.
    given = {column: text for column, text in given.items() if text != old.metadata.get(column)}
    metadata = {column: text for column, text in (stored.metadata | given).items() if text}
    try:
        setup = Setup(**dict(old) | changes | {"metadata": metadata})
    except ValidationError as error:
        raise UserError(f"The set-up of {video.name} was not changed: {first_problem(error, Setup)}.") from error
    times = [setup.start_s, *(stimulus.time_s for stimulus in setup.stimuli)]
    if changes.keys() & {"start_s", "stimuli"} and max(times) >= video.duration_s:
        raise UserError(f"{video.name} lasts {video.duration_s:.6g} s, so it has no time {max(times):g} s.")
    for fields in (WINDOW, ("stimuli",)):
        if all(getattr(setup, name) == getattr(old, name) for name in fields):
            setup = setup.model_copy(update={name: getattr(stored, name) for name in fields})
        elif fields is WINDOW and not (setup.start_s or setup.stop_s) and _views(project, video):
            setup = setup.model_copy(update={"stop_s": video.duration_s})  # No window would mean that of the views.
    return setup


@despite_damage
def update_setups(project: Project, changes: Mapping[Video, Mapping[str, object]]) -> None:
    """Set fields of several videos' set-ups, or of none if any is refused. One that is damaged is left out.

    Metadata is merged into what there is, and an empty value removes its entry.
    """
    videos = undamaged(list(changes))
    with project.lock("setups"), history.step():
        for video, setup in [(video, _changed(project, video, **changes[video])) for video in videos]:
            history.write(project, _path(project, video), setup, video)


def update_setup(project: Project, video: Video, **changes: object) -> None:
    update_setups(project, {video: changes})
