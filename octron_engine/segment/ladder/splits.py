"""What the count says of masks: that one holds several animals, or that several are pieces of one."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octron_engine.models.protocol import Detection
from octron_engine.segment.ladder.cast import Cast
from octron_engine.segment.ladder.revision import Revision
from storage.masks import Mask, union

INSIDE = 0.4  # Share of an animal's last mask that lies in the shared one.
SHARED = 1.25  # A shared mask's area, against the largest of the animals that went into it.
SLIVER = 0.3  # A piece with less than this share of a usual animal's area is an animal that is hidden, not one seen.
PARTIAL, WHOLE = 0.7, 1.15  # Against an animal in full view: a mask that may lack a piece, and it with that piece.
_PLACES = 8  # Pixels, either way, by which each animal may have moved against the others.


def divided(mask: Mask, before: Sequence[Mask]) -> list[Mask | None]:
    """Each pixel goes to the animal that it is deepest in, or else nearest to, once that is moved to fit the mask."""
    whole = union(before)
    assert whole
    dx, dy = np.round(np.subtract(mask.centroid, whole.centroid)).astype(int).tolist()
    canvas = np.pad(mask.pixels, _PLACES).astype(np.float32)
    shifts = np.hypot(*(np.mgrid[: 2 * _PLACES + 1, : 2 * _PLACES + 1] - _PLACES))
    depths = []
    for earlier in before:
        body = earlier.window(mask.x0 - dx, mask.y0 - dy, mask.width, mask.height).astype(np.float32)
        fit = cv2.matchTemplate(canvas, body, cv2.TM_CCORR) - shifts
        y, x = np.subtract(np.unravel_index(fit.argmax(), fit.shape), _PLACES).tolist()
        moved = earlier.window(mask.x0 - dx - x, mask.y0 - dy - y, mask.width, mask.height).view(np.uint8)
        depths.append(cv2.distanceTransform(moved, cv2.DIST_L2, 3) - cv2.distanceTransform(1 - moved, cv2.DIST_L2, 3))
    owners = np.argmax(depths, axis=0)
    return [Mask.trimmed(mask.pixels & (owners == number), mask.x0, mask.y0) for number in range(len(before))]


def split_shared(revision: Revision, label: str, rows: pa.Table, cast: Cast) -> int:
    """`rows` are the measures of the label's believed detections. Returns how many masks were split."""
    frames, count, split = revision.base.frames, cast.counts.get(label, 0), 0
    if count < 2 or not len(rows) or label in revision.base.run.keypoints:
        return 0
    step, areas = rows["frame"].to_numpy() // frames.step, rows["area"].to_numpy()
    present, largest = np.bincount(step, minlength=len(frames)), np.zeros(len(frames))
    np.maximum.at(largest, step, areas)
    usual = float(np.median(areas[present[step] == present.max()]))
    for order in (1, -1):  # Animals that start the video together are told apart from where they part.
        for at in np.flatnonzero((present < count) & (largest > SHARED * usual))[::order].tolist():
            if 0 <= at - order < len(frames) and present[at - order] > present[at]:
                before = [d.mask for d in cast.believed(revision.at(frames[at - order]), label)]
                found = revision.at(frames[at])
                shared = {id(d): _pieces(d, before, usual) for d in cast.believed(found, label)}
                parted = [piece for d in found for piece in shared.get(id(d), [d])]
                if 0 < (more := len(parted) - len(found)) <= count - present[at]:
                    revision.put(frames[at], parted)
                    present[at], split = present[at] + more, split + 1
    return split


def _pieces(found: Detection, before: Sequence[Mask], usual: float) -> list[Detection]:
    inside = [mask for mask in before if mask.overlap(found.mask) > INSIDE * mask.area]
    if len(inside) < 2 or found.mask.area < SHARED * max(mask.area for mask in inside):
        return [found]
    pieces = divided(found.mask, inside)
    whole = all(piece and piece.area > SLIVER * usual for piece in pieces)
    return [replace(found, mask=piece) for piece in pieces if piece] if whole else [found]


def join_pieces(revision: Revision, label: str, measures: pa.Table, cast: Cast) -> None:
    """Join a mask beyond the count to a small one nearby, as when an animal shows on both sides of a trunk."""
    rows = cast.believed_rows(measures, label)
    if label not in cast.counts or not len(rows) or label in revision.base.run.keypoints:
        return
    frames, areas = rows["frame"].to_numpy(), rows["area"].to_numpy()
    spare = np.bincount(measures.filter(pc.field("label") == label)["frame"].to_numpy()) > cast.counts[label]
    plain = rows if spare[frames].all() else rows.filter(~spare[frames])
    sides = (plain[high].to_numpy() - plain[low].to_numpy() for low, high in (("x0", "x1"), ("y0", "y1")))
    usual, reach = float(np.quantile(plain["area"].to_numpy(), 0.9)), 0.7 * float(np.median(np.hypot(*sides)))
    for frame in np.unique(frames[spare[frames] & (areas < PARTIAL * usual)]).tolist():
        hosts = cast.believed(found := revision.at(frame), label)
        left = [other for other in found if not any(other is host for host in hosts)]
        for piece in [other for other in left if other.label == label and cast.holds(other.mask)]:
            at = int(np.argmin(away := [math.dist(host.mask.centroid, piece.mask.centroid) for host in hosts]))
            area = hosts[at].mask.area
            if away[at] < reach and area < PARTIAL * usual and area + piece.mask.area < WHOLE * usual:
                hosts[at] = replace(hosts[at], mask=union([hosts[at].mask, piece.mask]) or piece.mask)
                left = [other for other in left if other is not piece]
        if len(hosts) + len(left) < len(found):
            revision.put(frame, hosts + left)
