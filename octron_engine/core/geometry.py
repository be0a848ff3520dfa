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
    """The least-squares circle through three or more points."""
    middle = points.mean(axis=0) if len(points) else 0
    design = np.column_stack([2 * (points - middle), np.ones(len(points))])
    if len(points) < 3 or np.linalg.cond(design) > 1e6:
        raise UserError("A circle needs three or more points that are not in a line.")
    x, y, offset = np.linalg.lstsq(design, ((points - middle) ** 2).sum(axis=1))[0]
    centre = np.array([x, y]) + middle
    return Circle(x=centre[0], y=centre[1], radius=np.sqrt(offset + x * x + y * y))


def fit_affine(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The (2, 3) matrix that best takes each source point to its target."""
    design = np.column_stack([source, np.ones(len(source))])
    if np.linalg.cond(design - [*source.mean(axis=0), 0]) > 1e6:
        raise UserError("Landmarks must not all lie in a line.")
    return np.linalg.lstsq(design, target)[0].T
