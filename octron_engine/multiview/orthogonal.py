"""3D from a top and a front view: x and y from the top, and z from the front view's y, in the top view's pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from octron_engine.multiview import matching
from octron_engine.multiview.views import Solution, median
from storage.cameras import CameraGroup
from storage.errors import UserError

LIMIT = 0.1  # Of the tank's width. It is generous because neither view is corrected for perspective.
OUTLIER = 2  # Times the limit.
CORRELATED, SAME_SCALE = 0.8, 1.25  # The least correlation of x that gives a scale; the widest ratio of equal scales.
JUDGED_FRAMES, CANDIDATES = 300, 12


@dataclass(frozen=True)
class Line:
    """The top view's x from the front view's. The slope is negative if the cameras face opposite ways."""

    slope: float
    shift: float

    def error(self, top: np.ndarray, front: np.ndarray) -> np.ndarray:
        return np.asarray(np.abs(top[..., 0] - self.slope * front[..., 0] - self.shift))


def _fit(top: np.ndarray, front: np.ndarray, scale: float | None) -> tuple[Line, float] | None:
    """A line through pairs of x, without the worst of them, and their correlation. Both views have noise, so the slope
    is the ratio of their spreads, which least squares would underestimate."""
    seen = ~np.isnan(top + front)
    top, front, close = top[seen], front[seen], np.ones(seen.sum(), bool)
    if not seen.any():
        return None
    for _ in range(4):
        x, u = top[close], front[close]
        spreads = x.std() * u.std()
        correlation = np.mean((x - x.mean()) * (u - u.mean())) / spreads if spreads > 1e-9 else 0.0
        slope = np.copysign(scale or (x.std() / u.std() if correlation else 1.0), correlation)
        shift = np.median(x - slope * u)
        apart = np.abs(top - slope * front - shift)
        close = apart <= 3 * np.median(apart)
    return Line(float(slope), float(shift)), abs(float(correlation))


def _paired(top: np.ndarray, front: np.ndarray, line: Line, tolerance: float) -> np.ndarray:
    """The front view's points, with the animals that fit best in each frame taken as the same."""
    costs = np.stack([line.error(top, front[:, [other]]) for other in range(front.shape[1])], axis=2)
    gains = np.nan_to_num(1 / (1 + (np.fmax.reduce(costs, axis=3) / tolerance) ** 2))
    return matching.arranged(front, matching.assign({(0, 1): gains}, (0, 1))[1])


