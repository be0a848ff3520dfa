"""Outlines, circles and the transforms between pictures."""

from collections.abc import Sequence

import numpy as np

from storage.errors import UserError
from storage.setups import Circle

Outline = tuple[tuple[float, float], ...]


def rectangle(x0: float, y0: float, x1: float, y1: float) -> Outline:
    return (x0, y0), (x1, y0), (x1, y1), (x0, y1)


def circle(x: float, y: float, radius: float) -> Outline:
    turns = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    return tuple(zip((x + radius * np.cos(turns)).tolist(), (y + radius * np.sin(turns)).tolist(), strict=True))


def inside(points: np.ndarray, outline: Sequence[tuple[float, float]]) -> np.ndarray:
    """Which of (n, 2) points lie in a polygon."""
    from skimage.measure import points_in_poly

    corners = np.array(outline)
    result = ((points >= corners.min(axis=0)) & (points <= corners.max(axis=0))).all(axis=1)
    result[result] = points_in_poly(points[result], corners)
    return result


def fit_circle(points: np.ndarray) -> Circle:
    """The least-squares circle through three or more (n, 2) points."""
    from skimage.measure import CircleModel

    if _in_line(points):
        raise UserError("A circle needs three or more points that are not in a line.")
    model = CircleModel.from_estimate(points)
    return Circle(x=model.center[0], y=model.center[1], radius=model.radius)


def _in_line(points: np.ndarray) -> bool:
    return len(points) < 3 or bool(np.linalg.cond(points - points.mean(axis=0)) > 1e6)


def fit_affine(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The (2, 3) matrix that best takes each of (n, 2) source points to its target."""
    from skimage.transform import AffineTransform

    if _in_line(source) or _in_line(target):
        raise UserError("Landmarks must not all lie in a line.")
    return np.asarray(AffineTransform.from_estimate(source, target).params[:2])


def norms(vectors: np.ndarray) -> np.ndarray:
    """The length of each of (..., d) vectors."""
    return np.asarray(np.sqrt(np.einsum("...i,...i", vectors, vectors)))
