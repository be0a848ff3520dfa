"""A mask is a tight crop and its offset. Its stored form is the crop's run lengths."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.bool_]
Box = tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class Mask:
    """`pixels[row, column]` is the picture's pixel at x = x0 + column, y = y0 + row. Never empty."""

    x0: int
    y0: int
    pixels: Pixels

    @classmethod
    def trimmed(cls, pixels: np.ndarray, x0: int = 0, y0: int = 0) -> "Mask | None":
        """The tight mask of the set pixels of an array placed at (x0, y0); None if none is set."""
        rows, columns = np.asarray(pixels.any(axis=1)).nonzero()[0], np.asarray(pixels.any(axis=0)).nonzero()[0]
        if not len(rows):
            return None
        crop = pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        return cls(x0 + int(columns[0]), y0 + int(rows[0]), crop.astype(bool, order="C"))

    @property
    def width(self) -> int:
        return self.pixels.shape[1]

    @property
    def height(self) -> int:
        return self.pixels.shape[0]

    @property
    def box(self) -> Box:
        """x0, y0, x1, y1: the first and last column and row, both included."""
        return self.x0, self.y0, self.x0 + self.width - 1, self.y0 + self.height - 1

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.pixels))

    @cached_property
    def centroid(self) -> tuple[float, float]:
        x = self.pixels.sum(axis=0) @ np.arange(self.width) / self.area
        y = self.pixels.sum(axis=1) @ np.arange(self.height) / self.area
        return self.x0 + float(x), self.y0 + float(y)

    def window(self, x0: int, y0: int, width: int, height: int) -> Pixels:
        """The mask as seen through any rectangle, as a (height, width) array."""
        out = np.zeros((height, width), bool)
        left, top = max(x0, self.x0), max(y0, self.y0)
        right, bottom = min(x0 + width, self.x0 + self.width), min(y0 + height, self.y0 + self.height)
        if left < right and top < bottom:
            seen = self.pixels[top - self.y0 : bottom - self.y0, left - self.x0 : right - self.x0]
            out[top - y0 : bottom - y0, left - x0 : right - x0] = seen
        return out

    def overlap(self, other: "Mask") -> int:
        """How many pixels the two share."""
        if abs(2 * (self.x0 - other.x0) + self.width - other.width) >= self.width + other.width:
            return 0
        if abs(2 * (self.y0 - other.y0) + self.height - other.height) >= self.height + other.height:
            return 0
        return int(np.count_nonzero(self.pixels & other.window(self.x0, self.y0, self.width, self.height)))

    def iou(self, other: "Mask") -> float:
        shared = self.overlap(other)
        return shared / (self.area + other.area - shared)

    def without(self, other: "Mask") -> "Mask | None":
        return Mask.trimmed(self.pixels & ~other.window(self.x0, self.y0, self.width, self.height), self.x0, self.y0)

    def runs(self) -> NDArray[np.uint32]:
        """Run lengths of the crop, row by row, starting with background (so the first may be 0)."""
        flat = self.pixels.ravel()
        lead = [-1, -1] if flat[0] else [-1]
        ends = np.concatenate([lead, (flat[1:] != flat[:-1]).nonzero()[0], [flat.size - 1]])
        return (ends[1:] - ends[:-1]).astype("<u4")

    def encode(self) -> bytes:
        return self.runs().tobytes()

    @classmethod
    def decode(cls, data: bytes, x0: int, y0: int, x1: int, y1: int) -> "Mask":
        runs = np.frombuffer(data, "<u4")
        pixels = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
        return cls(int(x0), int(y0), pixels.reshape(y1 - y0 + 1, x1 - x0 + 1))


def union(masks: Iterable[Mask]) -> Mask | None:
    masks = list(masks)
    if not masks:
        return None
    x0, y0 = min(mask.x0 for mask in masks), min(mask.y0 for mask in masks)
    width, height = max(mask.box[2] for mask in masks) - x0 + 1, max(mask.box[3] for mask in masks) - y0 + 1
    pixels = np.zeros((height, width), bool)
    for mask in masks:
        pixels[mask.y0 - y0 :, mask.x0 - x0 :][: mask.height, : mask.width] |= mask.pixels
    return Mask(x0, y0, pixels)


def around(points: np.ndarray) -> Mask:
    """The hull of (n, 2) points, thickened by a tenth of their span. NaN is left out."""
    import cv2

    corners = np.round(points[~np.isnan(points).any(axis=1)]).astype(np.int32)
    margin = max(2, round(0.1 * float(np.hypot(*np.ptp(corners, axis=0)))))
    origin = corners.min(axis=0) - margin
    pixels, hull = np.zeros(np.ptp(corners, axis=0)[::-1] + 2 * margin + 1, np.uint8), cv2.convexHull(corners - origin)
    cv2.polylines(cv2.fillConvexPoly(pixels, hull, (1,)), [np.vstack([hull, hull[:1]])], True, (1,), 2 * margin)
    return Mask(int(origin[0]), int(origin[1]), pixels.astype(bool))
