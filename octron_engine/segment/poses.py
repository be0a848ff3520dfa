"""What a pose model learns from: which keypoints, and whether there are masks to learn with them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from octron_engine.models.protocol import stand_in
from octron_engine.settings import TrainSettings
from storage.annotations import Annotations, Keypoint, newest_keypoints
from storage.errors import UserError
from storage.labels import ObjectKey
from storage.masks import Mask


@dataclass(frozen=True)
class Marks:
    """An object's keypoints in order. `xy` is NaN where one is hidden, which is `known`, or not placed, which isn't."""

    xy: np.ndarray
    known: np.ndarray
    carried: np.ndarray

    @classmethod
    def of(cls, names: Sequence[str], points: Mapping[str, Keypoint]) -> "Marks":
        own = [points.get(name) for name in names]
        xy = np.array([point.at if point and point.at else (np.nan, np.nan) for point in own])
        return cls(xy, np.array([p is not None for p in own]), np.array([bool(p and p.carried) for p in own]))

    @property
    def seen(self) -> np.ndarray:
        return ~np.isnan(self.xy[:, 0])


@dataclass(frozen=True)
class Poses:
    """Without `masks`, an object counts once the share `needed` of its keypoints is placed or marked hidden."""

    names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    masks: bool = True
    needed: float = 0.5
    notes: tuple[str, ...] = ()

    def bodies(self, annotations: Annotations, frame: int) -> dict[ObjectKey, tuple[Mask, Marks | None]]:
        """The mask, or its stand-in, and the keypoints of each object that can be learnt from in a frame."""
        marked = _marks(annotations, frame, self.names)
        if self.masks:
            return {key: (mask, marked.get(key)) for key, mask in annotations.masks(frame).items()}
        size = annotations.video.width, annotations.video.height
        return {
            key: (hull, marks)
            for key, marks in marked.items()
            if marks.known.mean() >= self.needed and (hull := stand_in(marks.xy, *size))
        }


def _marks(annotations: Annotations, frame: int, names: Mapping[str, Sequence[str]]) -> dict[ObjectKey, Marks]:
    """Carried keypoints are only as good as the mask that they came with, so they go when it does."""
    entries, found = annotations.at(frame), {}
    for key, points in annotations.points(frame).items():
        state = entries[key].state if key in entries else None
        if key.label in names and state != "absent":
            marks = Marks.of(names[key.label], {n: p for n, p in points.items() if state == "mask" or not p.carried})
            if marks.seen.any():
                found[key] = marks
    return found


def choose_poses(logs: Sequence[Annotations], settings: TrainSettings) -> Poses:
    """The compact model learns masks too if, for each label, at least half of the objects with keypoints have one."""
    names = newest_keypoints(skeleton for annotations in logs for skeleton in annotations.skeletons)
    posed, bare, outlined = Counter[str](), Counter[str](), set[str]()
    for annotations in logs:
        for frame in annotations.frames():
            masked = {key for key, entry in annotations.at(frame).items() if entry.mask}
            outlined |= {key.label for key in masked}
            for key in _marks(annotations, frame, names):
                posed[key.label] += 1
                bare[key.label] += key not in masked
    if not posed:
        raise UserError("There are no keypoints to train on. Place some on the Annotate page, or import labels.")
    compact = settings.model == "compact"
    masks, notes = compact and all(2 * bare[label] <= posed[label] for label in posed), []
    if not masks:
        notes.append("This model gives keypoints and no masks.")
        if others := sorted(outlined - posed.keys()):
            notes.append(f"Labels without keypoints are left out: {', '.join(others)}.")
    elif bare.total():
        notes.append(f"Keypoints of {bare.total()} objects are left out because they have no mask, as the others do.")
    # YOLO cannot ignore a keypoint: it would learn one that is not placed as hidden.
    return Poses({label: names[label] for label in sorted(posed)}, masks, 0.5 if compact else 1, tuple(notes))
