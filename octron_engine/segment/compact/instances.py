"""From the network's maps to separate animals.

Every foreground cell votes for the centre and long axis of the body it belongs to, and each cluster of votes is an
animal. So a coiled body whose centre lies outside it, two that cross at their middles, and one cut in two by an
obstacle all come out right.
"""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from octron_engine import shapes
from octron_engine.segment.compact.design import VOTE_CHANNELS, Design
from octron_engine.segment.protocol import Detection
from storage.masks import Mask

RADIUS = 0.3  # Votes this close, in half body lengths, are for one animal.
SEED_AREA = 0.22  # A cluster needs this share of a small animal's area behind it ...
TWO_ANIMALS = 1.45  # ... and two that touch need this many together.
APPENDAGE = 0.5  # Anything smaller that touches an animal, such as a raised wing, is part of it.
SMALLEST = 0.12


def detections(maps: np.ndarray, design: Design, width: int, height: int) -> list[Detection]:
    """`maps` is the network's (rows, columns, channels) output for a frame of this width and height."""
    count, (columns, rows) = len(design.labels), design.working_size(width, height)
    maps = maps[: (rows + 1) // 2, : (columns + 1) // 2]
    logits = maps[..., : 4 * count].reshape(*maps.shape[:2], count, 4)
    scale = np.array([width / columns, height / rows])
    found = []

    def add(label: int, fine: np.ndarray, left: int, top: int, confidence: float) -> None:
        """`fine` holds logits of working pixels from (left, top) on."""
        x0, y0 = np.maximum(np.floor(np.array([left, top]) * scale), 0).astype(int).tolist()
        x1, y1 = np.minimum(np.ceil((np.array([left, top]) + fine.shape[::-1]) * scale), (width, height)).astype(int)
        if x1 > x0 and y1 > y0:
            pixels = shapes.resample(fine, (left, top), scale, (x0, y0), (x1 - x0, y1 - y0)) > 0
            if mask := Mask.trimmed(pixels, x0, y0):
                found.append(Detection(design.labels[label].name, shapes.tidied(mask), confidence))

    for number, layer in enumerate(design.layers):
        votes = maps[..., 4 * count + VOTE_CHANNELS * number :][..., :VOTE_CHANNELS]
        for body in _bodies(logits, votes, layer, design):
            add(*body)
    for label in design.scenery:
        fine = _unshuffled(logits[:, :, label])
        _, numbers, stats, _ = cv2.connectedComponentsWithStats((fine > 0).view(np.uint8))
        for region in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] > SEED_AREA * design.small_areas[label]):
            own = numbers == region + 1
            add(label, np.where(own, fine, -np.abs(fine)), 0, 0, float(_sigmoid(fine[own]).mean()))
    return found


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _unshuffled(cells: np.ndarray) -> np.ndarray:
    rows, columns = cells.shape[:2]
    return cells.reshape(rows, columns, 2, 2).transpose(0, 2, 1, 3).reshape(2 * rows, 2 * columns)


def _any_label(logits: np.ndarray, layer: list[int]) -> np.ndarray:
    """(…, labels, 4) to the (…, 4) logit of being any of the layer's labels."""
    if len(layer) == 1:
        return logits[..., layer[0], :]
    chance = np.clip(_sigmoid(logits[..., layer, :]).sum(axis=-2), 1e-4, 1 - 1e-4)
    return np.log(chance / (1 - chance))


