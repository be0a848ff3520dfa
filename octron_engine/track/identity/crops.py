"""Small pictures of single animals: turned along their long axis, with their surroundings taken away."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import cv2
import numpy as np

from octron_engine.core import shapes
from octron_engine.core.prefetch import prefetch
from octron_engine.track.observations import Observations
from octron_engine.video.container import Image
from octron_engine.video.reader import VideoReader
from storage.masks import Mask

PIXELS = 1800  # In a crop, roughly.


@dataclass(frozen=True)
class Framing:
    """Crops of (height, width) pixels, each `scale` pixels of the frame across."""

    height: int
    width: int
    scale: float

    @classmethod
    def fitting(cls, seen: Observations) -> "Framing":
        aspect = float(np.sqrt(1 - np.median(seen.column("eccentricity")) ** 2))
        length = 1.25 * math.sqrt(4 * np.median(seen.area) / math.pi / max(aspect, 0.05))
        aspect = float(np.clip(1.6 * aspect, 0.35, 1))
        width = 8 * round(math.sqrt(PIXELS / aspect) / 8)
        return cls(8 * round(width * aspect / 8), width, length / width)

    def crop(self, image: Image, mask: Mask, light: float) -> Image:
        """The thick end points left. `light` is how bright the whole frame is, to even out uneven lighting."""
        moments = cv2.moments(shapes.as_bytes(mask), binaryImage=True)
        angle = math.atan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2
        c, s = math.cos(angle), math.sin(angle)
        skew = moments["mu30"] * c**3 + 3 * c * s * (moments["mu21"] * c + moments["mu12"] * s) + moments["mu03"] * s**3
        linear = np.array([[c, -s], [s, c]]) * math.copysign(self.scale, skew)
        corner = mask.centroid - linear @ ((self.width - 1) / 2, (self.height - 1) / 2)
        finer = max(1, round(self.scale))  # Sampling finely and then averaging avoids aliasing.

        def view(picture: np.ndarray, origin: tuple[int, int], border: int) -> np.ndarray:
            matrix = np.column_stack([linear / finer, corner - origin - linear.sum(axis=1) * (1 - 1 / finer) / 2])
            size, flags = (self.width * finer, self.height * finer), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            fine = cv2.warpAffine(picture, matrix, size, flags=flags, borderMode=border)
            return cv2.resize(fine, (self.width, self.height), interpolation=cv2.INTER_AREA)

        pixels = view(image, (0, 0), cv2.BORDER_REPLICATE)
        cover = view(shapes.as_bytes(mask) * np.uint8(255), (mask.x0, mask.y0), cv2.BORDER_CONSTANT)
        around = pixels[::2, ::2, 1][cover[::2, ::2] == 0]
        gain = np.clip((light + 30) / (np.median(around) + 30), 0.8, 1.25) if len(around) else 1
        return cv2.multiply(pixels, cv2.merge([cover] * 3), scale=gain / 255).astype(np.uint8)


def with_frames(reader: VideoReader, seen: Observations, rows: np.ndarray) -> Iterator[tuple[Image, list[Mask]]]:
    """Each frame that some of these ascending rows are in, with their masks."""
    frames = seen.column("frame")[rows]
    pictures = prefetch((reader.read(frame) for frame in np.unique(frames).tolist()), 4)
    try:
        for _, group in groupby(zip(frames, seen.masks(rows), strict=True), lambda pair: pair[0]):
            yield next(pictures), [mask for _, mask in group]
    finally:
        pictures.close()


def body_crops(reader: VideoReader, seen: Observations, rows: np.ndarray, framing: Framing) -> Iterator[Image]:
    light = None
    for image, masks in with_frames(reader, seen, rows):
        if light is None:  # Where the animals go, not the dark or bright surround of the arena.
            x, y = seen.xy[:: len(seen) // 2000 + 1].astype(int).T
            light = float(np.median(image[y, x, 1]))
        yield from (framing.crop(image, mask, light) for mask in masks)
