"""Rotated crops of a picture. Places, scales and sizes are (x, y), and angles are radians from +x towards +y."""

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike


def crop_matrix(centre: ArrayLike, angle: float, scale: ArrayLike, size: ArrayLike) -> np.ndarray:
    """The (2, 3) matrix from a crop's pixels to the picture's.

    The crop has `centre` in its middle and its x axis along `angle`, and each of its pixels is `scale` pixels of the
    picture. `scale` and `size` are each one number for both axes, or two.
    """
    linear = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) * scale
    return np.column_stack([linear, centre - linear @ (np.broadcast_to(size, 2) - 1) / 2])


def warp(picture: np.ndarray, matrix: np.ndarray, size: ArrayLike, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
    """What a `crop_matrix` sees of a picture, sampled once for each pixel of the crop."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, matrix, np.broadcast_to(size, 2).tolist(), flags=flags, borderMode=border)


def rotated_crop(
    picture: np.ndarray, centre: ArrayLike, angle: float, scale: ArrayLike, size: ArrayLike, border: int = 0
) -> np.ndarray:
    """The crop that `crop_matrix` describes. One that shrinks the picture is sampled finely and averaged."""
    finer = max(1, round(float(np.max(scale))))
    fine = np.broadcast_to(size, 2) * finer
    crop = warp(picture, crop_matrix(centre, angle, np.divide(scale, finer), fine), fine, border)
    return cv2.resize(crop, (fine // finer).tolist(), interpolation=cv2.INTER_AREA) if finer > 1 else crop
