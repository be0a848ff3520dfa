"""Points in space from their pixels in calibrated cameras: arrays in, arrays out."""

from collections.abc import Sequence
from functools import cached_property, partial

import cv2
import numpy as np

from storage.cameras import Camera

_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 60, 1e-6)  # OpenCV's five rounds fall short on wide lenses.


class Lens:
    """A calibrated camera, from points to pixels and from pixels to rays. Any leading shape will do; NaN stays NaN."""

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
            plain = partial(cv2.undistortPointsIter, R=np.eye(3), P=np.eye(3))
            undistort = cv2.fisheye.undistortPoints if self.camera.fisheye else plain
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


def triangulate(lenses: Sequence[Lens], pixels: np.ndarray) -> np.ndarray:
    """(n, 3) from (cameras, n, 2); NaN where fewer than two cameras see a point, or their rays are parallel."""
    poses = np.stack([lens.pose for lens in lenses])
    rays = np.stack([lens.rays(own) for lens, own in zip(lenses, pixels, strict=True)])
    seen = ~np.isnan(rays[..., 0])
    rows = np.nan_to_num(rays)[..., None] * poses[:, None, 2:] - poses[:, None, :2]
    focal, weight = np.array([[lens.focal] for lens in lenses]), seen * 1.0
    for _ in range(2):  # The second round weighs each camera by its pixels to a unit of length at the point.
        design = (rows * weight[..., None, None]).transpose(1, 0, 2, 3).reshape(pixels.shape[1], 2 * len(lenses), 4)
        normal = design[..., :3].transpose(0, 2, 1) @ design
        size = np.trace(normal[..., :3], axis1=1, axis2=2)
        solved = (seen.sum(axis=0) > 1) & (np.linalg.det(normal[..., :3]) > 1e-12 * size**3)
        points = np.full((len(normal), 3), np.nan)
        points[solved] = np.linalg.solve(normal[solved, :, :3], -normal[solved, :, 3:])[..., 0]
        depth = np.abs(poses[:, 2, :3] @ points.T + poses[:, 2, 3:])
        weight = np.nan_to_num(seen * focal / np.maximum(depth, 1e-12))
    return points


def errors(lenses: Sequence[Lens], pixels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Reprojection error, (cameras, n). NaN without a pixel or a point; infinite for a point behind the camera."""
    found = np.linalg.norm(np.stack([lens.project(points) for lens in lenses]) - pixels, axis=-1)
    return np.where(np.isnan(found) & ~np.isnan(pixels[..., 0] + points[:, 0]), np.inf, found)


def agreed(lenses: Sequence[Lens], pixels: np.ndarray, limit: float) -> np.ndarray:
    """Points that reproject within `limit`, without one camera's sighting if need be; NaN for the rest."""

    def attempt(own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = triangulate(lenses, own)
        return points, np.nan_to_num(np.fmax.reduce(errors(lenses, own, points)), nan=np.inf, posinf=np.inf)

    points, worst = attempt(pixels)
    again = np.flatnonzero((worst > limit) & ((~np.isnan(pixels[..., 0])).sum(axis=0) > 2))
    for camera in range(len(lenses) if len(again) else 0):
        fewer = pixels[:, again]
        fewer[camera] = np.nan
        others, error = attempt(fewer)
        better = error < worst[again]
        points[again[better]], worst[again[better]] = others[better], error[better]
    return np.where(worst[:, None] <= limit, points, np.nan)


def epipolar_error(one: Lens, other: Lens, rays: np.ndarray, other_rays: np.ndarray) -> np.ndarray:
    """About how many pixels two sightings must move to be of one point (the Sampson distance). Shapes broadcast."""
    turn = other.pose[:, :3] @ one.pose[:, :3].T
    essential = np.cross(other.pose[:, 3] - turn @ one.pose[:, 3], turn.T).T
    line = rays @ essential[:, :2].T + essential[:, 2]
    back = other_rays @ essential[:2, :2] + essential[2, :2]
    slope = (line[..., :2] ** 2).sum(axis=-1) / other.focal**2 + (back**2).sum(axis=-1) / one.focal**2
    apart = np.abs((line[..., :2] * other_rays).sum(axis=-1) + line[..., 2])
    return np.asarray(apart / np.sqrt(np.where(slope > 0, slope, np.nan)))
