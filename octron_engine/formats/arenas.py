"""Arena files: `arena` and a rectangle (`x0,y0,x1,y1`) or a circle (`x,y,radius`) a row, and optionally `animals`."""

from pathlib import Path

import numpy as np
from pydantic import ValidationError

from octron_engine.formats.table import read_table
from storage.arenas import Arena
from storage.files import first_problem

Outline = tuple[tuple[float, float], ...]


def rectangle(x0: float, y0: float, x1: float, y1: float) -> Outline:
    return (x0, y0), (x1, y0), (x1, y1), (x0, y1)


def circle(x: float, y: float, radius: float) -> Outline:
    turns = np.linspace(0, 2 * np.pi, 72, endpoint=False)
    return tuple(zip((x + radius * np.cos(turns)).tolist(), (y + radius * np.sin(turns)).tolist(), strict=True))


def read_arena_file(path: str | Path) -> list[Arena]:
    arenas = []
    for row in read_table(Path(path), ("arena",)):
        shape, columns = (circle, ("x", "y", "radius")) if row.has("radius") else (rectangle, ("x0", "y0", "x1", "y1"))
        outline, animals = shape(*map(row.number, columns)), row.integer("animals") if row.has("animals") else None
        try:
            arenas.append(Arena(name=row.text("arena"), outline=outline, animals=animals))
        except ValidationError as error:
            raise row.error(first_problem(error)) from None
    return arenas
