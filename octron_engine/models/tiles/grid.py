"""Where a frame's tiles lie."""

import math
from typing import NamedTuple, Self

import numpy as np
from pydantic import NonNegativeInt, PositiveInt, model_validator

from storage.files import Record
from storage.masks import Mask

LEAST_GAIN = 1.25  # Tiles that would show an animal less than this many times larger are not worth their seams.


class Tile(NamedTuple):
    x0: int
    y0: int
    width: int
    height: int

    @property
    def region(self) -> tuple[slice, slice]:
        """Its rows and columns of the frame."""
        return slice(self.y0, self.y0 + self.height), slice(self.x0, self.x0 + self.width)

    def piece(self, mask: Mask) -> Mask | None:
        """What it shows of a mask, still in the frame's pixels."""
        left, top = max(self.x0 - mask.x0, 0), max(self.y0 - mask.y0, 0)
        right, bottom = max(self.x0 + self.width - mask.x0, 0), max(self.y0 + self.height - mask.y0, 0)
        return Mask.trimmed(mask.pixels[top:bottom, left:right], mask.x0 + left, mask.y0 + top)


class Tiling(Record):
    """Tiles whose longer side is `side`, and which share at least `overlap`, both in the frame's pixels."""

    side: PositiveInt
    overlap: NonNegativeInt
    whole_labels: tuple[str, ...] = ()  # Too large for tiles, so they are looked for in the whole frame.
    whole_sizes: tuple[tuple[int, int], ...] = ()  # Width and height of frames whose animals need no tiles.

    @model_validator(mode="after")
    def _advances(self) -> Self:
        if 2 * self.overlap > self.side:
            raise ValueError("tiles may overlap by half their side at most")
        return self

    def tiles(self, width: int, height: int) -> list[Tile]:
        """Tiles of one size that cover a frame, or none if it is to be taken whole."""
        if (width, height) in self.whole_sizes or max(width, height) < LEAST_GAIN * self.side:
            return []
        columns, rows = (max(1, math.ceil((n - self.overlap) / (self.side - self.overlap))) for n in (width, height))
        # The longer side sets a network's scale. The other is only as long as it needs to be.
        across = self.side if width >= height else math.ceil((width - self.overlap) / columns) + self.overlap
        down = self.side if width < height else math.ceil((height - self.overlap) / rows) + self.overlap
        return [
            Tile(int(x), int(y), across, down)
            for y in np.linspace(0, height - down, rows)
            for x in np.linspace(0, width - across, columns)
        ]
