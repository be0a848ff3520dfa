"""Filling in keypoints that were not seen. Filled points are kept apart from seen ones, and flagged."""

import numpy as np

from storage.keypoints import Pose
from storage.setups import Gaps

KNN_BLOCK = 2000  # Frames among which neighbours are sought, so that the work grows in step with the video.


def by_time(points: np.ndarray, times: np.ndarray, longest_s: float) -> np.ndarray:
    """Straight lines across gaps, in (frames, keypoints, axes), whose missing frames last no more than `longest_s`."""
    filled = points.copy()
    for keypoint in range(points.shape[1]):
        absent = np.isnan(points[:, keypoint, 0])
        seen, gaps = np.flatnonzero(~absent), np.flatnonzero(absent)
        gaps = gaps[(gaps > seen[0]) & (gaps < seen[-1])] if len(seen) else gaps[:0]
        after = np.searchsorted(seen, gaps)
        gaps = gaps[times[seen[after]] - times[seen[after - 1] + 1] <= longest_s + 1e-9]
        for axis in range(points.shape[2] if len(gaps) else 0):
            filled[gaps, keypoint, axis] = np.interp(times[gaps], times[seen], points[seen, keypoint, axis])
    return filled


def by_neighbours(points: np.ndarray, neighbours: int) -> np.ndarray:
    """From the frames whose other keypoints lie closest. A frame with no keypoint at all has no such frames."""
    from sklearn.impute import KNNImputer

    rows = points.reshape(len(points), -1).copy()
    present = np.flatnonzero(~np.isnan(rows).all(axis=1))
    for block in np.array_split(present, max(1, round(len(present) / KNN_BLOCK))):
        known = np.ix_(block, np.flatnonzero(~np.isnan(rows[block]).all(axis=0)))
        if np.isnan(rows[known]).any():
            rows[known] = KNNImputer(n_neighbors=neighbours).fit_transform(rows[known])
    return rows.reshape(points.shape)


def filled_points(pose: Pose, gaps: Gaps, times: np.ndarray, stride: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The frame (n,), the keypoint's number (n,) and x, y, z (n, 3) of each new point."""
    points = pose.points[::stride]
    if gaps.method == "time":
        whole = by_time(points, times[::stride], gaps.longest_s)
    else:
        whole = by_neighbours(points, gaps.neighbours)
    step, keypoint = np.nonzero(np.isnan(points[..., 0]) & ~np.isnan(whole[..., 0]))
    return step * stride, keypoint, whole[step, keypoint]
