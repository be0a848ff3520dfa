"""Running an Ultralytics network. Masks are cut to their boxes before they are enlarged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch

from octron_engine import shapes
from octron_engine.segment.poses import stand_in
from octron_engine.segment.protocol import Detection, within
from octron_engine.segment.yolo.runtime import keypoint_shape, load_network, non_max_suppression
from octron_engine.settings import SegmentSettings
from octron_engine.video.container import Image
from storage.labels import Label
from storage.masks import Mask

PAD = 114


@dataclass(frozen=True)
class Letterbox:
    """How a frame sits in the network's input: `size` is (width, height); the others are (x, y)."""

    size: np.ndarray
    scale: np.ndarray
    offset: np.ndarray


@dataclass(frozen=True)
class Raw:
    """Rows of x0, y0, x1, y1, confidence and class in input pixels, each with its logits and their cell offset.

    A pose network has no logits, and its rows go on with the keypoints.
    """

    letterbox: Letterbox
    rows: np.ndarray
    crops: list[tuple[np.ndarray, int, int]]
    cell: float


class YoloSegmenter:
    def __init__(self, path: Path, known: Sequence[Label], device: torch.device, settings: SegmentSettings) -> None:
        network, self._size = load_network(path)
        by_name = {label.name: label for label in known}
        names = [str(name) for name in network.names.values()]
        self.labels = tuple(by_name.get(name, Label(name=name)) for name in names)
        self._shape, self.keypoints = keypoint_shape(network), dict[str, tuple[str, ...]]()
        if self._shape:
            given = getattr(network, "kpt_names", None) or [range(self._shape[0])] * len(names)
            self.keypoints = {name: tuple(map(str, given[n]))[: self._shape[0]] for n, name in enumerate(names)}
        self.batch = 1 if device.type == "cpu" else 16
        self._type = torch.float16 if device.type == "cuda" else torch.float32
        self._network = network.fuse(verbose=False).to(device, self._type, memory_format=torch.channels_last)
        self._stride, self._device, self._settings = int(network.stride.max()), device, settings

    def prepare(self, image: Image) -> tuple[np.ndarray, Letterbox]:
        size = np.array(image.shape[1::-1])
        fitted = np.maximum(np.round(size * self._size / size.max()).astype(int), 1)
        spare = -fitted % self._stride
        (left, top), (right, bottom) = (spare // 2).tolist(), (spare - spare // 2).tolist()
        pixels = cv2.resize(image, tuple(fitted))
        pixels = cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(PAD,) * 3)
        return pixels, Letterbox(size, fitted / size, spare // 2)

    @torch.inference_mode()
    def infer(self, inputs: Sequence[tuple[np.ndarray, Letterbox]]) -> list[Raw]:
        pixels = torch.from_numpy(np.stack([item[0] for item in inputs])).to(self._device).permute(0, 3, 1, 2)
        output = self._network(pixels.to(self._type) / 255)[0]
        predictions, prototypes = (output, None) if self._shape else output
        kept = non_max_suppression(
            predictions.float(),
            self._settings.confidence,
            self._settings.nms_iou,
            nc=len(self.labels),
            max_time_img=60,  # At its time limit it would silently drop the rest of the batch.
            end2end=getattr(self._network, "end2end", False),
        )
        if prototypes is None:
            return [Raw(box, found.cpu().numpy(), [], 1) for found, (_, box) in zip(kept, inputs, strict=True)]
        cell, outputs = pixels.shape[3] / prototypes.shape[3], []
        for found, basis, (_, letterbox) in zip(kept, prototypes.float(), inputs, strict=True):
            rows, crops = found[:, :6].cpu().numpy(), []
            for (x0, y0, x1, y1), weights in zip(rows[:, :4] / cell, found[:, 6:], strict=True):
                left, top = max(math.floor(x0) - 1, 0), max(math.floor(y0) - 1, 0)
                cut = basis[:, top : max(math.ceil(y1) + 1, 0), left : max(math.ceil(x1) + 1, 0)]
                crops.append((torch.tensordot(weights, cut, 1).cpu().numpy(), left, top))
            outputs.append(Raw(letterbox, rows, crops, cell))
        return outputs

    def finish(self, output: Raw) -> list[Detection]:
        if self._shape:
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
        points[:, : self._shape[1]] = row[6:].reshape(self._shape)[: len(points)]
        points[:, :2] = (points[:, :2] - box.offset) / box.scale - 0.5
        points[points[:, 2] < 0.5] = np.nan
        points = within(points, *box.size)
        hull = stand_in(points[:, :2], *box.size)
        return Detection(label, hull, float(row[4]), points, stand_in=True) if hull else None
