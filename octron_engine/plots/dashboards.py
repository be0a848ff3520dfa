"""What a dashboard holds."""

from octron_engine.analysis.derivations import PATTERN, POSTURE, SHAPE
from octron_engine.behaviour.detect import ensure_events
from octron_engine.plots.registry import FIGURES
from storage.dashboards import Pin, read_saved
from storage.derived import current_videos
from storage.errors import UserError
from storage.events import read_events
from storage.project import Project
from storage.tracked import tracked_videos
from storage.videos import list_videos

OVERVIEW = "Overview"
MOST_VIDEOS = 8


def dashboard_names(project: Project) -> list[str]:
    return list(dict.fromkeys([*read_saved(project).dashboards, OVERVIEW]))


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
