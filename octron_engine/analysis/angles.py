"""Columns that hold directions. Their values go round, so that the mean of 350° and 10° is 0° and not 180°."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

CANCELLED = 1e-6  # Unit vectors whose mean is shorter than this, which is rounding, point nowhere.


@dataclass(frozen=True)
class Dial:
    """Degrees from `lowest` up to, but not including, `lowest + period`."""

    lowest: float = 0
    period: float = 360

    def wrapped(self, degrees: np.ndarray) -> np.ndarray:
        # Rounded first, or a hair below the lowest value would come out as the highest.
        return np.asarray(np.round(degrees - self.lowest, 5) % self.period + self.lowest)

    def direction(self, east: pd.Series, north: pd.Series) -> pd.Series:
        """The angle of a mean of cosines and sines, of angles that were scaled so that the period is a whole turn."""
        x, y = (own.to_numpy(float, na_value=np.nan) for own in (east, north))
        degrees = self.wrapped(np.arctan2(y, x) * self.period / (2 * np.pi))
        return pd.Series(np.where(np.hypot(x, y) > CANCELLED, degrees, np.nan), east.index)


DIALS = {
    "heading_deg": Dial(),
    "course_deg": Dial(),
    "head_angle_deg": Dial(lowest=-180),
    "orientation_deg": Dial(period=180),
}


def means(column: str, values: pd.Series, by: pd.Series) -> pd.Series:
    """The mean of each group of values of a column, as directions if that is what the column holds."""
    if (dial := DIALS.get(column)) is None:
        return values.groupby(by).mean()
    turns = values.astype(float) * 2 * np.pi / dial.period
    return dial.direction(np.cos(turns).groupby(by).mean(), np.sin(turns).groupby(by).mean())
