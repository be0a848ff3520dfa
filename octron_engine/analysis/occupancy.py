"""Time spent in each place, for one video or pooled over aligned arenas."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from octron_engine.analysis.alignment import align
from octron_engine.analysis.selection import Selection
from octron_engine.analysis.settings import Method, OccupancySettings
from octron_engine.core.progress import Progress
from octron_engine.trajectories.camera import camera_of, ground
from storage.bounds import Extent
from storage.derived import Tables
from storage.project import Project
from storage.setups import Circle
from storage.videos import Video

SIGMA = 2.0  # In bins; the OCTRON paper's.


@dataclass(frozen=True)
class MapGrid:
    """Square bins of `side` pixels from the corner (x0, y0)."""

    x0: float
    y0: float
    side: float
    rows: int
    columns: int

    @classmethod
    def over(cls, box: Extent, boundary: Circle | None, bins: int) -> "MapGrid":
        if boundary:
            radius = boundary.radius
            return cls(boundary.x - radius, boundary.y - radius, 2 * radius / bins, bins, bins)
        side = max(box.width, box.height) / bins
        return cls(box.x0, box.y0, side, *(math.ceil(size / side - 1e-9) for size in (box.height, box.width)))

    def table(self, values: np.ndarray, name: str) -> pd.DataFrame:
        row, column = np.nonzero(~np.isnan(values))
        x, y = self.x0 + (column + 0.5) * self.side, self.y0 + (row + 0.5) * self.side
        return pd.DataFrame({"x": x, "y": y, name: values[row, column]})


def _binned(selection: Selection, grid: MapGrid, transform: np.ndarray, table: str, key: str) -> pd.DataFrame:
    """Seconds by `key`, row and column. Just outside the arena counts as at its edge; further out, not at all."""
    matrix = (transform - [[0, 0, grid.x0], [0, 0, grid.y0]]) / grid.side
    cells = selection.query(
        f"""select {key} as key, floor($d * x + $e * y + $f)::int as row, floor($a * x + $b * y + $c)::int as col,
        sum(duration_s) as seconds from {table} where x is not null group by all""",
        table,
        **dict(zip("abcdef", matrix.ravel().tolist(), strict=True)),
    )
    cells = cells[cells.row.between(-1, grid.rows) & cells.col.between(-1, grid.columns)]
    return cells.assign(row=cells.row.clip(0, grid.rows - 1), col=cells.col.clip(0, grid.columns - 1))


def time_maps(
    selections: Sequence[Selection], bins: int, table: str = "kinematics", key: str = "0"
) -> tuple[MapGrid, dict[object, np.ndarray]]:
    """Unsmoothed seconds in each bin, in the first video's picture, for each value of the SQL expression `key`."""
    alignment = align(selections[0].project, [selection.video for selection in selections])
    grid = MapGrid.over(ground(selections[0].project, selections[0].video), alignment.boundary, bins)
    maps = dict[object, np.ndarray]()
    for selection, transform in zip(selections, alignment.transforms, strict=True):
        camera_of(selection.project, selection.video).require_places()
        for value, cells in _binned(selection, grid, transform, table, key).groupby("key"):
            seconds = maps.setdefault(value, np.zeros((grid.rows, grid.columns)))
            np.add.at(seconds, (cells.row, cells.col), cells.seconds)
    return grid, maps


def _blur(values: np.ndarray, sigma: float) -> np.ndarray:
    return np.asarray(gaussian_filter(values, sigma, mode="constant"))


def smoothed(seconds: np.ndarray, sigma: float = SIGMA, method: Method = "robust") -> np.ndarray:
    """NaN where no animal went. The paper's plain blur loses time to those bins; ours shares it among the rest."""
    visited = seconds > 0
    if method == "robust":
        seconds = np.divide(seconds, _blur(visited * 1.0, sigma), out=np.zeros_like(seconds), where=visited)
    return np.where(visited, _blur(seconds, sigma), np.nan)


def tuning(shown: np.ndarray, seconds: np.ndarray, sigma: float = SIGMA, method: Method = "robust") -> np.ndarray:
    """The share of the time in each bin during which something was shown.

    The paper blurs the ratio, so unvisited bins pull their neighbours towards 0; by default both times are blurred.
    """
    visited = seconds > 0
    if method == "paper":
        share = np.divide(shown, seconds, out=np.zeros_like(shown), where=visited)
        return np.where(visited, _blur(share, sigma), np.nan)
    return np.divide(_blur(shown, sigma), _blur(seconds, sigma), out=np.full_like(shown, np.nan), where=visited)


def measure(project: Project, video: Video, progress: Progress, settings: OccupancySettings) -> Tables:
    tables = []
    if not camera_of(project, video, progress).withheld:
        grid, maps = time_maps([Selection(project, video)], settings.bins, key="individual")
        for name, seconds in maps.items():
            tables.append(grid.table(np.where(seconds > 0, seconds, np.nan), "seconds").assign(individual=name))
    return {
        "occupancy": dict(pd.concat(tables) if tables else pd.DataFrame(columns=["individual", "x", "y", "seconds"]))
    }
