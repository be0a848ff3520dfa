"""The keypoint head: it looks at each animal that was found, turned to lie level, and says where its keypoints are.

For each keypoint it shares a probability of 1 between the cells of the view and "hidden". So a confidence is the
probability that the keypoint is visible and within two cells, about a tenth of a body length, of the place given.
"""

import math
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from octron_engine.core import shapes
from octron_engine.core.crops import crop_matrix, warp
from octron_engine.models.compact.design import Design
from octron_engine.models.compact.network import UNet
from octron_engine.models.protocol import Detection, within
from octron_engine.video.container import Image
from storage.files import Record
from storage.models import Model

SIDE, CELLS = 64, 32  # Of a view, and of the maps made from it.
NEAR = 2  # Cells around a peak whose probability counts towards its place and its confidence.
AT_ONCE = 64  # Animals in one batch.


class HeadDesign(Record):
    """For each label: how many keypoints it has, and the side of its view in pixels of the frame."""

    counts: dict[str, int]
    spans: dict[str, float]

    def channels(self, label: str) -> slice:
        first = sum(count for name, count in self.counts.items() if name < label)
        return slice(first, first + self.counts[label])

    def network(self, design: Design) -> UNet:
        total = sum(self.counts.values())
        return UNet(design, (24, 48, 64), total, [-5.0] * total)


def view(image: Image, centre: Any, angle: float, span: float, side: int) -> tuple[np.ndarray, np.ndarray]:
    """A square `span` pixels wide, turned by `angle` radians, as (side, side, 3) pixels; and its `crop_matrix`."""
    large = side * math.ceil(span / side)  # Cut large and then reduced, against aliasing.
    pixels = warp(image, crop_matrix(centre, angle, span / large, large), large, cv2.BORDER_REPLICATE)
    return cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA), crop_matrix(centre, angle, span / side, side)


def log_chances(maps: Tensor) -> Tensor:
    """(…, rows, columns) logits to (…, cells + 1) log probabilities. The last is that of being hidden."""
    return functional.pad(maps.flatten(-2), (0, 1)).log_softmax(-1)


def peaks(chances: np.ndarray) -> np.ndarray:
    """(keypoints, rows, columns) probabilities to x, y in the view and confidence; NaN if likelier hidden than not."""
    padded, steps = np.pad(chances, ((0, 0), (NEAR, NEAR), (NEAR, NEAR))), np.arange(-NEAR, NEAR + 1)
    rows, columns = np.divmod(chances.reshape(len(chances), -1).argmax(axis=1), CELLS)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (len(steps),) * 2, axis=(1, 2))
    near = windows[np.arange(len(chances)), rows, columns].astype(float)
    mass = np.maximum(near.sum(axis=(1, 2)), 1e-12)
    x, y = columns + near.sum(axis=1) @ steps / mass, rows + near.sum(axis=2) @ steps / mass
    points = np.column_stack([2 * x + 0.5, 2 * y + 0.5, np.minimum(mass, 1)])
    return np.where(chances.sum(axis=(1, 2))[:, None] >= 0.5, points, np.nan)


class KeypointHead:
    """Adds keypoints to the detections of an RGB frame. If the model learnt no masks, theirs become stand-ins."""

    def __init__(self, design: Design, model: Model, device: torch.device) -> None:
        self._device, self._masks = device, model.record.masks
        self._head = HeadDesign.read(model.folder / "keypoints.json")
        network = self._head.network(design)
        network.load_state_dict(load_file(model.folder / "keypoints.safetensors"))
        self._network = network.for_inference().to(device)

    def __call__(self, image: Image, found: list[Detection]) -> list[Detection]:
        posed = [at for at, detection in enumerate(found) if detection.label in self._head.counts]
        for start in range(0, len(posed), AT_ONCE):
            group = posed[start : start + AT_ONCE]
            for at, points in zip(group, self._points(image, [found[at] for at in group]), strict=True):
                found[at] = replace(found[at], points=points, stand_in=not self._masks)
        return [d for d in found if self._masks or (d.points is not None and not np.isnan(d.points).all())]

    @torch.inference_mode()
    def _points(self, image: Image, found: list[Detection]) -> list[np.ndarray]:
        views = [
            view(image, d.mask.centroid, math.radians(shapes.axis(d.mask)[1]), self._head.spans[d.label], SIDE)
            for d in found
        ]
        pixels = torch.from_numpy(np.stack([item[0] for item in views])).to(self._device).permute(0, 3, 1, 2).float()
        # A body lies level in two ways. Where the two disagree, the confidence falls.
        maps = self._network(torch.cat([pixels, pixels.flip(2, 3)]))
        one, other = log_chances(maps).exp()[..., :-1].reshape(maps.shape).chunk(2)
        every = []
        for detection, (_, matrix), chances in zip(found, views, (one + other.flip(2, 3)).cpu().numpy(), strict=True):
            points = peaks(chances[self._head.channels(detection.label)] / 2)
            points[:, :2] = points[:, :2] @ matrix[:, :2].T + matrix[:, 2]
            every.append(within(points, image.shape[1], image.shape[0]))
        return every
