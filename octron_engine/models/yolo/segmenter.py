"""From an Ultralytics network's boxes to masks or keypoints. Masks are cut to their boxes before they are enlarged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from octron_engine.core import shapes
from octron_engine.models.protocol import CONFIDENT, Detection, Segmenter, stand_in, within
from octron_engine.models.tiles.grid import Tiling
from octron_engine.settings import SegmentSettings
from octron_engine.video.container import Image
from storage.files import Record
from storage.labels import Label
from storage.masks import Mask

PAD = 114  # The grey that Ultralytics pads with.
MOST_DETECTIONS = 1000  # In a frame.


class About(Record):
    """What must be known of a network besides its layers. `shape` is keypoints × numbers, or empty for masks."""

    names: tuple[str, ...]
    size: int
    stride: int
    shape: tuple[int, ...]
    keypoints: dict[str, tuple[str, ...]]
    end2end: bool
    local_masks: bool  # Whether its mask prototypes depend only on the features within two cells.
    tiling: Tiling | None = None  # The tiles that it was trained on.


class Letterbox:
    """How a frame sits in the network's input. `size`, `fitted`, `scale` and `offset` are (x, y)."""

    def __init__(self, about: About, width: int, height: int) -> None:
        self.size = np.array([width, height])
        self.fitted = np.maximum(np.round(self.size * about.size / self.size.max()).astype(int), 1)
        spare = -self.fitted % about.stride
        self.scale, self.offset = self.fitted / self.size, spare // 2
        (left, top), (right, bottom) = self.offset.tolist(), (spare - self.offset).tolist()
        self.borders = left, right, top, bottom


@dataclass(frozen=True)
class Raw:
    """Rows of x0, y0, x1, y1, confidence and class in input pixels, each with its logits and their cell offset.

    A pose network has no logits, and its rows go on with the keypoints.
    """

    letterbox: Letterbox
    rows: np.ndarray
    crops: list[tuple[np.ndarray, int, int]]
    cell: float


def cells_of(rows: np.ndarray, cell: float, width: int, height: int) -> list[list[int]]:
    """Left, top, right and bottom of the mask cells that each row's box needs."""
    edges = np.hstack([np.floor(rows[:, :2] / cell) - 1, np.ceil(rows[:, 2:4] / cell) + 1])
    return list(np.clip(edges, 0, (width, height) * 2).astype(int).tolist())


class YoloSegmenter(Segmenter):
    """What the ways of running the network share. Classes take their roles from `known` labels of the same name."""

    def __init__(self, about: About, known: Sequence[Label], settings: SegmentSettings) -> None:
        by_name = {label.name: label for label in known}
        self.labels = tuple(by_name.get(name, Label(name=name)) for name in about.names)
        self.about, self.keypoints, self.settings = about, about.keypoints, settings

    def prepare(self, image: Image) -> tuple[Any, Letterbox]:
        box = Letterbox(self.about, image.shape[1], image.shape[0])
        left, right, top, bottom = box.borders
        pixels = cv2.resize(image, tuple(box.fitted))
        return cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(PAD,) * 3), box

    def finish(self, output: Raw) -> list[Detection]:
        if self.about.shape:
            return [pose for row in output.rows if (pose := self._pose(row, output.letterbox))]
        box, found = output.letterbox, []
        for row, (logits, left, top) in zip(output.rows, output.crops, strict=True):
            edges = np.clip((row[:4].reshape(2, 2) - box.offset) / box.scale, 0, box.size)
            (x0, y0), (x1, y1) = np.ceil(edges).astype(int).tolist()
            if x1 > x0 and y1 > y0 and logits.size:
                origin = np.array([left, top]) - box.offset / output.cell
                pixels = shapes.resample(logits, origin, output.cell / box.scale, (x0, y0), (x1 - x0, y1 - y0)) > 0
                if mask := Mask.trimmed(pixels, x0, y0):
                    found.append(Detection(self.labels[int(row[5])].name, mask, float(row[4])))
        return found

    def _pose(self, row: np.ndarray, box: Letterbox) -> Detection | None:
        label = self.labels[int(row[5])].name
        points = np.full((len(self.keypoints[label]), 3), np.nan)
        points[:, : self.about.shape[1]] = row[6:].reshape(self.about.shape)[: len(points)]
        points[:, :2] = (points[:, :2] - box.offset) / box.scale - 0.5
        points[points[:, 2] < CONFIDENT] = np.nan
        points = within(points, *box.size)
        hull = stand_in(points[:, :2], *box.size)
        return Detection(label, hull, float(row[4]), points, stand_in=True) if hull else None
