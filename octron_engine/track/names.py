"""Naming tracks: as a person has, after the annotated animals that they cover, or else by number."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from octron_engine.track.observations import Identities, Observations
from storage.annotations import Annotations
from storage.masks import Mask, around

COMPARED = 12  # Annotated frames of each animal, a person's first.
SUPPORT = 0.2  # The least summed mask IoU that names a track. Lower names more tracks, some after a neighbour.


def name_tracks(
    annotations: Annotations, seen: Observations, found: Identities, pins: Mapping[int, str], used: Mapping[int, str]
) -> tuple[Identities, dict[int, str]]:
    """The identities, changed where they break a pin, and their names. `pins` and names `used` are by detection."""
    number = found.number.copy()
    names = _obey_pins(seen, number, pins)
    earlier = Counter((int(number[row]), name) for row, name in seen.named(used).items() if number[row] >= 0)
    for votes in (earlier, _annotated(annotations, seen, number)):
        for (track, name), support in sorted(votes.items(), key=lambda vote: -vote[1]):
            if support > SUPPORT and track not in names and name not in names.values():
                names[track] = name
    fresh = numbered_names(seen.label.kind, {*names.values(), *(key.individual for key in annotations.objects)})
    for track in dict.fromkeys(number[number >= 0].tolist()):
        names[track] = names.get(track) or next(fresh)
    return replace(found, number=number), names


def _obey_pins(seen: Observations, number: np.ndarray, pins: Mapping[int, str]) -> dict[int, str]:
    """Go through the pins in time, exchanging identities from there on wherever one is broken."""
    track_of: dict[str, int] = {}
    for row, name in seen.named(pins).items():
        here = int(number[row])
        if name not in track_of:
            track_of[name] = int(number.max()) + 1 if here < 0 or here in track_of.values() else here
        onwards = number[seen.bounds[seen.step[row]] : len(number) if here >= 0 else seen.bounds[seen.step[row] + 1]]
        mine, theirs = (onwards == here) & (here >= 0), onwards == track_of[name]
        onwards[theirs], onwards[mine], number[row] = here, track_of[name], track_of[name]
    return {track: name for name, track in track_of.items()}


def _annotated(annotations: Annotations, seen: Observations, number: np.ndarray) -> dict[tuple[int, str], float]:
    """For each identity and annotated name, the weighted sum of the IoUs of their masks."""
    compared, votes = Counter[str](), defaultdict[tuple[int, str], float](float)

    def tracked(step: int) -> np.ndarray:
        rows = np.arange(*seen.bounds[step : step + 2]) if 0 <= step < seen.steps else np.arange(0)
        return rows[number[rows] >= 0]

    def vote(name: str, rows: np.ndarray, place: ArrayLike, mask: Mask, weight: int = 1) -> None:
        compared[name] += 1
        row = rows[np.linalg.norm(seen.xy[rows] - place, axis=1).argmin()]
        votes[int(number[row]), name] += weight * next(seen.masks(np.array([row]))).iou(mask)

    entries = [e for e in annotations.entries() if e.label == seen.label.name and e.mask and e.source != "model"]
    prompted = {entry.frame for entry in entries if entry.source == "prompted"} or {0}
    for entry in sorted(entries, key=lambda entry: min(abs(entry.frame - frame) for frame in prompted)):
        rows = tracked(round((entry.frame - seen.frames.start) / seen.frames.step))
        if compared[entry.individual] < COMPARED and len(rows) and (mask := annotations.mask(entry)):
            vote(entry.individual, rows, mask.centroid, mask, COMPARED if entry.source == "prompted" else 1)
    for frame in (frame for frame in annotations.frames() if frame in seen.frames):
        rows = tracked(seen.frames.index(frame))
        for key, points in annotations.points(frame).items():
            placed = np.array([point.at for point in points.values() if point.at and not point.carried])
            if key.label == seen.label.name and len(rows) and len(placed) and compared[key.individual] < COMPARED:
                vote(key.individual, rows, placed.mean(axis=0), around(placed))
    return votes


def numbered_names(kind: str, taken: Collection[str]) -> Iterator[str]:
    """fish_1, fish_2 and so on, leaving out those that are taken."""
    return (name for number in count(1) if (name := f"{kind}_{number}") not in taken)
