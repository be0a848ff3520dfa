"""From the network's maps to separate animals.

Every foreground cell votes for the centre and long axis of the body it belongs to, and each cluster of votes is an
animal. So a coiled body whose centre lies outside it, two that cross at their middles, and one cut in two by an
obstacle all come out right.
"""

import math
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from octron_engine.core import shapes
from octron_engine.models.compact.design import VOTE_CHANNELS, Design
from octron_engine.models.protocol import Detection
from storage.masks import Mask

RADIUS = 0.3  # Votes this close, in half body lengths, are for one animal.
SEED_AREA = 0.22  # A cluster needs this share of a small animal's area behind it ...
TWO_ANIMALS = 1.45  # ... and two that touch need this many together.
APPENDAGE = 0.5  # Anything smaller that touches an animal, such as a raised wing, is part of it.
SMALLEST = 0.12  # Below this share of a small animal's area, a body is taken for noise.
_FOUR = np.ones(4, np.float32)  # A product with this sums a short axis far sooner than `sum` does.


Found = tuple[int, np.ndarray, int, int, float]  # Label, logits of working pixels, their left and top, confidence.


def likely(maps: np.ndarray, design: Design) -> np.ndarray:
    """From (rows, columns, channels) maps, (rows, columns) bytes that are 1 in the cells where some body may be."""
    fours = (maps > -1).view(np.uint32)  # A label's four logits, as one number.
    found = np.zeros(maps.shape[:2], np.uint32)
    for layer in design.layers:
        for label in layer:
            found |= fours[..., label]
    return (found > 0).view(np.uint8)


def find(maps: np.ndarray, cells: np.ndarray, design: Design, width: int, height: int) -> Iterator[Found]:
    """The objects in the network's (rows, columns, channels) `maps` of a frame of this size, given `likely` cells."""
    count, (columns, rows) = len(design.labels), design.working_size(width, height)
    maps, cells = (array[: (rows + 1) // 2, : (columns + 1) // 2] for array in (maps, cells))
    logits = maps[..., : 4 * count].reshape(*maps.shape[:2], count, 4)
    if (places := cv2.findNonZero(cells)) is not None:
        for number, layer in enumerate(design.layers):
            votes = maps[..., 4 * count + VOTE_CHANNELS * number :][..., :VOTE_CHANNELS]
            yield from _bodies(logits, votes, places.reshape(-1, 2), layer, design)
    for label in design.scenery:
        fine = _unshuffled(logits[:, :, label])
        _, numbers, stats, _ = cv2.connectedComponentsWithStats((fine > 0).view(np.uint8))
        for region in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] > SEED_AREA * design.small_areas[label]):
            own = numbers == region + 1
            yield label, np.where(own, fine, -np.abs(fine)), 0, 0, float(_sigmoid(fine[own]).mean())


def outlined(found: Iterable[Found], design: Design, width: int, height: int) -> Iterator[Detection]:
    """What `find` found, as masks in the pixels of a frame of this size."""
    columns, rows = design.working_size(width, height)
    across, down = width / columns, height / rows
    for label, fine, left, top, confidence in found:
        x0, y0 = math.floor(left * across), math.floor(top * down)
        x1 = min(math.ceil((left + fine.shape[1]) * across), width)
        y1 = min(math.ceil((top + fine.shape[0]) * down), height)
        if x1 > x0 and y1 > y0:
            pixels = shapes.resample(fine, (left, top), (across, down), (x0, y0), (x1 - x0, y1 - y0)) > 0
            if mask := Mask.trimmed(pixels, x0, y0):
                yield Detection(design.labels[label].name, shapes.tidied(mask), confidence)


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
    logits: np.ndarray, votes: np.ndarray, places: np.ndarray, layer: list[int], design: Design
) -> Iterator[Found]:
    """In each one's logits, everything else is suppressed."""
    own = logits[places[:, 1], places[:, 0]]
    inside = _any_label(own, layer)
    weights = (inside > 0) @ _FOUR
    if not len(solid := np.flatnonzero(weights)):
        return
    own, inside, weights, (columns, rows) = own[solid], inside[solid], weights[solid], places[solid].T
    # Only the rectangle that holds bodies is worked on.
    first_row, first_column = max(rows[0] - 1, 0), max(columns.min() - 1, 0)
    logits = logits[first_row : rows[-1] + 2, first_column : columns.max() + 2]
    points = votes[rows, columns]
    points[:, :2] += (2 * places[solid] + 0.5) / design.unit(layer)
    rows, columns = rows - first_row, columns - first_column
    occupied = np.zeros(logits.shape[:2], np.uint8)
    occupied[rows, columns] = 1
    blobs = cv2.connectedComponents(occupied)[1][rows, columns]
    chances = _sigmoid(own[:, layer]) @ _FOUR
    owners, centres = _cluster(points, weights / np.array(design.small_areas)[layer][chances.argmax(axis=1)], blobs)

    everyone = np.full(logits.shape[:2], -2, np.int16)
    everyone[rows, columns] = owners
    sharp = np.where(inside > 0, _sigmoid(inside), 0) @ _FOUR
    for owner, centre in centres.items():
        mine = (owners == owner).nonzero()[0]
        label, area = layer[int(chances[mine].sum(axis=0).argmax())], weights[mine].sum()
        if (size := area / design.small_areas[label]) < SMALLEST:
            continue
        top, left = max(rows[mine[0]] - 1, 0), max(columns[mine].min() - 1, 0)
        box = np.s_[top : rows[mine[-1]] + 2, left : columns[mine].max() + 2]
        cells = _any_label(logits[box], layer).clip(-4, 4)
        cells[(everyone[box] != owner) & (everyone[box] != -2)] = -4
        agreement = np.count_nonzero((points[mine] - centre) ** 2 @ _FOUR < (1.5 * RADIUS) ** 2) / len(mine)
        confidence = sharp[mine].sum() / area * min(1.0, size / 0.6) * (0.6 + 0.4 * agreement)
        yield label, _unshuffled(cells), 2 * int(left + first_column), 2 * int(top + first_row), float(confidence)


def _cluster(points: np.ndarray, sizes: np.ndarray, blobs: np.ndarray) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Each vote's owner, and each owner's centre. `sizes` is each vote's share of a small animal."""
    owners = np.full(len(points), -1)
    centres: dict[int, np.ndarray] = {}
    for blob in np.flatnonzero(np.bincount(blobs, sizes) > SMALLEST / 3):
        members = np.flatnonzero(blobs == blob)
        votes, total = points[members], sizes[members].sum()
        seeds = _modes(votes, sizes[members], max(1, math.floor(total + 2 - TWO_ANIMALS)))
        while len(seeds) > 1:
            nearest = ((votes[:, None] - seeds) ** 2 @ _FOUR).argmin(axis=1)
            shares = np.bincount(nearest, sizes[members], len(seeds))
            if shares.min() >= APPENDAGE:
                break
            seeds = np.delete(seeds, shares.argmin(), axis=0)
        owners[members] = len(centres) + (nearest if len(seeds) > 1 else 0)
        centres |= dict(enumerate(seeds, len(centres)))

    # A fragment that votes for a larger piece's centre is part of the same animal, seen past an obstacle.
    totals = np.bincount(owners + 1, sizes, len(centres) + 1)[1:]
    for owner in np.argsort(totals).tolist():
        if totals[owner] < 0.7 and (others := [n for n in centres if totals[n] >= totals[owner] and n != owner]):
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
        ordered = np.sort(votes, axis=0)
        return (ordered[(len(votes) - 1) // 2] + ordered[len(votes) // 2])[None] / 2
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
