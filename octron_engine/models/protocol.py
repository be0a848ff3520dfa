"""What a model family must provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from octron_engine.core import shapes
from octron_engine.core.progress import Progress
from octron_engine.video.container import Image
from octron_engine.video.reader import VideoReader
from storage.labels import Label
from storage.masks import Mask, around
from storage.project import Project

CONFIDENT = 0.5  # From this confidence on, a detection counts as the model's answer.
LONE_POINT = 0.015  # A single keypoint stands for a disc of this radius, as a share of the picture's longer side.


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


@dataclass(frozen=True)
class VideoPass:
    """A pass through a video. `frames` is how many it will visit in all, or 0 for a brief look."""

    project: Project
    reader: VideoReader
    frames: int
    progress: Progress
    regions: tuple[tuple[slice, slice], ...] = ()  # The rows and columns of its tiles, if a frame is shown in tiles.

    def pictures(self, numbers: Iterable[int]) -> list[Image]:
        """What the segmenter would be shown of these frames."""
        return [image[region] for _, image in self.reader.frames(numbers) for region in self.regions or [()]]


class Segmenter(ABC):
    """Three stages, so that a pipeline can run each in a thread of its own."""

    labels: tuple[Label, ...]
    batch = 1  # The most inputs that `infer` takes at once.
    planar = False  # Whether `prepare` also takes `Planes`.
    precision = "float32"

    def following(self, run: VideoPass) -> "Segmenter":
        """A segmenter for this video's frames in order, which may take short cuts. It starts with no memory."""
        return self

    @abstractmethod
    def prepare(self, image: Image) -> Any:
        """From an RGB frame to the network's input."""

    @abstractmethod
    def infer(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """Run the network on up to `batch` inputs from one video."""

    @abstractmethod
    def finish(self, output: Any) -> list[Detection]:
        """From one frame's output to masks in the frame's own pixels."""


def stand_in(xy: np.ndarray, width: int, height: int) -> Mask | None:
    """Roughly where an animal is in a picture of this size: the hull of its (keypoints, 2) places in pixels."""
    if np.isnan(xy).all():
        return None
    hull = around(xy)
    if len(xy) == 1:
        hull = shapes.grown(hull, round(LONE_POINT * max(width, height)))
    x0, y0 = max(hull.x0, 0), max(hull.y0, 0)
    return Mask.trimmed(hull.pixels[y0 - hull.y0 : height - hull.y0, x0 - hull.x0 : width - hull.x0], x0, y0)


def within(points: np.ndarray, width: int, height: int) -> np.ndarray:
    """The (keypoints, 3) rows of x, y and confidence, with NaN for those outside a picture of this size."""
    inside = (points[:, :2] >= -0.5) & (points[:, :2] <= (width - 0.5, height - 0.5))
    return np.where(inside.all(axis=1, keepdims=True), points, np.nan)


def detect(segmenter: Segmenter, image: Image) -> list[Detection]:
    """The detections in one (height, width, 3) RGB frame."""
    return segmenter.finish(segmenter.infer([segmenter.prepare(image)])[0])
