"""Measuring and tidying single masks."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from storage.masks import Mask

_EDGES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)], np.int32)


def as_bytes(mask: Mask, margin: int = 0) -> np.ndarray:
    """The crop as OpenCV wants it, with an empty border."""
    return cv2.copyMakeBorder(mask.pixels.view(np.uint8), margin, margin, margin, margin, cv2.BORDER_CONSTANT)


def disk(radius: int) -> np.ndarray:
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return (x * x + y * y <= radius * radius).astype(np.uint8)


def extent(mask: Mask) -> float:
    """The diameter of the smallest circle around the mask: a body length, however the body is turned."""
    contours, _ = cv2.findContours(as_bytes(mask), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return 2 * cv2.minEnclosingCircle(np.concatenate(contours))[1] + 1


def thickness(mask: Mask) -> float:
    """The diameter of the largest circle inside the mask."""
    return 2 * float(cv2.distanceTransform(as_bytes(mask, 1), cv2.DIST_L2, 5).max()) - 1


def axis(mask: Mask) -> tuple[float, float]:
    """Eccentricity, and the long axis in degrees from +x towards +y (0 to 180), of the mask's ellipse."""
    moments = cv2.moments(mask.pixels.view(np.uint8))
    xx, yy, xy = moments["mu20"], moments["mu02"], moments["mu11"]
    spread = math.hypot(xx - yy, 2 * xy)
    eccentricity = math.sqrt(2 * spread / (xx + yy + spread)) if spread else 0.0
    return min(eccentricity, 1.0), round(math.degrees(math.atan2(2 * xy, xx - yy)) / 2, 4) % 180


def solidity(mask: Mask) -> float:
    """Area over the number of pixels in the convex hull, as scikit-image defines it."""
    outlines, _ = cv2.findContours(mask.pixels.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    # The hull is that of the midpoints of the pixels' edges. Doubled, their coordinates are whole numbers.
    hull = cv2.convexHull((2 * np.concatenate(outlines) + _EDGES).reshape(-1, 2))[:, 0] / 2
    top, bottom, y = int(hull[:, 1].argmin()), int(hull[:, 1].argmax()), np.arange(mask.height)
    ring, bottom = np.concatenate([hull[top:], hull[: top + 1]]).T, (bottom - top) % len(hull)
    sides = np.interp(y, *ring[::-1, : bottom + 1]), np.interp(y, *ring[::-1, : bottom - 1 : -1])
    inside = np.floor(np.maximum(*sides) + 1e-9) - np.ceil(np.minimum(*sides) - 1e-9)
    return mask.area / (float(inside.sum()) + mask.height)


def opened(mask: Mask, radius: int) -> Mask | None:
    pixels = cv2.morphologyEx(as_bytes(mask, radius), cv2.MORPH_OPEN, disk(radius))
    return Mask.trimmed(pixels, mask.x0 - radius, mask.y0 - radius)


def grown(mask: Mask, radius: int) -> Mask:
    return Mask(mask.x0 - radius, mask.y0 - radius, cv2.dilate(as_bytes(mask, radius), disk(radius)) > 0)


def tidied(mask: Mask, speck: float = 0.05, pinhole: float = 0.01) -> Mask:
    """Without pieces under `speck` of the largest piece, or holes under `pinhole` of the area."""
    pixels = as_bytes(mask, 1)
    if len(cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]) == 1:
        return mask
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(pixels)
    areas = stats[:, cv2.CC_STAT_AREA]
    keep = areas >= speck * areas[1:].max()
    keep[0] = False
    kept = keep[pieces]
    _, holes, stats, _ = cv2.connectedComponentsWithStats((~kept).view(np.uint8), connectivity=4)
    fill = stats[:, cv2.CC_STAT_AREA] < pinhole * mask.area
    fill[holes[0, 0]] = False
    return Mask.trimmed(kept | fill[holes], mask.x0 - 1, mask.y0 - 1) or mask


def polygon(points: np.ndarray, width: int, height: int) -> Mask | None:
    """The pixels of a picture that lie inside an (n, 2) outline."""
    x0, y0 = np.clip(np.floor(points.min(axis=0)), 0, (width - 1, height - 1)).astype(int).tolist()
    x1, y1 = np.clip(np.ceil(points.max(axis=0)), 0, (width - 1, height - 1)).astype(int).tolist()
    canvas = np.zeros((y1 - y0 + 1, x1 - x0 + 1), np.uint8)
    cv2.fillPoly(canvas, [np.round((points - (x0, y0)) * 16).astype(np.int32)], 1, shift=4)
    return Mask.trimmed(canvas, x0, y0)


def paint(canvas: np.ndarray, mask: Mask, value: object) -> None:
    """Set the mask's pixels of a picture. The mask may reach outside it."""
    x0, y0 = max(mask.x0, 0), max(mask.y0, 0)
    region = canvas[y0 : max(mask.y0 + mask.height, 0), x0 : max(mask.x0 + mask.width, 0)]
    region[mask.window(x0, y0, region.shape[1], region.shape[0])] = value


def resample(crop: np.ndarray, origin: Any, scale: Any, corner: Any, size: ArrayLike) -> np.ndarray:
    """What a crop at `origin` looks like, once its picture is resized, in a rectangle at `corner`. All are (x, y)."""
    (across, down), (x, y), (left, top) = (scale, scale) if np.ndim(scale) == 0 else scale, origin, corner
    matrix = np.array([[across, 0, (x + 0.5) * across - 0.5 - left], [0, down, (y + 0.5) * down - 0.5 - top]], float)
    return cv2.warpAffine(
        crop, matrix, np.asarray(size).tolist(), flags=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )


def agreement(one: Mask | None, other: Mask | None) -> float:
    """IoU, but for differences within a pixel of the outline, which make up much of a small animal."""
    if one is None or other is None:
        return 0
    beyond = one.area - one.overlap(grown(other, 1)) + other.area - other.overlap(grown(one, 1))
    return 1 - beyond / (one.area + other.area - one.overlap(other))
