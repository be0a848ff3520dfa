"""What a model family must provide."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from octron_engine.video.container import Image
from storage.labels import Label
from storage.masks import Mask


@dataclass(frozen=True)
class Detection:
    """`points` is (keypoints, 3): x, y and confidence, NaN for one that is not seen.

    A `stand_in` mask only says roughly where the animal is. It is never stored or measured.
    """

    label: str
    mask: Mask
    confidence: float
    points: np.ndarray | None = None
    stand_in: bool = False


class Segmenter(Protocol):
    """Three stages, so that a pipeline can run each in a thread of its own."""

    labels: tuple[Label, ...]
    batch: int

    def prepare(self, image: Image) -> Any:
        """From an RGB frame to the network's input."""

    def infer(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """Run the network on up to `batch` inputs from one video."""

    def finish(self, output: Any) -> list[Detection]:
        """From one frame's output to masks in the frame's own pixels."""


def within(points: np.ndarray, width: int, height: int) -> np.ndarray:
    """(keypoints, 3) with those outside the picture as not seen."""
    inside = (points[:, :2] >= -0.5) & (points[:, :2] <= (width - 0.5, height - 0.5))
    return np.where(inside.all(axis=1, keepdims=True), points, np.nan)


def detect(segmenter: Segmenter, image: Image) -> list[Detection]:
    return segmenter.finish(segmenter.infer([segmenter.prepare(image)])[0])
