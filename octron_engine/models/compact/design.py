"""What a compact model needs to know about its animals: chosen from the training masks, kept with the weights."""

from collections.abc import Sequence

import cv2
import numpy as np

from octron_engine.core import shapes
from octron_engine.models.training import Sample
from octron_engine.video.container import Image
from storage.files import Record
from storage.labels import Label

LENGTH, LONGEST, THICKNESS = 48, 72, 9  # Aims for a body in the working picture, in pixels.
ENCODER_DETAIL = 2.5  # The encoder's aims are this many times those.
SCENERY_SIDE, MOST_PIXELS = 320, 3e6  # Limits on the working picture: with scenery alone, and when it is enlarged.
STRIDE = 8  # The sides of the network's input are multiples of this.
VOTE_CHANNELS = 4  # Offset to the centre (x, y), and the long axis (cos 2θ, sin 2θ).


class Design(Record):
    """Sizes are in pixels of the working picture, which is the frame times `scale`."""

    labels: tuple[Label, ...]
    scale: float
    crop: int
    lengths: tuple[float, ...]
    small_areas: tuple[float, ...]
    mean: float = 128
    deviation: float = 64
    encoder: bool = False  # Whether the network is the pretrained one.

    @property
    def channels(self) -> int:
        """Of the network's maps: each label's logits for the 2 × 2 pixels of a cell, then each layer's votes."""
        return 4 * len(self.labels) + VOTE_CHANNELS * len(self.layers)

    @property
    def layers(self) -> list[list[int]]:
        """Groups of labels whose objects exclude one another: the whole animals, and the parts."""
        groups = ([n for n, label in enumerate(self.labels) if label.role == role] for role in ("animal", "part"))
        return [group for group in groups if group]

    @property
    def scenery(self) -> list[int]:
        return [number for number, label in enumerate(self.labels) if label.role == "scenery"]

    def unit(self, layer: Sequence[int]) -> float:
        """The length in which a layer's offsets are measured."""
        return float(np.mean([self.lengths[number] for number in layer])) / 2

    def working_size(self, width: int, height: int) -> tuple[int, int]:
        return max(1, round(width * self.scale)), max(1, round(height * self.scale))

    def halved(self, image: Image) -> Image:
        """As small as it gets by halving, which avoids aliasing, while still no smaller than the working size."""
        size = self.working_size(image.shape[1], image.shape[0])
        while image.shape[1] >= 2 * size[0] + 2 and image.shape[0] >= 2 * size[1] + 2:
            image = np.asarray(cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2)), np.uint8)
        return image

    def shrink(self, image: Image) -> Image:
        return np.asarray(cv2.resize(self.halved(image), self.working_size(image.shape[1], image.shape[0])), np.uint8)


def padded(image: Image) -> np.ndarray:
    """The picture, extended at the right and bottom to sides that the network accepts."""
    return cv2.copyMakeBorder(image, 0, -image.shape[0] % STRIDE, 0, -image.shape[1] % STRIDE, cv2.BORDER_REPLICATE)


def choose_design(labels: Sequence[Label], samples: Sequence[Sample], encoder: bool = False) -> Design:
    """The working scale and crop size that suit the sizes of the masks in these samples."""
    lengths, thicknesses, areas = np.ones((3, len(labels)))
    for number, label in enumerate(labels):
        masks = [instance.mask for sample in samples for instance in sample.instances if instance.label == label]
        masks = masks[:: max(1, len(masks) // 200)]
        if masks:
            lengths[number] = np.median([shapes.extent(mask) for mask in masks])
            thicknesses[number] = np.median([shapes.thickness(mask) for mask in masks])
            areas[number] = np.quantile([mask.area for mask in masks], 0.1)
    bodies = [label.role != "scenery" for label in labels]
    detail = ENCODER_DETAIL if encoder else 1
    if any(bodies):
        longest = lengths[bodies].max()
        wanted = detail * max(LENGTH / longest, THICKNESS / thicknesses[bodies].min())
        # Tiny animals are enlarged, as far as the picture stays affordable.
        room = (MOST_PIXELS / max(sample.video.width * sample.video.height for sample in samples)) ** 0.5
        scale = min(wanted, detail * LONGEST / longest, max(1.0, min(2.0, detail * 24 / longest, room)))
        crop = int(np.clip(16 * round(1.6 * longest * scale / 16), 64, 192 if encoder else 96))
    else:
        scale, crop = min(1.0, detail * SCENERY_SIDE / max(samples[0].video.width, samples[0].video.height)), 96
    return Design(
        labels=tuple(labels),
        scale=scale,
        crop=crop,
        lengths=tuple(lengths * scale),
        small_areas=tuple(areas * scale**2),
        encoder=encoder,
    )
