"""A calibrated camera: from points in space to pixels, and from pixels to rays."""

from functools import cached_property

import cv2
import numpy as np

from storage.cameras import Camera

_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 60, 1e-6)  # OpenCV's five rounds fall short on wide lenses.


class Lens:
    """Arrays may have any leading shape, and NaN stays NaN."""

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self.matrix, self.distortions = np.array(camera.matrix), np.array(camera.distortions)
        self.focal = float(self.matrix[0, 0] + self.matrix[1, 1]) / 2

    @cached_property
    def pose(self) -> np.ndarray:
        """(3, 4), from the world to the camera."""
        return np.column_stack([cv2.Rodrigues(np.array(self.camera.rotation))[0], self.camera.translation])

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Where pixels lie on the plane one unit in front of the camera, without the distortion."""
        seen, rays = ~np.isnan(pixels[..., 0]), np.full(pixels.shape, np.nan)
        if seen.any():
            undistort = cv2.fisheye.undistortPoints if self.camera.fisheye else _undistort
            rays[seen] = undistort(pixels[seen][:, None], self.matrix, self.distortions, criteria=_UNTIL)[:, 0]
        return rays

    def project(self, points: np.ndarray) -> np.ndarray:
        """Pixels; NaN for a point behind the camera."""
        own = points @ self.pose[:, :3].T + self.pose[:, 3]
        ahead, pixels = own[..., 2] > 0, np.full((*points.shape[:-1], 2), np.nan)
        if ahead.any():
            project = cv2.fisheye.projectPoints if self.camera.fisheye else cv2.projectPoints
            still = np.zeros(3)
            pixels[ahead] = project(own[ahead][:, None], still, still, self.matrix, self.distortions)[0][:, 0]
        return pixels


def _undistort(
    pixels: np.ndarray, matrix: np.ndarray, distortions: np.ndarray, criteria: tuple[int, int, float]
) -> np.ndarray:
    return np.asarray(cv2.undistortPointsIter(pixels, matrix, distortions, np.eye(3), np.eye(3), criteria))
