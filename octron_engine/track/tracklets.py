"""Tracklets: each frame is linked to the next, and the result is cut wherever a link is in any doubt."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.optimize import linear_sum_assignment

from octron_engine.core import shapes
from octron_engine.track.observations import Observations
from storage.masks import Mask

MARGIN = 0.3  # A link is certain if every rival costs this much more (a cost of 1 is about a body length) ...
AREA_RATIO = 1.4  # ... and the area changes by less than this.
FARTHEST = 2.0  # No link that costs more is certain, or says anything of velocity.
TOUCH_PX = 2  # Masks this close count as touching.
MOMENTUM = 0.8  # The share of its velocity that an animal is expected to keep. Less suits animals that stop and turn.
OVERLAP_COST, TURN_COST, GROWTH_COST = 0.4, 0.15, 0.3  # How much each cue counts against a body length of distance.


@dataclass(frozen=True)
class Tracklets:
    """Runs of certain links. The other arrays have one element a detection."""

    tracklet: np.ndarray  # Numbered in order of their start.
    previous: np.ndarray  # The best match in the step before, certain or not; or −1.
    touching: np.ndarray
    arriving: np.ndarray  # Velocity over the last steps, in pixels a step.
    leaving: np.ndarray  # Velocity over the next steps.
    overlaps: dict[tuple[int, int], float]  # Mask IoU of rows in consecutive steps, where the link is in doubt.

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.tracklet)

    @cached_property
    def first(self) -> np.ndarray:
        """Each tracklet's first row."""
        return np.unique(self.tracklet, return_index=True)[1]

    @cached_property
    def last(self) -> np.ndarray:
        return len(self.tracklet) - 1 - np.unique(self.tracklet[::-1], return_index=True)[1]


def _meeting(first: np.ndarray, second: np.ndarray, reach: int = 0) -> np.ndarray:
    """Which of two sets of boxes come within `reach` of each other."""
    return ((first[:, None, :2] <= second[:, 2:] + reach) & (second[:, :2] <= first[:, None, 2:] + reach)).all(axis=2)


def cut_tracklets(seen: Observations, names: Mapping[int, str] = {}) -> Tracklets:
    """Link and cut all the rows of `seen`. No tracklet gets two different `names`, which a person has given by row."""
    count, xy, boxes, log_area = len(seen), seen.xy, seen.column("x0", "y0", "x1", "y1"), np.log(seen.area)
    tracklet, previous = np.full(count, -1), np.full(count, -1)
    touching, arriving = np.zeros(count, bool), np.zeros((count, 2))
    overlaps: dict[tuple[int, int], float] = {}
    named, name_of = np.isin(np.arange(count), list(names)), dict[int, str]()
    stream, tracklets = seen.masks(), 0
    before: np.ndarray = np.arange(0)
    old_masks: list[Mask] = []
    for rows in seen.by_step():
        masks = list(islice(stream, len(rows)))
        for a, b in np.argwhere(np.triu(_meeting(boxes[rows], boxes[rows], TOUCH_PX), 1)):
            if shapes.grown(masks[a], TOUCH_PX).overlap(masks[b]):
                touching[rows[[a, b]]] = True
        if len(rows) and len(before):
            iou = np.zeros((len(before), len(rows)))
            for a, b in np.argwhere(_meeting(boxes[before], boxes[rows])):
                iou[a, b] = old_masks[a].iou(masks[b])
            expected = xy[before] + MOMENTUM * arriving[before]
            distance = np.linalg.norm(expected[:, None] - xy[rows], axis=2) / seen.length
            growth = np.abs(log_area[before, None] - log_area[rows])
            turn = np.linalg.norm(seen.axis[before, None] - seen.axis[rows], axis=2)
            cost = distance + OVERLAP_COST * (1 - iou) + TURN_COST * turn
            old, new = linear_sum_assignment(np.minimum(cost + GROWTH_COST * growth, 2 * FARTHEST))
            chosen, rivals = cost[old, new], cost.copy()
            rivals[old, new] = np.inf
            margin = np.minimum(rivals.min(axis=1)[old], rivals.min(axis=0)[new]) - chosen
            certain = (margin > np.maximum(MARGIN, distance[old, new])) & (growth[old, new] < np.log(AREA_RATIO))
            certain &= (chosen < FARTHEST) & (touching[before[old]] == touching[rows[new]])
            for at in np.flatnonzero(certain & named[rows[new]]):
                name = names[rows[new[at]]]
                certain[at] = name_of.get(tracklet[before[old[at]]], name) == name
            tracklet[rows[new[certain]]] = tracklet[before[old[certain]]]
            previous[rows[new]] = before[old]
            near = chosen < FARTHEST
            _carry(arriving, previous, rows[new[near]], before[old[near]], xy[rows[new[near]]] - xy[before[old[near]]])
            iou[old[certain]], iou[:, new[certain]] = 0, 0
            overlaps |= {(int(before[a]), int(rows[b])): float(iou[a, b]) for a, b in np.argwhere(iou)}
        fresh = rows[tracklet[rows] < 0]
        tracklet[fresh] = tracklets + np.arange(len(fresh))
        tracklets += len(fresh)
        name_of |= {tracklet[row]: names[row] for row in rows[named[rows]]}
        before, old_masks = rows, masks

    following, leaving = np.full(count, -1), np.zeros((count, 2))
    linked = np.flatnonzero(previous >= 0)
    near = linked[np.linalg.norm(xy[linked] - xy[previous[linked]], axis=1) < FARTHEST * seen.length]
    following[previous[near]] = near
    for rows in reversed(list(seen.by_step())):
        rows = rows[following[rows] >= 0]
        _carry(leaving, following, rows, following[rows], xy[following[rows]] - xy[rows])
    return Tracklets(tracklet, previous, touching, arriving, leaving, overlaps)


def _carry(velocity: np.ndarray, links: np.ndarray, rows: np.ndarray, sources: np.ndarray, moves: np.ndarray) -> None:
    """Smooth velocities along links: half the latest move, half what was known at its source."""
    known = (links[sources] >= 0)[:, None]
    velocity[rows] = np.where(known, (moves + velocity[sources]) / 2, moves)
