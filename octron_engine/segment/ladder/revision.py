"""A model's segmentation with some masks replaced. Saved, it is a run of its own, and the model's stays as it was."""

import hashlib
import shutil
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octron_engine.models.protocol import Detection
from octron_engine.segment.inference import Row, detection_rows
from octron_engine.segment.ladder.cast import Cast
from storage import lake
from storage.detections import MASK_COLUMNS, Segmentation
from storage.files import atomic, now
from storage.masks import Mask

INSIDE = 0.5  # Share of a mask that lies in another, if it is a piece of that animal and not its neighbour.
COVERED = 0.3  # Share of the smaller of two masks that they have in common, if they are of one animal.


def same_animal(one: Mask, other: Mask) -> bool:
    return one.overlap(other) > COVERED * min(one.area, other.area)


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

    def overrule(self, frame: int, better: Sequence[Detection], room: Mapping[str, float], cast: Cast) -> None:
        """Put each mask in the place of those of the same animal, and leave no more of a label than it has `room` for.

        Each takes over the keypoints of the mask that it is most like.
        """
        left, kept = sorted(self.at(frame), key=lambda found: -found.confidence), list[Detection]()
        for new in better:
            like = [old for old in left if old.label == new.label and same_animal(old.mask, new.mask)]
            closest = max(like, key=lambda old: old.mask.iou(new.mask), default=None)
            kept.append(replace(new, points=closest.points if closest else None))
            pieces = [old for old in like if old is closest or old.mask.overlap(new.mask) > INSIDE * old.mask.area]
            twins = [
                o for o in left if self._roles[o.label] == self._roles[new.label] and o.mask.iou(new.mask) > INSIDE
            ]
            left = [old for old in left if not any(old is gone for gone in pieces + twins)]
        have = Counter(new.label for new in better)
        for old in left:
            if have[old.label] < room.get(old.label, np.inf):
                kept.append(old)
                have[old.label] += cast.holds(old.mask)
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
