"""Running the network only around the animals and where the picture has changed.

Everywhere else, its last answer still holds. An animal that enters, reappears or darts changes the picture where it now
is, so it is found in that very frame; a camera that moves changes all of it, and the whole frame is run.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from octron_engine.core import shapes
from octron_engine.models.compact.design import STRIDE, Design, padded
from octron_engine.models.compact.instances import likely
from octron_engine.video.container import Image

BLOCK = 4  # Working pixels. Changes and windows are found on this grid.
CHANGE = 8  # Levels by which a block has changed against its surround since the network last saw it.
SURROUND = 31  # Blocks: two or three body lengths. Going by contrast ignores lamps that flicker.
WHOLE_ABOVE = 0.6  # Share of the picture.
WHOLE_EVERY = 256  # Frames; for whatever changes by less than `CHANGE`.
WIDTHS = [step << power for power in range(2, 12) for step in (4, 6)]
MARGIN, ENCODER_MARGIN = 2, 8  # Blocks of surroundings that each network needs.
_TOUCHING = np.ones((3, 3), np.uint8)


class Tile(NamedTuple):
    """A rectangle, in blocks."""

    left: int
    top: int
    width: int
    height: int

    def of(self, array: np.ndarray, factor: int = 1) -> np.ndarray:
        left, top = self.left * factor, self.top * factor
        return array[top : top + self.height * factor, left : left + self.width * factor]


class Working:
    """A frame at the working scale, resampled only where it is asked for, and each block's contrast."""

    def __init__(self, design: Design, image: Image) -> None:
        self._size, self._image = design.working_size(image.shape[1], image.shape[0]), design.halved(image)
        self._scale = self._size[0] / self._image.shape[1], self._size[1] / self._image.shape[0]
        small, blocks = self._image, [-(-side // STRIDE) * STRIDE // BLOCK for side in self._size]
        while small.shape[1] >= 2.5 * blocks[0] and small.shape[0] > 1:
            small = np.asarray(
                cv2.resize(small[: small.shape[0] // 2 * 2, : small.shape[1] // 2 * 2], None, fx=0.5, fy=0.5)
            )
        halvings = round(self._image.shape[1] / small.shape[1])
        small = shapes.resample(small, (0, 0), np.multiply(self._scale, halvings / BLOCK), (0, 0), blocks)
        self.contrast = cv2.subtract(small, cv2.blur(small, (SURROUND, SURROUND)), dtype=cv2.CV_16S)

    def whole(self) -> Image:
        return padded(np.asarray(cv2.resize(self._image, self._size), np.uint8))

    def part(self, box: Tile) -> Image:
        left, top, width, height = (BLOCK * blocks for blocks in box)
        return shapes.resample(self._image, (0, 0), self._scale, (left, top), (width, height))


def _around(outline: np.ndarray) -> Tile:
    """On the network's own grid, where its answers are closest to those for the whole picture."""
    left, top, width, height = cv2.boundingRect(outline)
    return Tile(left - left % 2, top - top % 2, (left % 2 + width + 1) // 2 * 2, (top % 2 + height + 1) // 2 * 2)


def _shelved(boxes: Sequence[Tile], width: int) -> tuple[list[Tile], int, int]:
    """A place for each box in one picture, and that picture's width and height."""
    places, shelves, bottom = list(boxes), list[list[int]](), 0  # A shelf is its free left, top and height.
    for at, box in sorted(enumerate(boxes), key=lambda item: -item[1].height):
        shelf = next((s for s in shelves if s[0] + box.width <= width and box.height <= s[2]), None)
        if shelf is None:
            shelves.append(shelf := [0, bottom, box.height])
            bottom += box.height
        places[at] = Tile(shelf[0], shelf[1], box.width, box.height)
        if shelf[2] > box.height:  # What is left under it becomes a lower shelf.
            shelves.append([shelf[0], shelf[1] + box.height, shelf[2] - box.height])
            shelf[2] = box.height
        shelf[0] += box.width
    return places, width, -(-bottom // 4) * 4


def _packed(boxes: Sequence[Tile]) -> tuple[list[Tile], int, int]:
    """The network is several times slower on a size that it has not met, so there are few to choose from."""
    widths = [width for width in WIDTHS if width >= max(box.width for box in boxes)]
    return min((_shelved(boxes, width) for width in widths[:4]), key=lambda packing: packing[1] * packing[2])


class Windows:
    """Call it with each frame in turn. It keeps `maps` and `cells`, their likely ones, up to date."""

    def __init__(self, design: Design, network: Callable[[Image], np.ndarray]) -> None:
        self._design, self._network, self._age = design, network, 0
        self._margin = np.ones([2 * (ENCODER_MARGIN if design.encoder else MARGIN) + 1] * 2, np.uint8)
        self.maps: np.ndarray = np.empty(0)
        self.cells: np.ndarray = np.empty(0)
        self._seen: np.ndarray = np.empty(0)  # Each block's contrast when the network last saw it.

    def __call__(self, picture: Working) -> None:
        if self._age % WHOLE_EVERY == 0 or picture.contrast.shape != self._seen.shape or not self._update(picture):
            self.maps, self._seen, self._age = self._network(picture.whole()).copy(), picture.contrast, 0
            self.cells = likely(self.maps, self._design)
        self._age += 1

    def _found(self) -> np.ndarray:
        """The blocks that have a likely cell."""
        pairs = self.cells.view(np.uint16)
        return np.asarray((pairs[::2] | pairs[1::2]) > 0).view(np.uint8)

    def _update(self, picture: Working) -> bool:
        """False if it would be no quicker than the whole picture."""
        same = cv2.inRange(cv2.absdiff(picture.contrast, self._seen), (0,) * 3, (CHANGE,) * 3)
        wanted, done = (same == 0) | self._found(), np.zeros(same.shape, np.uint8)
        for _ in range(3):  # An animal may turn out to reach beyond the part of it that changed.
            wanted = np.asarray(cv2.dilate(wanted, self._margin), np.uint8)
            if not self._run(picture, wanted):
                return False
            done |= wanted
            found = self._found()
            if not cv2.countNonZero(beyond := cv2.bitwise_and(cv2.dilate(found, _TOUCHING), done ^ 1)):
                return True
            _, pieces = cv2.connectedComponents(cv2.bitwise_or(found, beyond))
            wanted = np.isin(pieces, pieces[beyond > 0]).view(np.uint8)
        return False

    def _run(self, picture: Working, wanted: np.ndarray) -> bool:
        outlines, _ = cv2.findContours(wanted, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        boxes = [_around(outline) for outline in outlines]
        if sum(box.width * box.height for box in boxes) > WHOLE_ABOVE * wanted.size:
            return False
        if not boxes:
            return True
        places, width, height = _packed(boxes)
        # To the network, the mean is the same as the edge of a picture.
        mosaic = np.full((height * BLOCK, width * BLOCK, 3), round(self._design.mean), np.uint8)
        for box, place in zip(boxes, places, strict=True):
            place.of(mosaic, BLOCK)[:] = picture.part(box)
        maps = self._network(mosaic)
        cells = likely(maps, self._design)
        for at, (box, place) in enumerate(zip(boxes, places, strict=True)):
            # A rectangle may cut through a neighbour's window, so only its own outline is kept.
            own = np.zeros((box.height, box.width), np.uint8)
            cv2.drawContours(own, outlines, at, (1,), -1, offset=(-box.left, -box.top))
            cv2.copyTo(box.of(picture.contrast), own, box.of(self._seen))
            own = own.repeat(2, axis=0).repeat(2, axis=1)
            for kept, fresh in ((self.maps, maps), (self.cells, cells)):
                cv2.copyTo(place.of(fresh, 2), own, box.of(kept, 2))
        return True
