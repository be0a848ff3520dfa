"""YOLO's segmentation labels: a class and one polygon a line."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from octron_engine import shapes
from storage.masks import Mask


def outline(mask: Mask) -> np.ndarray:
    """One (n, 2) polygon for the whole mask. Holes and separate pieces hang on bridges of no width."""
    contours, _ = cv2.findContours(
        shapes.as_bytes(mask), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE, offset=(mask.x0, mask.y0)
    )
    path, *others = sorted((contour[:, 0] for contour in contours), key=len, reverse=True)
    while others:  # Nearest first, which keeps the bridges short.
        tree = KDTree(path)
        reaches = [tree.query(ring) for ring in others]
        nearest = min(range(len(others)), key=lambda number: reaches[number][0].min())
        start = int(reaches[nearest][0].argmin())
        at, ring = reaches[nearest][1][start], np.roll(others.pop(nearest), -start, axis=0)
        path = np.concatenate([path[: at + 1], ring, ring[:1], path[at:]])
    return path if len(path) >= 3 else np.repeat(path, 3, axis=0)


def label_line(number: int, mask: Mask, width: int, height: int) -> str:
    points = (outline(mask) + 0.5) / (width, height)
    return " ".join([str(number), *(f"{value:.6f}" for value in points.ravel())])
