"""What the readers of training sets give, and what their writers take."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from storage.masks import Mask
from storage.videos import Video

Outlined = tuple[str, str | None, Mask]  # The label, the individual if the set names it, and the mask.


class LabelledFile(NamedTuple):
    """A picture, and its masks given its width and height."""

    path: Path
    masks: Callable[[int, int], Iterator[Outlined]]


class LabelledFrame(NamedTuple):
    video: Video
    frame: int
    image: np.ndarray  # (height, width, 3) RGB.
    masks: Sequence[Outlined]

    def save(self, folder: Path) -> Path:
        """Write the picture into this folder, and return its path."""
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(self.image).save(path := folder / f"{self.video.id}_{self.frame}.png", compress_level=1)
        return path


def index_file(folder: Path) -> Path | None:
    """The file in a dataset's folder that describes it: YOLO's YAML, or COCO's JSON."""
    patterns = ("*.yaml", "*.yml", "annotations.json", "*.coco.json")
    return next((path for pattern in patterns for path in folder.glob(pattern)), None)
