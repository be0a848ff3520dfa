"""Running any segmenter on tiles."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from octron_engine.models.protocol import Detection, Segmenter, VideoPass
from octron_engine.models.tiles.grid import Tile, Tiling
from octron_engine.models.tiles.join import joined
from octron_engine.video.container import Image


@dataclass(frozen=True)
class Stage:
    """A frame on its way: the inner segmenter's input or output for each tile, and for the whole if that is needed."""

    size: tuple[int, int]
    tiles: list[Tile]
    parts: list[Any]
    whole: list[Any]


class Tiled(Segmenter):
    """Shows `inner` one tile at a time, or a batch of them, and answers for the frame."""

    def __init__(self, inner: Segmenter, tiling: Tiling) -> None:
        self.labels, self.precision, self.keypoints = inner.labels, inner.precision, getattr(inner, "keypoints", {})
        self.tiling, self._inner, self._followers = tiling, inner, [inner]

    def following(self, run: VideoPass) -> Segmenter:
        """A segmenter that takes one picture at a time may remember the last, so then each tile has its own."""
        if not (tiles := self.tiling.tiles(run.reader.video.width, run.reader.video.height)):
            return self._inner.following(run)
        other, run = copy.copy(self), replace(run, regions=tuple(tile.region for tile in tiles))
        other._followers = [self._inner.following(run) for _ in range(len(tiles) if self._inner.batch == 1 else 1)]
        other.precision = other._followers[0].precision
        return other

    def _of(self, tile: int) -> Segmenter:
        return self._followers[tile % len(self._followers)]

    def prepare(self, image: Image) -> Stage:
        tiles = self.tiling.tiles(*(size := (image.shape[1], image.shape[0])))
        parts = [self._of(n).prepare(np.ascontiguousarray(image[tile.region])) for n, tile in enumerate(tiles)]
        return Stage(size, tiles, parts, [self._inner.prepare(image)] if self.tiling.whole_labels or not tiles else [])

    def infer(self, inputs: Sequence[Stage]) -> list[Stage]:
        (frame,), batch = inputs, self._of(0).batch
        parts = [
            out for n in range(0, len(frame.parts), batch) for out in self._of(n).infer(frame.parts[n : n + batch])
        ]
        return [replace(frame, parts=parts, whole=[self._inner.infer([item])[0] for item in frame.whole])]

    def finish(self, output: Stage) -> list[Detection]:
        whole, large = [found for item in output.whole for found in self._inner.finish(item)], self.tiling.whole_labels
        if not output.tiles:
            return whole
        answers = [
            [found for found in self._of(n).finish(part) if found.label not in large]
            for n, part in enumerate(output.parts)
        ]
        return joined(output.tiles, answers, *output.size) + [found for found in whole if found.label in large]
