"""A backdrop for a camera that moves: its pictures, laid on the background."""

import cv2
import numpy as np

from octron_engine.core.geometry import norms
from octron_engine.trajectories.background import corners, mapped
from octron_engine.video.backdrops import SIDE, Background, backdrop
from storage.bounds import Extent
from storage.project import Project
from storage.videos import Video

PICTURES = 10


def _onto(box: Extent, width: int, height: int) -> np.ndarray:
    """From the pixels of a picture of this size to the box that it covers."""
    across, down = box.width / width, box.height / height
    return np.array([[across, 0, box.x0 + across / 2], [0, down, box.y0 + down / 2], [0, 0, 1]])


def panorama(
    project: Project, video: Video, matrices: np.ndarray, box: Extent, kind: Background, frame: int
) -> bytes | None:
    """A JPEG that covers `box`, with this frame on top or as the mean of all; None if there are no pictures."""
    known = np.flatnonzero(~np.isnan(matrices[:, 0, 0]))
    way = np.cumsum(
        np.append(0, norms(np.diff(mapped(matrices[known], corners(video.width, video.height)[0]), axis=0)))
    )
    frames = known[np.unique(np.searchsorted(way, np.linspace(0, way[-1], PICTURES)))].tolist()
    width, height = (max(1, round(SIDE * side / max(box[2:]))) for side in box[2:])
    total, count = np.zeros((height, width, 3)), np.zeros((height, width, 1))
    for number in [*frames, known[np.abs(known - frame).argmin()]] if kind != "none" else ():
        path = backdrop(project, video, "frame", int(number))
        if path and (picture := cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)) is not None:
            own = _onto(Extent.picture(video), *picture.shape[1::-1])
            matrix = np.linalg.inv(_onto(box, width, height)) @ matrices[number] @ own
            laid = cv2.warpPerspective(cv2.cvtColor(picture, cv2.COLOR_BGR2BGRA), matrix, (width, height))
            covered = laid[..., 3:] == 255
            kept = ~covered | (kind == "mean")
            total, count = total * kept + laid[..., :3] * covered, count * kept + covered
    whole = np.where(count > 0, total / np.maximum(count, 1), 255).astype(np.uint8)
    return cv2.imencode(".jpg", whole)[1].tobytes() if count.any() else None
