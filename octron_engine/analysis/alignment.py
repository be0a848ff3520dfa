"""Arenas: found from a segmented ground label, and aligned across videos."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from octron_engine.core import geometry, shapes
from octron_engine.trajectories.camera import camera_of
from octron_engine.trajectories.loader import Trajectories
from storage.errors import UserError
from storage.project import Project
from storage.setups import Circle, read_setup
from storage.videos import Video

SAMPLED = 15  # Frames that vote, so that an animal lying on the rim leaves no dent.


def boundary_from_label(project: Project, video: Video, label: str) -> Circle:
    """The circle around where a label, such as the ground, is seen in most frames."""
    seen = Trajectories(project, video, whole=True, filled=False)
    if (rows := seen.tracks[seen.tracks.label == label]).empty:
        raise UserError(f"The tracks of {video.name} have no label called {label}.")
    frames = rows.frame.unique()
    if (camera := camera_of(project, video)).moves:  # The arena is where the background's own frame shows it.
        frames = frames[[np.abs(frames - camera.reference).argmin()]]
    frames = frames[:: len(frames) // SAMPLED + 1]
    votes = np.zeros((video.height, video.width), np.uint8)
    for mask in seen.segmentation.masks(rows.detection[rows.frame.isin(frames)].to_numpy(np.int64)):
        votes[mask.y0 :, mask.x0 :][: mask.height, : mask.width] += shapes.as_bytes(mask)
    hull = np.zeros_like(votes)
    if (corners := cv2.findNonZero((2 * votes >= len(frames)).view(np.uint8))) is not None:
        cv2.fillConvexPoly(hull, cv2.convexHull(corners), 1)
    edge = np.argwhere(hull > cv2.erode(hull, shapes.disk(1)))[:, ::-1]  # Not where the picture's border cuts it off.
    circle = geometry.fit_circle(edge.astype(float))
    return circle.model_copy(update={"radius": circle.radius + 0.5})


@dataclass(frozen=True)
class Alignment:
    """Each video's (2, 3) transform into the first one's picture, and their mean arena there."""

    transforms: list[np.ndarray]
    boundary: Circle | None


def align(project: Project, videos: Sequence[Video]) -> Alignment:
    """By landmarks if every video has them; otherwise by the arena's centre and radius, which cannot turn it."""
    setups = [read_setup(project, video) for video in videos]
    if len(videos) == 1:
        return Alignment([np.eye(2, 3)], setups[0].boundary)
    if any(setup.landmarks for setup in setups):
        for video, setup in zip(videos, setups, strict=True):
            if len(setup.landmarks) != max(3, len(setups[0].landmarks)):
                raise UserError(
                    f"{video.name} has {len(setup.landmarks)} landmarks. Pooled videos need the same three or more."
                )
        points = [np.array(setup.landmarks) for setup in setups]
        transforms = [geometry.fit_affine(own, points[0]) for own in points]
        circles = [setup.boundary or geometry.fit_circle(own) for setup, own in zip(setups, points, strict=True)]
    else:
        circles = [setup.boundary for setup in setups if setup.boundary]
        if len(circles) < len(videos):
            lacking = next(video for video, setup in zip(videos, setups, strict=True) if not setup.boundary)
            raise UserError(f"{lacking.name} has no arena, so it cannot be pooled with others. Draw one under Set-up.")
        crosses = [np.array([(1, 0), (0, 1), (-1, 0)]) * circle.radius + (circle.x, circle.y) for circle in circles]
        transforms = [geometry.fit_affine(cross, crosses[0]) for cross in crosses]
    moved = [
        (*matrix @ (circle.x, circle.y, 1), circle.radius * np.sqrt(abs(np.linalg.det(matrix[:, :2]))))
        for matrix, circle in zip(transforms, circles, strict=True)
    ]
    x, y, radius = np.mean(moved, axis=0)
    return Alignment(transforms, Circle(x=x, y=y, radius=radius))
