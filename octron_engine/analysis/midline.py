"""The midline of one mask: the longest path through its skeleton, smoothed and carried on to the body's ends."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from skimage.morphology import skeletonize

from octron_engine.core import shapes
from storage.analysis_schemas import MIDLINE_POINTS
from storage.masks import Mask

LARGEST = 110  # Larger masks are reduced to this many pixels across first.
STOUT = 3  # A body whose skeleton is shorter than this many times its thickness.
_NEIGHBOURS = ((0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1))
END_RADIUS = 0.1  # Of the body's length: how much of each end the paper's thickness is measured over.


@dataclass(frozen=True)
class Midline:
    """`points` is (33, 2), evenly spaced, either way round. `widths` is the body's half-width at each."""

    points: np.ndarray
    widths: np.ndarray
    end_thickness: tuple[float, float]
    looped: bool


def _longest_path(skeleton: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """(n, 2) x, y. Length is weighted by thickness, so that the path keeps to the trunk rather than a leg."""
    width, flat = skeleton.shape[1], np.flatnonzero(skeleton)
    weight = dict(zip(flat.tolist(), depth.ravel()[flat].tolist(), strict=True))
    moves = [(dy * width + dx, math.hypot(dx, dy)) for dy, dx in _NEIGHBOURS]

    def best_from(start: int, straight: bool = False) -> tuple[float, list[int]]:
        # For each pixel reached: weighted distance, plain distance, and the pixel before.
        reached, queue = {start: (0.0, 1e-9, start)}, [start]
        for here in queue:
            for move, size in moves:
                if (there := here + move) in weight and there not in reached:
                    reached[there] = reached[here][0] + size * weight[there], reached[here][1] + size, here
                    queue.append(there)

        def worth(end: int) -> float:
            chord = math.dist(divmod(start, width), divmod(end, width))
            return reached[end][0] * ((chord / reached[end][1]) ** 4 if straight else 1)

        path = [max(reached, key=worth)]
        while path[-1] != start:
            path.append(reached[path[-1]][2])
        return worth(path[0]), path

    path = best_from(best_from(max(weight, key=weight.__getitem__))[1][0])[1]
    # A stout body cannot bend sharply: where its skeleton forks, as at a raised wing, the straight way is the trunk.
    if len(path) < STOUT * 2 * depth.max():
        ends = [pixel for pixel in weight if sum(pixel + move in weight for move, _ in moves) == 1]
        if len(ends) > 2:
            path = max(best_from(end, straight=True) for end in ends[:12])[1]
    rows, columns = np.divmod(path, width)
    return np.stack([columns, rows], axis=1).astype(float)


def _sample(picture: np.ndarray, points: np.ndarray) -> np.ndarray:
    return cv2.remap(picture, points[None].astype(np.float32), None, cv2.INTER_LINEAR)[0]  # type: ignore[call-overload]


def resampled(points: np.ndarray, count: int) -> np.ndarray:
    along = np.concatenate([[0], np.cumsum(np.hypot(*np.diff(points, axis=0).T))])
    even = np.arange(count) * (along[-1] / (count - 1))
    return np.stack([np.interp(even, along, side) for side in points.T], axis=1)


def _tip(path: np.ndarray, body: np.ndarray, span: int) -> np.ndarray:
    """Where the path leaves the body if it carries straight on from its first point."""
    direction = path[0] - path[min(span, len(path) - 1)]
    ray = path[0] + np.arange(0, max(body.shape), 0.5)[:, None] * direction / max(math.hypot(*direction), 1e-9)
    return np.asarray(ray[int((_sample(body, ray) < 0.5).argmax())])


def midline(mask: Mask) -> Midline:
    pixels, scale = shapes.as_bytes(mask), np.ones(2)
    if (reduction := max(pixels.shape) / LARGEST) > 1:
        size = np.maximum(np.round(np.array(pixels.shape[::-1]) / reduction), 1)
        small = cv2.resize(pixels * np.uint8(255), size.astype(int).tolist(), interpolation=cv2.INTER_AREA)
        pixels, scale = (2 * small.astype(int) > small.max()).view(np.uint8), pixels.shape[::-1] / size
    pixels = cv2.copyMakeBorder(pixels, 2, 2, 2, 2, cv2.BORDER_CONSTANT)
    contours, hierarchy = cv2.findContours(pixels, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    holes = [contour for contour, links in zip(contours, hierarchy[0], strict=True) if links[3] >= 0]
    looped = any(cv2.contourArea(hole) > 0.012 * np.count_nonzero(pixels) for hole in holes)
    if holes and not looped:
        cv2.fillPoly(pixels, holes, 1)
    depth = cv2.distanceTransform(pixels, cv2.DIST_L2, 5)
    thickest = float(depth.max())
    path = _longest_path(skeletonize(pixels.view(bool)), depth)
    # A skeleton's last pixels wander into the corners of a blunt end, so leave off as much as the end is thick.
    room = (len(path) - 1) // 4
    cuts = [
        min(int((np.arange(len(path)) >= 0.6 * side).argmax()), room)
        for side in (_sample(depth, path), _sample(depth, path[::-1]))
    ]
    path = path[cuts[0] : len(path) - cuts[1]]
    if len(path) < max(3, thickest / 2):  # Too round for a skeleton: use the long axis.
        angle = math.radians(shapes.axis(mask)[1])
        path = path.mean(axis=0) + np.outer((-1, 0, 1), (math.cos(angle), math.sin(angle)))
    # Mirroring the path through its ends keeps them in place while it is smoothed.
    sigma, reach = max(1.5, thickest / 2), len(path) - 1
    path = gaussian_filter1d(
        np.concatenate([2 * path[0] - path[:0:-1], path, 2 * path[-1] - path[-2::-1]]), sigma, axis=0
    )[reach:-reach]
    body, span = pixels.astype(np.float32), max(3, round(1.5 * thickest))
    points = resampled(np.vstack([_tip(path, body, span), path, _tip(path[::-1], body, span)]), MIDLINE_POINTS)
    radius = END_RADIUS * (MIDLINE_POINTS - 1) * math.dist(points[0], points[1])
    rows, columns = np.nonzero(pixels)
    ends = [
        np.sort(depth[rows, columns][(columns - x) ** 2 + (rows - y) ** 2 <= max(radius, 1.5) ** 2])
        for x, y in path[[0, -1]]
    ]
    first, last = (float(end[len(end) // 2]) if len(end) else 1.0 for end in ends)
    return Midline(
        (points - 1.5) * scale - 0.5 + (mask.x0, mask.y0), _sample(depth, points) * scale.mean(), (first, last), looped
    )
