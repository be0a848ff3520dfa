"""Linking the animals of one kind: arena by arena, with one appearance model for them all."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from octron_engine.core.progress import Progress
from octron_engine.settings import LinkSettings
from octron_engine.track.arenas import divide
from octron_engine.track.groups import Group
from octron_engine.track.identity.looks import Looks
from octron_engine.track.observations import Identities, Observations
from octron_engine.track.trackers import Tracker
from octron_engine.video.reader import VideoReader
from storage.arenas import Arena
from storage.detections import Segmentation


@dataclass
class KindLinker:
    """`seen` is the kind's main label. With `keep`, its appearance is stored, and so learnt only once."""

    segmentation: Segmentation
    seen: Observations
    arenas: Sequence[Arena]
    count: int | None
    settings: LinkSettings
    progress: Progress
    pins: Mapping[int, str] = field(default_factory=dict)  # By detection.
    keep: bool = True
    looks_key: str | None = None

    def __post_init__(self) -> None:
        learn, describe, self.groups = cache(self._learn), cache(self._describe), []
        for region in divide(self.seen, self.arenas, self.count):
            seen = self.seen.take(region.rows)
            rows = np.flatnonzero(np.isin(seen.column("detection"), list(self.pins)))
            pins = {
                row: self.pins[number]
                for row, number in zip(rows.tolist(), seen.column("detection")[rows], strict=True)
            }
            self.groups.append(Group(region, seen, self.settings.options, learn, describe, pins))
        self._looks = learn

    def link(self, tracker: Tracker) -> Identities:
        number, (confidence, doubt) = np.full(len(self.seen), -1), np.full((2, len(self.seen)), np.nan)
        for group in self.groups:
            found, rows = tracker.link(group), group.region.rows
            number[rows] = np.where(found.number >= 0, found.number + number.max() + 1, -1)
            if found.confidence is not None:
                confidence[rows], doubt[rows] = found.confidence, found.doubt
        return Identities(number, confidence, doubt)

    def arena_names(self) -> np.ndarray:
        names = np.full(len(self.seen), None)
        for group in self.groups:
            names[group.region.rows] = group.region.name
        return names

    def _learn(self) -> Looks | None:
        detections, segmentation = self.seen.column("detection"), self.segmentation
        inputs = self.seen.label.name, self.count, [arena.model_dump() for arena in self.arenas]
        key = hashlib.blake2b(repr(inputs).encode(), digest_size=8).hexdigest()
        looks = Looks.load(segmentation.looks_path(key), detections) if self.keep else None
        if looks is None:
            from octron_engine.track.identity.learn import learn_looks

            with VideoReader(segmentation.project, segmentation.video) as reader:
                looks = learn_looks(reader, self.seen, self.groups, self.settings.device, self.progress)
            if looks and self.keep:  # Use the stored precision, so that a second run gives the same answer.
                looks.save(segmentation.looks_path(key), detections)
                looks = Looks.load(segmentation.looks_path(key), detections)
        self.looks_key = key if looks else None
        return looks

    def _describe(self) -> np.ndarray | None:
        if self.settings.osnet:
            from octron_engine.track.osnet import osnet_vectors

            with VideoReader(self.segmentation.project, self.segmentation.video) as reader:
                return osnet_vectors(self.settings.osnet, reader, self.seen, self.settings.device, self.progress)
        looks = self._looks() if self.settings.appearance else None
        return looks.vectors if looks and looks.reliability.weight else None
