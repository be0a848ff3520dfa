"""The colours that tell animals apart, everywhere."""

from collections.abc import Iterable
from itertools import cycle

from storage.annotations import Annotations
from storage.project import Project
from storage.videos import Video

COLOURS = (
    *("#e6194b", "#4363d8", "#3cb44b", "#f58231", "#911eb4", "#17becf", "#f032e6", "#c9a400", "#469990", "#9a6324"),
    *("#800000", "#7f9fff", "#808000", "#ff8fa3", "#000075", "#8bd346", "#b388ff", "#00695c", "#ff6e40", "#607d8b"),
)


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def in_order(names: Iterable[str]) -> list[str]:
    """Names without repeats, so that fish_2 comes before fish_10."""
    return sorted(set(names), key=lambda name: (len(name), name))


def video_colours(project: Project, video: Video, names: Iterable[str]) -> dict[str, str]:
    """A colour for each individual: the one that it was annotated in, or the next that is free."""
    chosen = {key.individual: item.colour for key, item in reversed(Annotations(project, video).objects.items())}
    names = in_order(names)
    free = cycle([option for option in COLOURS if option not in {chosen.get(name) for name in names}] or COLOURS)
    return {name: chosen.get(name) or next(free) for name in names}
