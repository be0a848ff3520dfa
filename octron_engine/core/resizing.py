"""Coordinates of one picture in the pixels of a resized one."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from storage.keypoints import Pose
from storage.masks import Mask


@dataclass(frozen=True)
class Resizing:
    """From a picture of one (width, height) to another. The pictures' outer edges coincide."""

    source: tuple[int, int]
    target: tuple[int, int]

    def __bool__(self) -> bool:
        return self.source != self.target

    @property
    def back(self) -> "Resizing":
        return Resizing(self.target, self.source)

    @property
    def factors(self) -> np.ndarray:
        return np.asarray(np.divide(self.target, self.source))

    def points(self, values: ArrayLike) -> np.ndarray:
        """The last axis starts with x and y, which count from the centre of the first pixel."""
        moved = np.array(values, float)
        moved[..., :2] = moved[..., :2] * self.factors + (self.factors - 1) / 2
        return moved

    def pose(self, pose: Pose) -> Pose:
        """Points in 3D are in no picture, and stay."""
        return replace(pose, points=self.points(pose.points)) if self and not pose.is_3d else pose

    def _boxes(self, first: ArrayLike, last: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The first and last column and row whose centres lie in each box; at least one of each."""
        start, end = (np.ceil(edge * self.factors - 0.5) for edge in (np.asarray(first), np.add(last, 1)))
        return start, np.maximum(end - 1, start)

    def mask(self, mask: Mask) -> Mask:
        """Each pixel takes the value at its centre. A mask that falls between the centres keeps its box."""
        if not self:
            return mask
        first, last = (corner.astype(int) for corner in self._boxes(mask.box[:2], mask.box[2:]))
        columns, rows = (
            (((np.arange(start, stop + 1) + 0.5) / factor).astype(int) - origin).clip(0, size - 1)
            for start, stop, factor, origin, size in zip(
                first, last, self.factors, mask.box[:2], (mask.width, mask.height), strict=True
            )
        )
        pixels, (x0, y0) = mask.pixels[np.ix_(rows, columns)], first.tolist()
        return Mask.trimmed(pixels, x0, y0) or Mask(x0, y0, np.ones_like(pixels))

    def measures(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Rows that have a detection's position, box, area and ellipse."""
        if not self:
            return rows

        def values(*names: str) -> np.ndarray:
            return rows[list(names)].to_numpy(float, na_value=np.nan)

        (x, y), (wide, tall) = self.points(values("x", "y")).T, self.factors
        (x0, y0), (x1, y1) = (corners.T for corners in self._boxes(values("x0", "y0"), values("x1", "y1")))
        area, eccentricity, degrees = values("area", "eccentricity", "orientation_deg").T
        # The ellipse's second moments, with 1 along its long axis.
        cos, sin, short = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), 1 - eccentricity**2
        xx, yy = (cos**2 + short * sin**2) * wide**2, (sin**2 + short * cos**2) * tall**2
        xy = (1 - short) * cos * sin * wide * tall
        spread = np.hypot(xx - yy, 2 * xy)
        return rows.assign(
            **{"x": x, "y": y, "x0": x0, "y0": y0, "x1": x1, "y1": y1, "area": np.round(area * wide * tall)},
            eccentricity=np.sqrt(2 * spread / (xx + yy + spread)).clip(0, 1),
            orientation_deg=np.degrees(np.arctan2(2 * xy, xx - yy) / 2) % 180,
        )
