"""Watching every frame's measures for masks that vanish, appear from nowhere, swell or collapse."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.spatial import KDTree

from storage.detections import Segmentation

SIZE_CHANGE = 1.6  # From one frame to the next.
TOUCHING = 1.0  # Body lengths. Animals this close hide one another, and are left to the tracker.
EDGE = 0.15  # Body lengths from the picture's edge, within which an animal may come and go.
RUN_UP_S = 0.25
_APART = 1e7  # Farther than any two places of one frame are.


@dataclass(frozen=True)
class Fault:
    """Going in `direction`, a mask last looks right in `frame`. The longest faults score most.

    `places` are its frame and centre then, and a moment before, when the animal may have looked more as usual.
    """

    label: str
    frame: int
    places: dict[int, tuple[float, float]]
    direction: int
    score: float


def faults(segmentation: Segmentation, label: str, rows: pa.Table, count: int | None) -> list[Fault]:
    """`rows` are the measures of a label's believed detections."""
    if not len(rows):
        return []
    frame, x, y, area, x0, y0, x1, y1 = (
        rows[n].to_numpy() for n in ("frame", "x", "y", "area", "x0", "y0", "x1", "y1")
    )
    video, stride, steps = segmentation.video, segmentation.run.stride, len(segmentation.frames)
    step, length = frame // stride, float(np.median(np.hypot(x1 - x0 + 1, y1 - y0 + 1)))
    present = np.bincount(step, minlength=steps)
    tree = KDTree(places := np.column_stack([x, y, step * _APART]))
    alone = tree.query(places, 2, distance_upper_bound=TOUCHING * length)[0][:, 1] == np.inf
    inside = np.minimum.reduce([x0, y0, video.width - 1 - x1, video.height - 1 - y1]) > EDGE * length
    damaged, oddness = np.array(segmentation.damaged_frames()) // stride, np.abs(np.log(area / np.median(area)))
    found, matches = [], {}
    for direction in (1, -1):
        distance, nearest = tree.query(places + np.array([0, 0, direction * _APART]), distance_upper_bound=2 * length)
        matches[direction] = distance, np.where(distance < np.inf, nearest, np.arange(len(rows)))
    for direction, (distance, nearest) in matches.items():
        following = np.clip(step + direction, 0, steps - 1)
        fewer = present[following] < present[step]
        lost = inside & np.where(fewer, distance > TOUCHING * length, (distance == np.inf) & (count == 1))
        changed = np.abs(np.log(area[nearest] / area)) > np.log(SIZE_CHANGE)
        changed &= alone[nearest] & inside[nearest] & (oddness < oddness[nearest])
        for row in np.flatnonzero((lost | changed) & alone & (following != step) & ~np.isin(following, damaged)):
            ahead = present[following[row] :: direction][:1000]
            lasts = int(np.argmax(np.append(ahead, np.inf) >= present[step[row]])) if lost[row] else 0
            before = row
            for _ in range(round(RUN_UP_S * video.fps / stride)):
                before = matches[-direction][1][before]
            seen = {int(frame[at]): (float(x[at]), float(y[at])) for at in (row, before)}
            found.append(Fault(label, int(frame[row]), seen, direction, 1 + lasts))
    return found
