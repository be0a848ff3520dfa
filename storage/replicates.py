"""Which recordings are not independent of each other, and so count once in a test and stay together in a fold."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

from storage import cameras, results
from storage.names import names_of
from storage.project import Project
from storage.videos import Video, list_videos

Thing = TypeVar("Thing", bound=Hashable)


def joined(keys: Mapping[Thing, Iterable[Hashable]]) -> list[list[Thing]]:
    """Groups of the things that share a key, directly or through others. Groups and members keep the order given."""
    things, first_with = list(keys), dict[Hashable, int]()
    leaders = list(range(len(things)))

    def leader(at: int) -> int:
        while leaders[at] != at:
            leaders[at] = leaders[leaders[at]]
            at = leaders[at]
        return at

    for at, thing in enumerate(things):
        for key in keys[thing]:
            leaders[leader(at)] = leader(first_with.setdefault(key, at))
    groups: dict[int, list[Thing]] = {}
    for at, thing in enumerate(things):
        groups.setdefault(leader(at), []).append(thing)
    return list(groups.values())


def trials_of(project: Project) -> dict[str, set[str]]:
    """By the name of each view and 3D recording, the trials that it is part of. Crops of a video may be in several."""
    trials: dict[str, set[str]] = {}
    for recording, group in cameras.groups(project).items():
        for name in (recording.name, *(view.video for view in group.views)):
            trials.setdefault(name, set()).add(recording.name)
    return trials


def replicate_of(project: Project, videos: Iterable[Video]) -> dict[Video, str]:
    """A readable name for each video's replicate.

    The views of one trial and its 3D recording are one replicate, and so are videos that share a named animal. An
    animal that is named in any view is in the whole trial, even if that view is not among `videos`.
    """
    videos, trials, named = list(videos), trials_of(project), names_of(project).lasting
    wanted = {trial for video in videos for trial in trials.get(video.name, ())}
    other_views = [video for video in list_videos(project) if wanted & trials.get(video.name, set())]

    def keys(video: Video) -> list[tuple[str, str]]:
        present = results.read_tracks(project, video, ["individual"])["individual"].unique() if named else ()
        animals = [("animal", name.as_py()) for name in present if name.as_py() in named]
        return animals + [("trial", trial) for trial in trials.get(video.name, ())]

    names: dict[Video, str] = {}
    for group in joined({video: keys(video) for video in dict.fromkeys([*videos, *other_views])}):
        parts = {part for video in group for part in trials.get(video.name, [video.name])}
        names |= dict.fromkeys(group, " + ".join(sorted(parts)))
    return {video: names[video] for video in videos}
