"""Small pictures of single animals: turned along their long axis, with their surroundings taken away."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby

import cv2
import numpy as np

from octron_engine.core.crops import rotated_crop
from octron_engine.core.prefetch import prefetch
from octron_engine.track.observations import Observations
from octron_engine.video.container import Image
from octron_engine.video.reader import VideoReader
from storage.masks import Mask

PIXELS = 1800  # In a crop, roughly. More shows finer markings, and is slower to learn from.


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
        moments = cv2.moments(inside := mask.pixels.view(np.uint8), binaryImage=True)
        angle = math.atan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2
        c, s = math.cos(angle), math.sin(angle)
        skew = moments["mu30"] * c**3 + 3 * c * s * (moments["mu21"] * c + moments["mu12"] * s) + moments["mu03"] * s**3
        view = angle + math.pi * (math.copysign(1, skew) < 0), self.scale, np.array([self.width, self.height])
        x, y = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
        pixels = rotated_crop(image, (mask.x0 + x, mask.y0 + y), *view, cv2.BORDER_REPLICATE)
        cover = rotated_crop(inside * np.uint8(255), (x, y), *view)
        around, gain = np.sort(pixels[::2, ::2, 1][cover[::2, ::2] == 0]), 1.0
        if len(around):  # Their median, in a third of the time that np.median takes.
            local = (int(around[len(around) // 2]) + int(around[(len(around) - 1) // 2])) / 2
            gain = min(max((light + 30) / (local + 30), 0.8), 1.25)
        return cv2.multiply(pixels, cv2.merge([cover] * 3), scale=gain / 255).astype(np.uint8, copy=False)


def with_frames(reader: VideoReader, seen: Observations, rows: np.ndarray) -> Iterator[tuple[Image, list[Mask]]]:
    """Each frame that some of these ascending rows are in, with their masks."""
    frames = seen.column("frame")[rows]
    with closing(prefetch((reader.read(frame) for frame in np.unique(frames).tolist()), 4)) as pictures:
        for _, group in groupby(zip(frames, seen.masks(rows), strict=True), lambda pair: pair[0]):
            yield next(pictures), [mask for _, mask in group]


def body_crops(reader: VideoReader, seen: Observations, rows: np.ndarray, framing: Framing) -> Iterator[Image]:
    """An RGB crop of (framing.height, framing.width, 3) for each of these ascending rows."""
    light = None
    for image, masks in with_frames(reader, seen, rows):
        if light is None:  # Where the animals go, not the dark or bright surround of the arena.
            x, y = seen.xy[:: len(seen) // 2000 + 1].astype(int).T
            light = float(np.median(image[y, x, 1]))
        yield from (framing.crop(image, mask, light) for mask in masks)
