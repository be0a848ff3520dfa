"""Two sets of masks of one frame beside each other, such as its annotation and a model's prediction."""

from collections.abc import Sequence

import cv2
import numpy as np

from octron_engine.core import shapes
from octron_engine.core.palette import colour
from octron_engine.video.container import Image
from storage.masks import Mask, union

SIDE = 420  # Of each half, in pixels.


def side_by_side(image: Image, left: Sequence[Mask], right: Sequence[Mask]) -> bytes:
    """A JPEG of an RGB frame twice, with each set of outlines, enlarged around the mask on which they agree least."""
    agreements = [(max(map(mask.iou, b), default=0), mask) for a, b in ((left, right), (right, left)) for mask in a]
    worst = min(agreements, key=lambda pair: pair[0])[1] if agreements else Mask(0, 0, np.ones(image.shape[:2], bool))
    focus = union([worst, *(mask for mask in (*left, *right) if mask.overlap(worst))]) or worst
    side = max(48, round(1.6 * max(focus.width, focus.height)))
    x0, y0 = (
        max(0, min(round(c - side / 2), limit - side))
        for c, limit in zip(focus.centroid, image.shape[1::-1], strict=True)
    )

    def panel(masks: Sequence[Mask]) -> np.ndarray:
        crop = image[y0 : y0 + side, x0 : x0 + side, ::-1]
        canvas = cv2.resize(crop, None, fx=SIDE / side, fy=SIDE / side)
        for number, mask in enumerate(sorted(masks, key=lambda mask: mask.centroid)):
            pixels, origin = shapes.as_bytes(mask, 1) * np.uint8(255), (mask.x0 - 1 - x0, mask.y0 - 1 - y0)
            soft = shapes.resample(pixels, origin, SIDE / side, (0, 0), canvas.shape[1::-1])
            contours, _ = cv2.findContours((soft > 127).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
            cv2.drawContours(canvas, contours, -1, tuple(bytes.fromhex(colour(number)[1:]))[::-1], 2, cv2.LINE_AA)
        return cv2.copyMakeBorder(canvas, 0, 0, 2, 2, cv2.BORDER_CONSTANT, value=(255, 255, 255))

    return cv2.imencode(".jpg", np.hstack([panel(left), panel(right)]))[1].tobytes()
