"""Cutting annotated frames into the tiles that a network learns from."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from octron_engine.core import shapes
from octron_engine.models.tiles.grid import Tile, Tiling
from octron_engine.models.training import Instance, Sample
from storage.masks import Mask

SLIVER = 0.25  # With less than this share in a tile, an animal cannot be expected to be recognised there.
EMPTY_SHARE = 1 / 3  # Tiles without animals, for each one with. More teaches more background, and takes longer.


@dataclass(frozen=True)
class View:
    """A part of a frame, and in its own pixels the objects in it and where nothing may be learnt."""

    tile: Tile
    instances: tuple[Instance, ...]
    unknown: np.ndarray


class Cutter:
    """Gives every tile that shows an animal, and some that show none. Those take turns, so all the scene is learnt."""

    def __init__(self, tiling: Tiling | None) -> None:
        self._tiling, self._turns = tiling, Counter[tuple[str, Tile]]()

    def views(self, sample: Sample, unknown: np.ndarray) -> Iterator[View]:
        video, tiling = sample.video, self._tiling
        tiles = tiling.tiles(video.width, video.height) if tiling else []
        if not tiling or not tiles or tiling.whole_labels:
            yield View(Tile(0, 0, video.width, video.height), sample.instances, unknown)
        if not tiling:
            return
        occupied, empty = list[View](), list[View]()
        for view in (_view(sample, unknown, tile, tiling.overlap) for tile in tiles):
            if any(instance.label.name not in tiling.whole_labels for instance in view.instances):
                occupied.append(view)
            elif not view.unknown.all():
                empty.append(view)
        empty.sort(key=lambda view: self._turns[video.id, view.tile])
        chosen = occupied + empty[: max(1, math.ceil(EMPTY_SHARE * len(occupied)))]
        self._turns.update((video.id, view.tile) for view in chosen)
        yield from chosen


def _view(sample: Sample, unknown: np.ndarray, tile: Tile, overlap: int) -> View:
    """A cut animal is taught as far as it shows. A sliver of one is taught neither as an animal nor as background."""
    taught, slivers = list[Instance](), np.zeros((tile.height, tile.width), bool)
    for instance in sample.instances:
        if not (piece := tile.piece(instance.mask)):
            continue
        piece, marks = Mask(piece.x0 - tile.x0, piece.y0 - tile.y0, piece.pixels), instance.marks
        if marks:
            xy = marks.xy - (tile.x0, tile.y0)
            inside = ((xy >= -0.5) & (xy <= (tile.width - 0.5, tile.height - 0.5))).all(axis=1, keepdims=True)
            marks = replace(marks, xy=np.where(inside, xy, np.nan))
        shows = piece.area >= SLIVER * instance.mask.area or shapes.extent(piece) >= overlap / 2
        if instance.label.role == "scenery" or (shows and (not marks or marks.seen.any())):
            taught.append(replace(instance, mask=piece, marks=marks))
        else:
            shapes.paint(slivers, shapes.grown(piece, 2), True)
    for instance in taught:
        if instance.label.role != "scenery":
            shapes.paint(slivers, instance.mask, False)
    return View(tile, tuple(taught), unknown[tile.region] | slivers)
