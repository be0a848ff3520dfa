"""Naming tracks: as a person has, after the annotated animals that they cover, or else by number."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import count

import numpy as np

from octron_engine.track.observations import Identities, Observations
from octron_engine.track.review.carry import Carried
from storage.annotations import Annotations
from storage.masks import around

COMPARED = 12  # Annotated frames of each animal, a person's first.

Votes = dict[tuple[int, str], float]


def name_tracks(
    annotations: Annotations, seen: Observations, identities: Identities, carried: Carried
) -> tuple[Identities, dict[int, str]]:
    """The name of each identity. Where a tracker has gone against a pinned name, the identities are changed too."""
    number, detections = identities.number.copy(), seen.column("detection")
    names = _obey_pins(seen, number, carried.pins)
    earlier: Votes = Counter()  # type: ignore[assignment]
    for row in np.flatnonzero(np.isin(detections, list(carried.names)) & (number >= 0)):
        earlier[number[row], carried.names[detections[row]]] += 1
    for votes in (earlier, _annotated(annotations, seen, number)):
        for (track, name), support in sorted(votes.items(), key=lambda vote: -vote[1]):
            if support > 0.2 and track not in names and name not in names.values():
                names[int(track)] = name
    fresh = numbered_names(seen.label.kind, {*names.values(), *(key.individual for key in annotations.objects)})
    for track in dict.fromkeys(number[number >= 0].tolist()):
        names[track] = names.get(track) or next(fresh)
    return replace(identities, number=number), names


def _obey_pins(seen: Observations, number: np.ndarray, pins: Mapping[int, str]) -> dict[int, str]:
    """Go through the pins in time, exchanging identities from there on wherever one is broken."""
    track_of: dict[str, int] = {}
    detections = seen.column("detection")
    for row in np.flatnonzero(np.isin(detections, list(pins))):
        name, here = pins[detections[row]], int(number[row])
        if name not in track_of:
            track_of[name] = int(number.max()) + 1 if here < 0 or here in track_of.values() else here
        onwards = number[seen.bounds[seen.step[row]] : len(number) if here >= 0 else seen.bounds[seen.step[row] + 1]]
        mine, theirs = (onwards == here) & (here >= 0), onwards == track_of[name]
        onwards[theirs], onwards[mine], number[row] = here, track_of[name], track_of[name]
    return {track: name for name, track in track_of.items()}


def _annotated(annotations: Annotations, seen: Observations, number: np.ndarray) -> Votes:
    entries = [e for e in annotations.entries() if e.label == seen.label.name and e.mask and e.source != "model"]
    prompted = {entry.frame for entry in entries if entry.source == "prompted"} or {0}
    compared: dict[str, int] = Counter()
    votes: Votes = defaultdict(float)
    for entry in sorted(entries, key=lambda entry: min(abs(entry.frame - frame) for frame in prompted)):
        step = round((entry.frame - seen.frames.start) / seen.frames.step)
        rows = np.arange(*seen.bounds[step : step + 2]) if 0 <= step < seen.steps else np.arange(0)
        rows = rows[number[rows] >= 0]
        if compared[entry.individual] < COMPARED and len(rows) and (mask := annotations.mask(entry)):
            compared[entry.individual] += 1
            row = rows[np.linalg.norm(seen.xy[rows] - mask.centroid, axis=1).argmin()]
            overlap = next(seen.masks(np.array([row]))).iou(mask)
            votes[int(number[row]), entry.individual] += overlap * (COMPARED if entry.source == "prompted" else 1)
    for frame in annotations.frames():
        step = (frame - seen.frames.start) // seen.frames.step
        rows = np.arange(*seen.bounds[step : step + 2]) if frame in seen.frames else np.arange(0)
        rows = rows[number[rows] >= 0]
        for key, points in annotations.points(frame).items():
            placed = np.array([point.at for point in points.values() if point.at and not point.carried])
            if key.label == seen.label.name and len(rows) and len(placed) and compared[key.individual] < COMPARED:
                compared[key.individual] += 1
                row = rows[np.linalg.norm(seen.xy[rows] - placed.mean(axis=0), axis=1).argmin()]
                votes[int(number[row]), key.individual] += next(seen.masks(np.array([row]))).iou(around(placed))
    return votes


def numbered_names(kind: str, taken: Collection[str]) -> Iterator[str]:
    return (name for number in count(1) if (name := f"{kind}_{number}") not in taken)
