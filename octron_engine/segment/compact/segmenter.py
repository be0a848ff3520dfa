"""Running a compact model."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file

from octron_engine.segment.compact import instances
from octron_engine.segment.compact.design import Design
from octron_engine.segment.compact.network import STRIDE, Network
from octron_engine.segment.protocol import Detection
from octron_engine.settings import SegmentSettings
from octron_engine.video.container import Image

Sized = tuple[np.ndarray, int, int]  # An array, and the width and height of the frame that it came from.


class CompactSegmenter:
    def __init__(self, design: Design, network: Network, device: torch.device, settings: SegmentSettings) -> None:
        self.design, self.labels = design, design.labels
        self.batch = 1 if device.type == "cpu" else 8
        self._network, self._device, self._settings = network.for_inference().to(device), device, settings

    @classmethod
    def load(cls, folder: Path, device: torch.device, settings: SegmentSettings) -> "CompactSegmenter":
        design = Design.read(folder / "design.json")
        network = Network(design)
        network.load_state_dict(load_file(folder / "weights.safetensors"))
        return cls(design, network, device, settings)

    def prepare(self, image: Image) -> Sized:
        return padded(self.design.shrink(image)), image.shape[1], image.shape[0]

    @torch.inference_mode()
    def infer(self, inputs: Sequence[Sized]) -> list[Sized]:
        pixels = torch.from_numpy(np.stack([item[0] for item in inputs])).to(self._device)
        maps = self._network(pixels.permute(0, 3, 1, 2).float()).permute(0, 2, 3, 1).cpu().numpy()
        return [(frame, width, height) for frame, (_, width, height) in zip(maps, inputs, strict=True)]

    def finish(self, output: Sized) -> list[Detection]:
        kept: list[Detection] = []
        for found in sorted(instances.detections(output[0], self.design, *output[1:]), key=lambda d: -d.confidence):
            rivals = (other.mask.iou(found.mask) for other in kept if other.label == found.label)
            if found.confidence >= self._settings.confidence and max(rivals, default=0) <= self._settings.nms_iou:
                kept.append(found)
        return kept


def padded(image: Image) -> np.ndarray:
    """Extended at the right and bottom to sides that the network accepts."""
    return cv2.copyMakeBorder(image, 0, -image.shape[0] % STRIDE, 0, -image.shape[1] % STRIDE, cv2.BORDER_REPLICATE)
