"""Measuring and tidying single masks."""

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike

from storage.masks import Mask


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
    moments = cv2.moments(as_bytes(mask), binaryImage=True)
    xx, yy, xy = moments["mu20"], moments["mu02"], moments["mu11"]
    spread = math.hypot(xx - yy, 2 * xy)
    eccentricity = math.sqrt(2 * spread / (xx + yy + spread)) if spread else 0.0
    return min(eccentricity, 1.0), round(math.degrees(math.atan2(2 * xy, xx - yy)) / 2, 4) % 180


def solidity(mask: Mask) -> float:
    """Area over the number of pixels in the convex hull, as scikit-image defines it."""
    rows = np.flatnonzero(mask.pixels.any(axis=1))
    first = mask.pixels[rows].argmax(axis=1)
    last = mask.width - 1 - mask.pixels[rows, ::-1].argmax(axis=1)
    # The hull is that of the midpoints of the pixels' edges. Doubled, their coordinates are whole numbers.
    ends = 2 * np.stack([np.concatenate([first, last]), np.concatenate([rows, rows])], axis=1)
    points = (ends[:, None] + [(1, 0), (-1, 0), (0, 1), (0, -1)]).reshape(-1, 2).astype(np.int32)
    hull = cv2.convexHull(points)[:, 0] / 2
    top = int(hull[:, 1].argmin())
    hull = np.roll(hull, -top, axis=0)
    bottom = int(hull[:, 1].argmax())
    down, up = hull[: bottom + 1], np.concatenate([hull[:1], hull[: bottom - 1 : -1]])
    y = np.arange(mask.height)
    sides = np.interp(y, down[:, 1], down[:, 0]), np.interp(y, up[:, 1], up[:, 0])
    inside = np.floor(np.maximum(*sides) + 1e-9) - np.ceil(np.minimum(*sides) - 1e-9) + 1
    return mask.area / float(inside.sum())


def opened(mask: Mask, radius: int) -> Mask | None:
    pixels = cv2.morphologyEx(as_bytes(mask, radius), cv2.MORPH_OPEN, disk(radius))
    return Mask.trimmed(pixels, mask.x0 - radius, mask.y0 - radius)


def grown(mask: Mask, radius: int) -> Mask:
    return Mask(mask.x0 - radius, mask.y0 - radius, cv2.dilate(as_bytes(mask, radius), disk(radius)) > 0)


def tidied(mask: Mask, speck: float = 0.05, pinhole: float = 0.01) -> Mask:
    """Without pieces under `speck` of the largest piece, or holes under `pinhole` of the area."""
    pixels = as_bytes(mask, 1)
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


def resample(crop: np.ndarray, origin: ArrayLike, scale: ArrayLike, corner: ArrayLike, size: ArrayLike) -> np.ndarray:
    """What a crop at `origin` looks like, once its picture is resized, in a rectangle at `corner`. All are (x, y)."""
    factors = np.broadcast_to(scale, 2)
    matrix = np.column_stack([np.diag(factors), (np.asarray(origin) + 0.5) * factors - 0.5 - np.asarray(corner)])
    return cv2.warpAffine(
        crop, matrix, np.asarray(size).tolist(), flags=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
