"""Follow windows: the square that SAM 2 looks at, instead of the whole frame, for one object."""

from dataclasses import dataclass

import cv2
import numpy as np

from octron_engine.video.container import Image
from storage.masks import Mask

BODY_LENGTHS = 2.2  # The side of a window. A wider one holds a faster animal, and gives a coarser mask.
MIN_SIDE = 48  # Pixels.


@dataclass(frozen=True)
class Window:
    x0: int
    y0: int
    width: int
    height: int

    @classmethod
    def whole(cls, image: Image) -> "Window":
        return cls(0, 0, image.shape[1], image.shape[0])

    @classmethod
    def around(cls, centre: np.ndarray, length: float, image: Image) -> "Window":
        """A window for a body of this length, kept inside the frame; for a large one that is the whole frame."""
        (x, y), side = centre, max(MIN_SIDE, round(BODY_LENGTHS * length))
        width, height = min(side, image.shape[1]), min(side, image.shape[0])
        x0 = int(np.clip(round(x - width / 2), 0, image.shape[1] - width))
        y0 = int(np.clip(round(y - height / 2), 0, image.shape[0] - height))
        return cls(x0, y0, width, height)

    @property
    def side(self) -> int:
        return max(self.width, self.height)

    def crop(self, image: Image, size: int) -> np.ndarray:
        """The window's part of the frame, as (size, size, 3) pixels."""
        pixels = image[self.y0 : self.y0 + self.height, self.x0 : self.x0 + self.width]
        return cv2.resize(pixels, (size, size), interpolation=cv2.INTER_AREA if self.side > size else cv2.INTER_CUBIC)

    def crop_mask(self, mask: Mask, size: int) -> np.ndarray:
        pixels = mask.window(self.x0, self.y0, self.width, self.height).astype(np.float32)
        return cv2.resize(pixels, (size, size), interpolation=cv2.INTER_LINEAR) >= 0.5

    def to_input(self, points: np.ndarray, size: int) -> np.ndarray:
        """(n, 2) picture coordinates to those of the network's input. Both put 0 at the first pixel's centre."""
        return (points - (self.x0, self.y0) + 0.5) * size / np.array([self.width, self.height]) - 0.5

    def to_mask(self, logits: np.ndarray) -> Mask | None:
        """The mask in the frame's pixels that SAM 2's logits for this window mean; None if it is empty."""
        pixels = cv2.resize(logits, (self.width, self.height), interpolation=cv2.INTER_LINEAR) > 0
        return Mask.trimmed(pixels, self.x0, self.y0)

    def cuts(self, mask: Mask, image: Image) -> bool:
        """Whether the mask reaches an edge of the window that is not an edge of the frame."""
        x0, y0, x1, y1 = mask.box
        right, bottom = self.x0 + self.width, self.y0 + self.height
        return (
            x0 <= self.x0 > 0
            or y0 <= self.y0 > 0
            or x1 + 1 >= right < image.shape[1]
            or y1 + 1 >= bottom < image.shape[0]
        )

    def holds(self, points: np.ndarray) -> bool:
        inside = points - (self.x0, self.y0) + 0.5
        return bool(((inside >= 0) & (inside <= (self.width, self.height))).all())
