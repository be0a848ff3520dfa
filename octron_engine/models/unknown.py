"""Where in an annotated frame an animal might be that nobody outlined. Those pixels must not teach "background".

The evidence is the video's median picture: an animal that is not where it was annotated has moved, and so differs
from the median.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from octron_engine.core import shapes
from octron_engine.segment.dataset import Dataset, Sample
from octron_engine.video.container import Image
from octron_engine.video.reader import VideoReader, evenly_spaced
from storage.masks import Mask
from storage.videos import Video

MEDIAN_FRAMES = 15
LONGEST_SIDE = 720


@dataclass(frozen=True)
class Backdrop:
    """A video's median picture, reduced."""

    pixels: Image

    def difference(self, image: Image) -> np.ndarray:
        """How far each pixel of a frame is from the median, at the frame's size."""
        small = cv2.resize(image, self.pixels.shape[1::-1], interpolation=cv2.INTER_AREA)
        change = small.astype(np.float32) - self.pixels
        change -= np.median(change[::8, ::8], axis=(0, 1))  # Flickering light moves every pixel alike.
        return cv2.resize(cv2.GaussianBlur(np.abs(change).max(axis=2), (3, 3), 0), image.shape[1::-1])


class Unknowns:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._backdrops: dict[str, Backdrop] = {}
        self.suspect_frames: set[tuple[str, int]] = set()

    def backdrop(self, video: Video) -> Backdrop:
        if video.id not in self._backdrops:
            with VideoReader(self._dataset.project, video) as reader:
                frames = reader.reduced(evenly_spaced(video.frame_count, MEDIAN_FRAMES), LONGEST_SIDE)
            self._backdrops[video.id] = Backdrop(np.sort(frames, axis=0)[len(frames) // 2].copy())
        return self._backdrops[video.id]

    def of(self, sample: Sample, image: Image) -> np.ndarray:
        """(height, width), true where an unannotated animal may be."""
        unknown = np.zeros(image.shape[:2], bool)
        animals = [instance.mask for instance in sample.instances if instance.label.role != "scenery"]
        incomplete = self._dataset.lacks_animals(sample)
        if not animals:
            return ~unknown if incomplete else unknown
        difference = self.backdrop(sample.video).difference(image)
        contrast = float(np.median([np.median(_under(difference, mask)) for mask in animals]))
        noise = 4 + 4 * float(np.median(difference[::8, ::8]))
        reach = max(2, round(float(np.median([shapes.thickness(mask) for mask in animals])) / 2))
        outlined = np.zeros_like(unknown)
        for mask in animals:
            shapes.paint(outlined, shapes.grown(mask, reach), True)
        threshold = max(noise, (0.3 if incomplete else 0.5) * contrast)
        moved = _blobs((difference > threshold) & ~outlined)

        smallest, largest = min(mask.area for mask in animals), max(mask.area for mask in animals)
        if incomplete:
            suspects = [blob for blob in moved if blob.area > 0.03 * smallest]
            suspects += [mask for masks in self._animal_places(sample) for mask in masks]
        else:  # Only what has an annotated animal's size and colour: shadows and reflections are worth learning.
            colours = np.array([_under(image, mask).mean(axis=0) for mask in animals])
            suspects = [
                blob
                for blob in moved
                if 0.4 * smallest < blob.area < 4 * largest
                and np.abs(colours - _under(image, blob).mean(axis=0)).max(axis=1).min() < 0.4 * max(contrast, noise)
            ]
            if suspects:
                self.suspect_frames.add((sample.video.id, sample.frame))
        for suspect in suspects:
            shapes.paint(unknown, shapes.grown(suspect, 2 * reach), True)
        for mask in animals:
            shapes.paint(unknown, mask, False)
        return unknown

    def _animal_places(self, sample: Sample) -> list[list[Mask]]:
        scenery = {label.name for label in self._dataset.labels if label.role == "scenery"}
        return [masks for key, masks in sample.missing.items() if key.label not in scenery]


def _under(picture: np.ndarray, mask: Mask) -> np.ndarray:
    return picture[mask.y0 : mask.y0 + mask.height, mask.x0 : mask.x0 + mask.width][mask.pixels]


def _blobs(pixels: np.ndarray) -> list[Mask]:
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(pixels.view(np.uint8))
    return [
        Mask(x, y, numbers[y : y + height, x : x + width] == number)
        for number, (x, y, width, height, area) in enumerate(stats.tolist())
        if number and area >= 4
    ]
