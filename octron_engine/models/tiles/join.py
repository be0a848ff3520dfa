"""From what each tile shows to one answer for the frame.

Detections in different tiles are one animal if they agree where both tiles see. The tile in which the animal lies
farthest from a seam speaks for it. Only an animal that reaches beyond that tile is put together from pieces.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from octron_engine.models.protocol import Detection, stand_in
from octron_engine.models.tiles.grid import Tile
from storage.masks import Mask, union

SAME_ANIMAL = 0.5  # The share of the smaller of two masks that the other covers, where both tiles see.
SAME_PLACE = 0.1  # How far apart two tiles may put an animal's keypoints, as a share of its length.
AT_SEAM = 0.01  # A mask this near a seam may be cut, as a share of a tile's longer side.


class Sighting(NamedTuple):
    """A detection in the frame's pixels, and the number of the tile that gave it."""

    tile: int
    found: Detection


def joined(tiles: Sequence[Tile], answers: Sequence[Sequence[Detection]], width: int, height: int) -> list[Detection]:
    """`answers` has each tile's detections, in its own pixels. The result is in the frame's, surest first."""
    sightings = [Sighting(n, _moved(found, tiles[n])) for n, own in enumerate(answers) for found in own]
    seams = np.array([(x, y, x + across - 1, y + down - 1) for x, y, across, down in tiles], float)
    seams = np.where(seams == (0, 0, width - 1, height - 1), (-np.inf, -np.inf, np.inf, np.inf), seams)
    near, animals = AT_SEAM * max(tiles[0].width, tiles[0].height), []
    for group in _groups(sightings, tiles):
        boxes = np.array([each.found.mask.box for each in group])
        room = np.hstack([boxes[:, :2].min(axis=0) - seams[:, :2], seams[:, 2:] - boxes[:, 2:].max(axis=0)]).min(axis=1)
        best, *others = sorted(group, key=lambda each: -room[each.tile])
        if room.max() > max(room[best.tile], near) and (not others or room[best.tile] <= near):
            continue  # A tile with a better view of this place has given its own answer.
        beyond = [each.found for each in others if _leaves(each.found.mask, tiles[best.tile])]
        animal = _stitched([best.found, *beyond]) if beyond else best.found
        if animal.stand_in and animal.points is not None:
            animal = replace(animal, mask=stand_in(animal.points[:, :2], width, height) or animal.mask)
        animals.append(animal)
    return sorted(animals, key=lambda animal: -animal.confidence)


def _moved(found: Detection, tile: Tile) -> Detection:
    mask = Mask(found.mask.x0 + tile.x0, found.mask.y0 + tile.y0, found.mask.pixels)
    return replace(found, mask=mask, points=None if found.points is None else found.points + (tile.x0, tile.y0, 0))


def _leaves(mask: Mask, tile: Tile) -> bool:
    piece = tile.piece(mask)
    return piece is None or piece.area < mask.area


def _same_points(one: Detection, other: Detection) -> bool:
    """Hulls of different keypoints hardly overlap, though the keypoints that both have may coincide."""
    if one.points is None or other.points is None:
        return False
    apart = np.hypot(*(one.points - other.points)[:, :2].T)
    length = max(*one.mask.pixels.shape, *other.mask.pixels.shape)
    return not np.isnan(apart).all() and bool(np.nanmean(apart) <= SAME_PLACE * length)


def _groups(sightings: Sequence[Sighting], tiles: Sequence[Tile]) -> list[list[Sighting]]:
    """Each animal's sightings. Two that one tile tells apart are never joined, however closely they touch."""
    boxes, pairs = np.array([each.found.mask.box for each in sightings]), []
    for first, (tile, found) in enumerate(sightings):
        meeting = ((boxes[:first, :2] <= boxes[first, 2:]) & (boxes[:first, 2:] >= boxes[first, :2])).all(axis=1)
        for second in np.flatnonzero(meeting).tolist():
            other_tile, other = sightings[second]
            if tile == other_tile or found.label != other.label or not (shared := found.mask.overlap(other.mask)):
                continue
            areas = [p.area for p in (tiles[other_tile].piece(found.mask), tiles[tile].piece(other.mask)) if p]
            if shared >= SAME_ANIMAL * min(areas) or _same_points(found, other):
                pairs.append((shared / (sum(areas) - shared) * min(found.confidence, other.confidence), first, second))
    members = [[number] for number in range(len(sightings))]
    for _, first, second in sorted(pairs, reverse=True):
        both = members[first] + members[second]
        if len({sightings[number].tile for number in both}) == len(both):
            for number in both:
                members[number] = both
    return [[sightings[n] for n in own] for number, own in enumerate(members) if own[0] == number]


def _stitched(pieces: Sequence[Detection]) -> Detection:
    """Each keypoint comes from the piece that is surest of it."""
    points = None
    if posed := [piece.points for piece in pieces if piece.points is not None]:
        every = np.stack(posed)
        sureness = np.where(np.isnan(every[..., 0]), -1, np.nan_to_num(every[..., 2]))
        points = every[sureness.argmax(axis=0), np.arange(every.shape[1])]
    mask = union(piece.mask for piece in pieces)
    assert mask
    return replace(pieces[0], mask=mask, confidence=max(piece.confidence for piece in pieces), points=points)
