"""How the times of a trial's views, and of its 3D recording, relate to each other."""

from pathlib import Path
from typing import NamedTuple

from pydantic import FiniteFloat

from storage.damage import despite_damage
from storage.files import Record
from storage.project import Project
from storage.videos import Video, list_videos


class _View(Record):
    video: str
    offset_s: FiniteFloat = 0


class _Group(Record):
    """As much of a `storage.cameras.CameraGroup` as concerns time. The whole of it depends on set-ups."""

    views: tuple[_View, ...]


class Clock(NamedTuple):
    """Recordings whose clocks have one `name` show the same moment when their times, less `ahead_s`, are equal."""

    name: str
    ahead_s: float = 0


def group_path(project: Project, recording: Video) -> Path:
    return project.videos / f"{recording.id}.cameras.json"


def views_ahead(project: Project, recording: Video) -> dict[str, float]:
    """By name and in order, how many seconds later than in a 3D recording each of its views shows a moment."""
    if not (path := group_path(project, recording)).is_file():
        return {}
    views, ahead = _Group.read(path).views, dict[str, float]()
    for view in views:
        ahead.setdefault(view.video, view.offset_s - views[0].offset_s)
    return ahead


@despite_damage
def clocks(project: Project) -> dict[str, Clock]:
    """Each recording's clock, by its name. Trials that have a view in common share theirs."""
    videos, links = list_videos(project), dict[str, dict[str, float]]()
    for recording in videos:
        for view, ahead in views_ahead(project, recording).items():
            links.setdefault(recording.name, {})[view] = ahead
            links.setdefault(view, {})[recording.name] = -ahead
    found: dict[str, Clock] = {}
    for video in videos:
        waiting = [(video.name, 0.0)]
        while waiting:
            name, ahead = waiting.pop()
            if name not in found:
                found[name] = Clock(video.name, ahead)
                waiting += [(other, ahead + more) for other, more in links.get(name, {}).items()]
    return found
