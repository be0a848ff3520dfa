"""Dividing detections among the arenas that animals cannot pass between."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from octron_engine.core.geometry import inside
from octron_engine.track.observations import CONFIDENT, Observations
from storage.arenas import Arena

# Undrawn arenas are patches that hold their usual number in STEADY of the steps, and more in at most CROWDED.
STEADY, CROWDED = 0.8, 0.01  # Looser finds dishes through more missed masks, and may wall in a resting animal.


@dataclass(frozen=True)
class Region:
    """An arena's name if it was drawn, its rows of the observations, and its number of animals if that is known."""

    name: str | None
    rows: np.ndarray
    count: int | None


def divide(seen: Observations, arenas: Sequence[Arena], count: int | None) -> list[Region]:
    """With drawn arenas, `count` is for each, and detections outside them are left out. Without, it is the total."""
    if not arenas:
        return _apparent(seen, count) or [Region(None, np.arange(len(seen)), count)]
    free, regions = np.ones(len(seen), bool), []
    for arena in arenas:
        rows = np.flatnonzero(free & inside(seen.xy, arena.outline))
        free[rows] = False
        regions.append(Region(arena.name, rows, arena.animals or count))
    return [region for region in regions if len(region.rows)]


def _apparent(seen: Observations, count: int | None) -> list[Region] | None:
    """Patches of the picture with nothing between them, if each keeps the same number of animals throughout."""
    sure = seen.confidence >= CONFIDENT
    if not sure.any():
        return None
    cells = (seen.xy / max(seen.length / 3, 2)).astype(int)
    visited = np.zeros(cells.max(axis=0) + 1, bool)
    visited[tuple(cells[sure].T)] = True
    patches, _ = ndimage.label(ndimage.binary_dilation(visited), np.ones((3, 3)))
    patch = patches[tuple(cells.T)]
    real = np.flatnonzero(np.bincount(patch[sure]) > 0.05 * seen.steps)
    if len(real) < 2:
        return None
    nearest = ndimage.distance_transform_edt(~np.isin(patches, real), return_distances=False, return_indices=True)
    patch, regions = patches[tuple(nearest)][tuple(cells.T)], []
    for number in real:
        present = np.bincount(seen.step[sure & (patch == number)], minlength=seen.steps)
        usual = int(np.bincount(present).argmax())
        if not usual or np.mean(present == usual) < STEADY or np.mean(present > usual) > CROWDED:
            return None
        regions.append(Region(None, np.flatnonzero(patch == number), usual))
    return regions if count in (None, sum(region.count or 0 for region in regions)) else None
