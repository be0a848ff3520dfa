"""Naming tracks: after the annotated animals that they cover, and otherwise by number."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import count

import numpy as np

from octron_engine.track.observations import Observations
from storage.annotations import Annotations

COMPARED = 12  # Annotated frames, a person's first.


def annotated_names(annotations: Annotations, label: str, seen: Observations, number: np.ndarray) -> dict[int, str]:
    """Each annotated name goes to the one track that overlaps its masks most."""
    entries = [
        entry for entry in annotations.entries() if entry.label == label and entry.mask and entry.source != "model"
    ]
    prompted = [entry.frame for entry in entries if entry.source == "prompted"] or [0]
    by_individual: dict[str, int] = Counter()
    votes: dict[tuple[int, str], float] = defaultdict(float)
    for entry in sorted(entries, key=lambda entry: min(abs(entry.frame - frame) for frame in prompted)):
        step = round((entry.frame - seen.frames.start) / seen.frames.step)
        if not 0 <= step < seen.steps:
            continue
        rows = np.arange(seen.bounds[step], seen.bounds[step + 1])
        rows = rows[number[rows] >= 0]
        if by_individual[entry.individual] < COMPARED and len(rows) and (mask := annotations.mask(entry)):
            by_individual[entry.individual] += 1
            row = rows[np.linalg.norm(seen.xy[rows] - mask.centroid, axis=1).argmin()]
            overlap = next(seen.masks(np.array([row]))).iou(mask)
            votes[int(number[row]), entry.individual] += overlap * (COMPARED if entry.source == "prompted" else 1)
    names: dict[int, str] = {}
    for (track, name), support in sorted(votes.items(), key=lambda vote: -vote[1]):
        if support > 0.2 and track not in names and name not in names.values():
            names[track] = name
    return names


def numbered_names(kind: str, taken: Collection[str]) -> Iterator[str]:
    return (name for number in count(1) if (name := f"{kind}_{number}") not in taken)
