"""A model's segmentation with some masks replaced. Saved, it is a run of its own, and the model's stays as it was."""

import hashlib
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octron_engine.models.protocol import CONFIDENT, Detection
from octron_engine.segment.inference import Row, detection_rows
from octron_engine.segment.ladder.order import Counts
from storage import lake
from storage.detections import MASK_COLUMNS, Segmentation
from storage.files import atomic, now
from storage.masks import Mask

COVERED = 0.3  # Share of the smaller of two masks that they have in common, if they are of one animal.


def same_animal(one: Mask, other: Mask) -> bool:
    return one.overlap(other) > COVERED * min(one.area, other.area)


def believed(found: Iterable[Detection], label: str, counts: Counts) -> list[Detection]:
    """What a tracker would take of a frame's detections: the surest, up to the count or else down to `CONFIDENT`."""
    own = sorted((d for d in found if d.label == label), key=lambda d: -d.confidence)
    return own[: counts[label]] if label in counts else [d for d in own if d.confidence >= CONFIDENT]


def believed_rows(measures: pa.Table, label: str, counts: Counts) -> pa.Table:
    """The same, of a whole video's measures."""
    own = measures.filter(pc.field("label") == label)
    if label not in counts:
        return own.filter(pc.field("confidence") >= CONFIDENT)
    own = own.sort_by([("frame", "ascending"), ("confidence", "descending")])
    frames = own["frame"].to_numpy()
    return own.filter(np.arange(len(own)) - np.searchsorted(frames, frames) < counts[label])


def _detection(row: Row) -> Detection:
    points = row.get("points")
    xyc = None if points is None else np.delete(np.array(points, float).reshape(-1, 4), 2, axis=1)
    return Detection(row["label"], Mask.decode(*(row[name] for name in MASK_COLUMNS)), row["confidence"], xyc)  # type: ignore[arg-type]


class Revision:
    def __init__(self, base: Segmentation) -> None:
        self.base, self._rows = base, dict[int, list[Row]]()
        self._part = lru_cache(2)(lambda part: lake.read(base.part_path(part)))
        self._span = base.run.part_frames * base.run.stride
        self._roles = {label.name: label.role for label in base.run.labels}

    def at(self, frame: int) -> list[Detection]:
        if (rows := self._rows.get(frame)) is None:
            part = self._part(frame // self._span)
            first, last = np.searchsorted(part["frame"].to_numpy(), (frame, frame + 1))
            rows = part.slice(first, last - first).to_pylist()
        return [_detection(row) for row in rows]

    def put(self, frame: int, found: list[Detection]) -> None:
        self._rows[frame] = detection_rows(frame, found)

    def overrule(self, frame: int, better: Sequence[Detection], complete: Iterable[str] = ()) -> None:
        """Put masks in the place of those that they cover, and of all others of the `complete` labels.

        Each takes over the keypoints of the mask that it is most like.
        """
        found, kept = self.at(frame), list[Detection]()
        for new in better:
            like = [old for old in found if old.label == new.label and same_animal(old.mask, new.mask)]
            closest = max(like, key=lambda old: old.mask.iou(new.mask), default=None)
            kept.append(replace(new, points=closest.points if closest else None))
        for old in found:
            rivals = [new.mask for new in better if self._roles[new.label] == self._roles[old.label]]
            if old.label not in complete and not any(same_animal(old.mask, mask) for mask in rivals):
                kept.append(old)
        self.put(frame, kept)

    def save(self) -> Segmentation:
        """The base itself if nothing was replaced. A run is named by its masks, so the same ones are reused."""
        if not self._rows:
            return self.base
        by_part, name = defaultdict[int, list[int]](list), hashlib.blake2b(digest_size=8)
        name.update(f"{self.base.run.id} {self.base.run.revision}".encode())
        for frame, rows in sorted(self._rows.items()):
            by_part[frame // self._span].append(frame)
            name.update(
                repr([frame, *([row[c] for c in ("label", "confidence", *MASK_COLUMNS)] for row in rows)]).encode()
            )
        changes = {"id": name.hexdigest(), "created": now(), "revision": 0}
        revised = replace(self.base, run=self.base.run.model_copy(update=changes))
        revised.save()
        for part in revised.missing_parts():
            if frames := by_part.get(part):
                kept = self._part(part).filter(~pc.field("frame").isin(frames))
                fresh = pa.Table.from_pylist(
                    [row for frame in frames for row in self._rows[frame]], revised.run.columns
                )
                table = pa.concat_tables([kept.cast(fresh.schema), fresh]).sort_by("detection")
                revised.write_part(part, table, self.base.damaged_in(part))
            else:
                with atomic(revised.part_path(part)) as temporary:
                    shutil.copyfile(self.base.part_path(part), temporary)
        return revised