def _bodies(
    logits: np.ndarray, votes: np.ndarray, layer: list[int], design: Design
) -> Iterator[tuple[int, np.ndarray, int, int, float]]:
    """Yield label, logits with everything else suppressed, their left and top, and confidence."""
    strongest = np.maximum.reduce([logits[:, :, label, corner] for label in layer for corner in range(4)])
    rows, columns = np.nonzero(strongest > (0 if len(layer) == 1 else -1))
    inside = _any_label(logits[rows, columns], layer)
    solid = (inside > 0).any(axis=1)
    rows, columns, inside = rows[solid], columns[solid], inside[solid]
    if not len(rows):
        return
    occupied = np.zeros(strongest.shape, np.uint8)
    occupied[rows, columns] = 1
    blobs = cv2.connectedComponents(occupied)[1][rows, columns]
    points = votes[rows, columns].copy()
    points[:, :2] += np.stack([2 * columns + 0.5, 2 * rows + 0.5], axis=1) / design.unit(layer)
    weights = (inside > 0).sum(axis=1)
    chances = _sigmoid(logits[rows, columns][:, layer]).sum(axis=2)
    kinds = np.array(layer)[chances.argmax(axis=1)]
    owners, centres = _cluster(points, weights / np.array(design.small_areas)[kinds], blobs)

    everyone = np.full(strongest.shape, -2, np.int32)
    everyone[rows, columns] = owners
    for owner, centre in centres.items():
        mine = np.flatnonzero(owners == owner)
        shares = chances[mine].sum(axis=0)
        label = layer[int(shares.argmax())]
        size = weights[mine].sum() / design.small_areas[label]
        if size < SMALLEST:
            continue
        top, left = max(rows[mine].min() - 1, 0), max(columns[mine].min() - 1, 0)
        box = np.s_[top : rows[mine].max() + 2, left : columns[mine].max() + 2]
        cells = np.clip(_any_label(logits[box], layer), -4, 4)
        cells[(everyone[box] != owner) & (everyone[box] != -2)] = -4
        agreement = np.mean(np.linalg.norm(points[mine] - centre, axis=1) < 1.5 * RADIUS)
        sharpness = _sigmoid(inside[mine][inside[mine] > 0]).mean()
        confidence = sharpness * min(1.0, size / 0.6) * (0.6 + 0.4 * agreement)
        yield label, _unshuffled(cells), 2 * int(left), 2 * int(top), float(confidence)


def _cluster(points: np.ndarray, sizes: np.ndarray, blobs: np.ndarray) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Each vote's owner, and each owner's centre. `sizes` is each vote's share of a small animal."""
    owners = np.full(len(points), -1)
    centres: dict[int, np.ndarray] = {}
    for blob in np.flatnonzero(np.bincount(blobs, sizes) > SMALLEST / 3):
        members = np.flatnonzero(blobs == blob)
        votes, total = points[members], sizes[members].sum()
        seeds = _modes(votes, sizes[members], max(1, math.floor(total + 2 - TWO_ANIMALS)))
        while True:
            nearest = ((votes[:, None] - seeds) ** 2).sum(axis=2).argmin(axis=1)
            shares = np.bincount(nearest, sizes[members], len(seeds))
            if len(seeds) == 1 or shares.min() >= APPENDAGE:
                break
            seeds = np.delete(seeds, shares.argmin(), axis=0)
        owners[members] = len(centres) + nearest
        centres |= dict(enumerate(seeds, len(centres)))

    # A fragment that votes for a larger piece's centre is part of the same animal, seen past an obstacle.
    totals = np.bincount(owners + 1, sizes, len(centres) + 1)[1:]
    for owner in np.argsort(totals).tolist():
        others = [other for other in centres if totals[other] >= totals[owner] and other != owner]
        if others and totals[owner] < 0.7:
            distances = np.linalg.norm(np.array([centres[other] for other in others]) - centres[owner], axis=1)
            host = others[int(distances.argmin())]
            apart = blobs[owners == owner][0] != blobs[owners == host][0] if totals[owner] else True
            if apart and distances.min() < (3 if totals[owner] + totals[host] < TWO_ANIMALS else 1) * RADIUS:
                owners[owners == owner] = host
                totals[host] += totals[owner]
                del centres[owner]
    return owners, centres


def _modes(votes: np.ndarray, sizes: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` places where votes pile up, densest first; always at least one."""
    if most == 1:
        return np.median(votes, axis=0)[None]
    step = max(1, len(votes) // 600)
    votes, sizes = votes[::step], sizes[::step] * step
    votes = votes - (origin := votes.mean(axis=0))
    squares = (votes**2).sum(axis=1)
    distances = squares[:, None] + squares - 2 * votes @ votes.T
    kernel = np.exp(-distances / (2 * (RADIUS / 2) ** 2))
    density, free, seeds = kernel @ sizes, np.ones(len(votes), bool), list[np.ndarray]()
    while free.any() and len(seeds) < most:
        peak = int(np.argmax(density * free))
        close = free & (distances[peak] < RADIUS**2)
        if seeds and sizes[close].sum() < SEED_AREA:
            break
        seeds.append(np.average(votes[close], axis=0, weights=sizes[close]))
        free &= distances[peak] > (1.3 * RADIUS) ** 2
    return np.array(seeds) + origin
