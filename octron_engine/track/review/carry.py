"""Carrying a person's edits over to a new result, which may have other tracks and even other masks."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from octron_engine.track.observations import kept_apart
from octron_engine.track.review.proofread import new_edit
from storage import results
from storage.detections import Segmentation
from storage.edits import Edit, in_force

NAME_SAMPLES = 5000  # Detections that vote on the new tracks' names. More is slower, and misses fewer short tracks.
SAME_PLACE = 0.5  # How far a mask may be from its match, in diagonals of its box. Farther can match a neighbour.


@dataclass(frozen=True)
class CarriedEdits:
    """How many edits were carried over, how many masks they refer to, and how many of those have no match now."""

    edits: int = 0
    masks: int = 0
    lost: int = 0

    def __str__(self) -> str:
        kept = f"{self.edits} edit{'s were' if self.edits > 1 else ' was'} carried over."
        lost = f" {self.lost} of the {self.masks} masks that they refer to have no match now"
        return kept * bool(self.edits) + f"{lost}: review those moments again." * bool(self.lost)


@dataclass(frozen=True)
class Carried:
    """By the new segmentation's detections: names vouched for, names merely in use, deletions and filled gaps."""

    version: str | None = None
    pins: dict[int, str] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    dropped: tuple[int, ...] = ()
    gaps: tuple[int, ...] = ()
    summary: CarriedEdits = CarriedEdits()

    def edits(self) -> list[Edit]:
        """The start of the new result's log."""
        kept = new_edit("carried", "Kept the earlier result's edits", anchors=tuple(self.pins), dropped=self.dropped)
        filled = new_edit("interpolate", "Kept the earlier result's filled gaps", anchors=self.gaps)
        return [kept] * bool(self.pins or self.dropped) + [filled] * bool(self.gaps)


def carry_over(new: Segmentation) -> Carried:
    """What the edits of the video's current result mean for a new one on this segmentation."""
    project, video = new.project, new.video
    with results.steady(project, video):
        results.settle(project, video)
        if (run := results.current_run(project, video)) is None:
            return Carried()
        edits = in_force(results.edit_log(project, video, run))
        if edits and results.tracks_version(project, video) is None:  # The file was damaged, and has been set aside.
            results.republish(project, video)
        version = results.tracks_version(project, video)
        tracks = results.read_tracks(project, video, ["detection", "individual"]).drop_null().sort_by("detection")
    if not edits:
        return Carried(version)
    present = tracks["detection"].to_numpy()
    translate = _Translator(Segmentation.load(project, video, run.segmentation), new)

    def named(rows: np.ndarray) -> dict[int, str]:
        pairs = zip(translate(present[rows]).tolist(), tracks["individual"].take(rows).to_pylist(), strict=True)
        return {detection: name for detection, name in pairs if detection >= 0}

    anchors = np.flatnonzero(np.isin(present, [anchor for edit in edits for anchor in edit.anchors]))
    deleted = np.setdiff1d(results.read_links(project, video, run)["detection"].to_numpy(), present)
    dropped = translate(np.concatenate([deleted, *(edit.dropped for edit in edits)]).astype(np.int64))
    gaps = translate([a for edit in edits if edit.kind == "interpolate" for a in edit.anchors]).reshape(-1, 2)
    pins = named(anchors)
    return Carried(
        version,
        pins,
        named(np.arange(0, len(present), len(present) // NAME_SAMPLES + 1)),
        tuple(sorted(set(dropped[dropped >= 0].tolist()) - pins.keys())),
        tuple(gaps[(gaps >= 0).all(axis=1)].ravel().tolist()),
        CarriedEdits(len(edits), len(anchors), len(anchors) - len(pins)),
    )


class _Translator:
    """From one segmentation's detections to another's of the same label and place, or −1."""

    def __init__(self, old: Segmentation, new: Segmentation) -> None:
        self._stride = new.run.stride
        self._tables = None if old.run.id == new.run.id else (old.measures().to_pandas(), new.measures().to_pandas())

    def __call__(self, detections: Sequence[int] | np.ndarray) -> np.ndarray:
        if self._tables is None:
            return np.asarray(detections, np.int64)
        old, new = self._tables
        wanted = old.iloc[np.searchsorted(old.detection, detections)]
        wanted = wanted.assign(frame=(wanted.frame / self._stride).round() * self._stride)
        new, labels = new[new.frame.isin(wanted.frame)], pd.Index(wanted.label.unique())
        theirs, ours = (kept_apart(t[["x", "y"]], t.frame, labels.get_indexer(t.label)) for t in (new, wanted))
        distance, nearest = KDTree(theirs).query(ours)
        close = distance < SAME_PLACE * np.hypot(wanted.x1 - wanted.x0 + 1, wanted.y1 - wanted.y0 + 1)
        return np.where(close, np.append(new.detection, -1)[nearest], -1)