def shared_axis(top: np.ndarray, front: np.ndarray, scale: float | None, limit: float) -> tuple[Line, float, float]:
    """The line, its correlation and its median error, without knowing which animal is which.

    Pairs of tracks that move together each suggest a line, and the one that suits all the animals best is refined.
    """
    both = np.flatnonzero(~np.isnan(top[..., 0]).all(axis=(1, 2)) & ~np.isnan(front[..., 0]).all(axis=(1, 2)))
    frames = both[:: len(both) // JUDGED_FRAMES + 1]
    top, front = top[frames], front[frames]
    fits = [
        fit
        for a, b in np.ndindex(top.shape[1], front.shape[1])
        for part in (slice(None), slice(len(frames) // 3), slice(-len(frames) // 3, None))
        if (fit := _fit(top[part, a, :, 0], front[part, b, :, 0], scale))
    ]
    if not fits:
        raise UserError("The two views never show the same keypoint at the same time. Check the time offsets.")
    lines = [line for line, _ in sorted(fits, key=lambda fit: -fit[1])[:CANDIDATES]]
    line = min(lines, key=lambda line: median(line.error(top, _paired(top, front, line, limit))))
    for _ in range(2):
        paired = _paired(top, front, line, limit)
        line, correlation = _fit(top[..., 0], paired[..., 0], scale) or (line, 0.0)
    return line, correlation, median(line.error(top, paired))


def _terms(top: np.ndarray, front: np.ndarray) -> np.ndarray:
    """What the top view's x depends on, to first order, when each camera magnifies what is nearer to it."""
    x, y, z = front[..., 0], top[..., 1], front[..., 1]
    return np.stack([np.ones_like(x), x, y, z, x * y, x * z], axis=-1)


def _match(top: np.ndarray, front: np.ndarray, line: Line, usual: float, limit: float) -> dict[int, np.ndarray]:
    """Match by the line, then again allowing for perspective, which can shift x further than two animals are apart."""

    def by(error: Callable[[np.ndarray, np.ndarray], np.ndarray], usual: float) -> dict[int, np.ndarray]:
        tolerance = float(np.clip(4 * usual, limit / 10, 2 * limit))
        return matching.assign({(0, 1): matching.pair_scores(top, front, error, tolerance)}, (0, 1))

    numbers = by(line.error, usual)
    paired = matching.arranged(front, numbers[1])
    close = line.error(top, paired) <= limit
    terms, x = _terms(top[close], paired[close]), top[close][:, 0]
    if len(x) < JUDGED_FRAMES:
        return numbers
    good = np.ones(len(x), bool)
    for _ in range(3):
        weights = np.linalg.lstsq(terms[good], x[good])[0]
        apart = np.abs(terms @ weights - x)
        good = apart <= 4 * np.median(apart)
    if np.median(apart) > usual / 2:
        return numbers
    return by(lambda one, other: np.abs(_terms(one, other) @ weights - one[..., 0]), usual / 2)


def _given_scale(group: CameraGroup, mm_per_px: Sequence[float | None]) -> tuple[float | None, str]:
    """Top pixels to a front pixel, unless the shared axis is to give that; and where it came from."""
    top, front = (view.crop for view in group.views)
    if group.scale in ("auto", "setup") and mm_per_px[0] and mm_per_px[1]:
        return mm_per_px[1] / mm_per_px[0], "the videos' scales"
    if group.scale in ("auto", "crops") and top and front:
        return (top[2] - top[0]) / (front[2] - front[0]), "the crops' widths"
    if group.scale in ("setup", "crops"):
        raise UserError(f"Both views need a {'crop' if group.scale == 'crops' else 'scale'} to be matched that way.")
    return None, "the shared x axis"


def solve(
    group: CameraGroup, views: Sequence[np.ndarray], fps: float, width: float, mm_per_px: Sequence[float | None]
) -> Solution:
    """The views are top and front, each (frames, its own individuals, keypoints, 2). `width` is the top picture's."""
    (top, front), (top_crop, front_crop) = views, (view.crop for view in group.views)
    limit = group.max_error_px or LIMIT * (top_crop[2] - top_crop[0] if top_crop else width)
    scale, source = _given_scale(group, mm_per_px)
    fit = partial(shared_axis, top, front, limit=limit)
    line, correlation, error = fit(scale=None)
    # The animals must travel much further than the views disagree for their x to give a scale.
    telling = correlation >= CORRELATED and np.nanstd(top[..., 0], axis=None) > 3 * error
    if scale is None and not telling:
        raise UserError(
            "The views' x positions do not move together enough to match their scales. The first view must be the top "
            "one, with its x along the front view's. Check the time offsets, or give both views a scale or a crop."
        )
    if scale:
        if group.scale == "auto" and telling and not 1 / SAME_SCALE < abs(line.slope) / scale < SAME_SCALE:
            raise UserError(
                f"A front pixel is {scale:.3g} top pixels by {source}, but {abs(line.slope):.3g} by the animals' x. "
                "Correct them, or choose how the scales are matched."
            )
        line, _, error = fit(scale=scale)
    if error > limit:
        raise UserError(
            f"The views disagree about x by {error:.1f} px (median; the limit is {limit:.1f} px), and two views are "
            "too few to tell which is at fault. Check the time offsets, crops and scales."
        )
    step = matching.moment_frames(fps)
    matched = _match(top[::step], front[::step], line, error, limit)
    numbers = {view: np.repeat(own, step, axis=0)[: len(top)] for view, own in matched.items()}
    front = matching.arranged(front, numbers[1])
    errors, scale = line.error(top, front), abs(line.slope)
    points = np.concatenate([top, (front[..., 1:] - (front_crop[1] if front_crop else 0)) * scale], axis=-1)
    points[~(errors <= OUTLIER * limit)] = np.nan
    millimetres = mm_per_px[0] or (mm_per_px[1] / scale if mm_per_px[1] else None)
    note = f"A front pixel is {scale:.4g} top pixels, by {source}. The error is how far the views disagree about x."
    return Solution(0, points, ~np.isnan(errors), numbers, {1: errors}, millimetres, [note])
