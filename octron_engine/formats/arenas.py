"""Arena and zone files: a name and a rectangle (`x0,y0,x1,y1`) or a circle (`x,y,radius`) a row."""

from pathlib import Path

from octron_engine.core.geometry import Outline, circle, rectangle
from octron_engine.formats.table import Row, read_table
from storage.arenas import Arena
from storage.setups import Zone


def _outline(row: Row) -> Outline:
    shape, columns = (circle, ("x", "y", "radius")) if row.has("radius") else (rectangle, ("x0", "y0", "x1", "y1"))
    return shape(*map(row.number, columns))


def read_zone_file(path: str | Path) -> list[Zone]:
    return [row.record(Zone, name=row.text("zone"), outline=_outline(row)) for row in read_table(Path(path), ("zone",))]


def read_arena_file(path: str | Path) -> list[Arena]:
    arenas = []
    for row in read_table(Path(path), ("arena",)):
        animals = row.integer("animals") if row.has("animals") else None
        arenas.append(row.record(Arena, name=row.text("arena"), outline=_outline(row), animals=animals))
    return arenas
