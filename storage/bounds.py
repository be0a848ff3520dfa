"""How far a recording's coordinates reach, from the statistics in its Parquet footers."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from storage import lake
from storage.project import Project
from storage.videos import Video

MARGIN = 0.02

Ranges = dict[str, tuple[float, float]]


class Extent(NamedTuple):
    x0: float
    y0: float
    width: float
    height: float

    @classmethod
    def picture(cls, video: Video) -> "Extent":
        return cls(-0.5, -0.5, video.width, video.height)


@lru_cache(maxsize=4096)
def _footer(path: Path, *_version: int) -> Ranges:
    with lake.source(path, whole=False) as own:
        footer, found = pq.read_metadata(own), Ranges()
    for number, name in enumerate(footer.schema.names):
        for group in range(footer.num_row_groups if name in ("x", "y", "z") else 0):
            if (own := footer.row_group(group).column(number).statistics) and own.has_min_max:
                low, high = found.get(name, (own.min, own.max))
                found[name] = min(low, own.min), max(high, own.max)
    return found


def _ranges(project: Project, video: Video, table: str) -> Ranges:
    path = lake.part(project, table, video)
    try:
        stat = path.stat()
        return _footer(path, stat.st_ino, stat.st_mtime_ns, stat.st_size)
    except FileNotFoundError:
        return {}


def is_3d(project: Project, video: Video) -> bool:
    return "z" in _ranges(project, video, "tracks")


def reach(project: Project, video: Video, table: str = "tracks") -> Extent:
    """What holds the picture and every x, y of a table. Coordinates in 3D have nothing to do with a picture."""
    ranges = _ranges(project, video, table)
    if "x" not in ranges:
        return Extent.picture(video)
    (x0, x1), (y0, y1) = ranges["x"], ranges["y"]
    if "z" in ranges:
        margin = MARGIN * (max(x1 - x0, y1 - y0) or 1)
        return Extent(x0 - margin, y0 - margin, x1 - x0 + 2 * margin, y1 - y0 + 2 * margin)
    x0, y0 = min(x0, -0.5), min(y0, -0.5)
    return Extent(x0, y0, max(x1, video.width - 0.5) - x0, max(y1, video.height - 0.5) - y0)
