"""Carrying a person's edits over to a new result, which may have other tracks and even other masks."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from storage import results
from storage.detections import Segmentation
from storage.edits import Edit, in_force
from storage.files import new_id, now

NAME_SAMPLES = 5000


@dataclass(frozen=True)
class Carried:
    """By the new segmentation's detections: names vouched for, names merely in use, deletions and filled gaps."""

    version: str | None = None
    pins: dict[int, str] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    dropped: tuple[int, ...] = ()
    gaps: tuple[int, ...] = ()
    summary: str = ""

    def edits(self) -> list[Edit]:
        """The start of the new result's log."""
        kept = Edit(
            id=new_id(),
            created=now(),
            kind="carried",
            anchors=tuple(self.pins),
            dropped=self.dropped,
            description="Kept the earlier result's edits",
        )
        filled = Edit(
            id=new_id(),
            created=now(),
            kind="interpolate",
            anchors=self.gaps,
            description="Kept the earlier result's filled gaps",
        )
        return [kept] * bool(self.pins or self.dropped) + [filled] * bool(self.gaps)


def carry_over(new: Segmentation) -> Carried:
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
    summary = f"{len(edits)} edit{'s were' if len(edits) > 1 else ' was'} carried over."
    if lost := len(anchors) - len(pins):
        summary += (
            f" {lost} of the {len(anchors)} masks that they refer to have no match now: review those moments again."
        )
    return Carried(
        version,
        pins,
        named(np.arange(0, len(present), len(present) // NAME_SAMPLES + 1)),
        tuple(sorted(set(dropped[dropped >= 0].tolist()) - pins.keys())),
        tuple(gaps[(gaps >= 0).all(axis=1)].ravel().tolist()),
        summary,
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
        wanted = old.set_index("detection").loc[np.unique(detections)].reset_index()
        wanted["frame"] = (wanted.frame / self._stride).round().astype(int) * self._stride
        pairs = wanted.merge(new, on=["frame", "label"], suffixes=("", "_new"))
        pairs["apart"] = np.hypot(pairs.x - pairs.x_new, pairs.y - pairs.y_new) / np.hypot(
            pairs.x1 - pairs.x0 + 1, pairs.y1 - pairs.y0 + 1
        )
        best = pairs[pairs.apart < 0.5].sort_values("apart").drop_duplicates("detection")
        return best.set_index("detection").detection_new.reindex(detections, fill_value=-1).to_numpy(np.int64)
