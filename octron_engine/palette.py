"""The colours that tell animals apart, everywhere."""

from collections.abc import Mapping, Sequence
from itertools import cycle

COLOURS = (
    *("#e6194b", "#4363d8", "#3cb44b", "#f58231", "#911eb4", "#17becf", "#f032e6", "#c9a400", "#469990", "#9a6324"),
    *("#800000", "#7f9fff", "#808000", "#ff8fa3", "#000075", "#8bd346", "#b388ff", "#00695c", "#ff6e40", "#607d8b"),
)


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def colours_of(names: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """A colour for each name: the one `chosen` for it, or the next that is free."""
    free = cycle([option for option in COLOURS if option not in {chosen.get(name) for name in names}] or COLOURS)
    return {name: chosen.get(name) or next(free) for name in names}
