"""What a dashboard holds, and drawing it so that no figure's failure reaches another."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from octron_engine.analysis.derivations import PATTERN, POSTURE, SHAPE
from octron_engine.behaviour.detect import ensure_events
from octron_engine.plots.charts import Chart
from octron_engine.plots.registry import FIGURES, draw
from storage.damage import despite_damage
from storage.dashboards import Pin, read_saved
from storage.derived import current_videos
from storage.errors import UserError
from storage.events import read_events
from storage.project import Project
from storage.tracked import tracked_videos
from storage.videos import find_video, list_videos

OVERVIEW = "Overview"
MOST_VIDEOS = 8


def dashboard_names(project: Project) -> list[str]:
    return list(dict.fromkeys([*read_saved(project).dashboards, OVERVIEW]))


@despite_damage
def pins_of(project: Project, name: str | None = None) -> list[Pin]:
    """A saved dashboard, by default the first; or an overview of whatever has been analysed."""
    saved = read_saved(project).dashboards
    if (name := name or dashboard_names(project)[0]) in saved:
        return list(saved[name])
    if name != OVERVIEW:
        raise UserError(f"There is no dashboard {name}. Choose from: {', '.join(dashboard_names(project))}.")
    videos = tracked_videos(project)
    ensure_events(project, videos)
    eventful = [video for video in list_videos(project) if len(read_events(project, video))]
    if not (videos or eventful):
        raise UserError("No video has been tracked yet.")
    quality = Pin(figure="query", title="Tracking quality", parameters={"sql": "select * from quality order by video"})
    pins = [quality] if videos else []

    def add(figure: str, suffix: str = "", **parameters: object) -> None:
        title = FIGURES[figure].title + (f": {suffix}" if suffix else "")
        pins.append(Pin(figure=figure, title=title, parameters=parameters))

    for video in videos[:MOST_VIDEOS]:
        add("trajectories", video.name, video=video.name)
        add("occupancy", video.name, videos=[video.name])
        add("measures", video.name, video=video.name)
    for video in eventful[:MOST_VIDEOS]:
        add("event_ethogram", video.name, video=video.name)
        add("time_budget", video.name, video=video.name)
    if postured := current_videos(project, videos, POSTURE):
        add("spectra", postured[0].name, video=postured[0].name)
        add("peaks")
    if current_videos(project, videos, SHAPE):
        add("shape_extremes", "PC1", component=1)
        add("shape_and_speed", "PC1", component=1)
    if patterned := current_videos(project, videos, PATTERN):
        add("pattern_clusters")
        add("ethogram", patterned[0].name, video=patterned[0].name)
    return pins


@contextmanager
def contained() -> Iterator[None]:
    """Whatever goes wrong with one figure becomes a `UserError`, to be shown in its place."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        logging.getLogger(__name__).exception("A figure could not be drawn.")
        raise UserError(f"This could not be drawn ({type(error).__name__}). The log has the details.") from error


def draw_pin(project: Project, pin: Pin) -> Chart:
    """Refuses a pin of an animal that has gone, which would otherwise be drawn without it under the same title."""
    from octron_engine.analysis.selection import animals

    chart = draw(project, pin.figure, **pin.parameters)
    if named := _named(pin, "individuals"):
        videos = _videos(pin)
        present = {name for video in videos for name in animals(project, find_video(project, video))}
        if gone := [name for name in named if name not in present]:
            raise UserError(f"No animal is called {gone[0]} in {', '.join(videos)} now. Pin the figure again.")
    return chart


def caption(pin: Pin) -> str:
    """The title, followed by whatever else the figure is limited to."""
    videos = _videos(pin)
    parts = [*_named(pin, "model"), *videos[:3], *[f"{len(videos) - 3} more"] * (len(videos) > 3)]
    parts += [*_named(pin, "individuals", "individual"), " ".join(_named(pin, "group"))]
    for key, word in (("time_s", "at"), ("start_s", "from"), ("stop_s", "to")):
        if isinstance(time := pin.parameters.get(key), int | float):
            parts.append(f"{word} {round(time, 2):g} s")
    limits = ", ".join(filter(None, parts))
    return f"{pin.title}: {limits}" if limits else pin.title


def _videos(pin: Pin) -> list[str]:
    return _named(pin, "video", "videos", "pool_with")


def _named(pin: Pin, *parameters: str) -> list[str]:
    values = [pin.parameters.get(name) or [] for name in parameters]
    return [str(name) for value in values for name in (value if isinstance(value, list) else [value])]
