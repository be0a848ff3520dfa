"""Linking the animals of one kind: arena by arena, with one appearance model for them all."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from octron_engine.core.progress import Progress
from octron_engine.settings import LinkSettings
from octron_engine.track.arenas import divide
from octron_engine.track.embeddings import Embeddings, normalised
from octron_engine.track.groups import Group
from octron_engine.track.identity.crops import with_frames
from octron_engine.track.observations import Identities, Observations
from octron_engine.track.trackers import Tracker
from octron_engine.video.reader import VideoReader
from storage.arenas import Arena
from storage.detections import Segmentation

log = logging.getLogger(__name__)


@dataclass
class KindLinker:
    """`seen` is the kind's main label. Its embeddings are stored, and so learnt only once."""

    segmentation: Segmentation
    seen: Observations
    arenas: Sequence[Arena]
    count: int | None
    settings: LinkSettings
    progress: Progress
    pins: Mapping[int, str]  # By detection.
    embeddings_key: str | None = None

    def __post_init__(self) -> None:
        self._learnt, self.groups = cache(self._learn), []
        self.arena_names = np.full(len(self.seen), None)  # Of each row.
        for region in divide(self.seen, self.arenas, self.count):
            seen, self.arena_names[region.rows] = self.seen.take(region.rows), region.name
            self.groups.append(Group(region, seen, self.settings.options, self._learnt, seen.named(self.pins)))

    def link(self, tracker: Tracker) -> Identities:
        """Run a tracker on each arena. No two arenas share an identity's number."""
        number, (confidence, doubt) = np.full(len(self.seen), -1), np.full((2, len(self.seen)), np.nan)
        vectors = self._trusted() if tracker.takes_embeddings and self.groups else None
        for group in self.groups:
            rows = group.region.rows
            group.vectors = None if vectors is None else vectors[rows]
            found = tracker.link(group, *tracker.arguments)
            number[rows] = np.where(found.number >= 0, found.number + number.max() + 1, -1)
            confidence[rows], doubt[rows] = found.confidence, found.doubt
        return Identities(number, confidence, doubt)

    def _learn(self) -> Embeddings | None:
        detections, segmentation = self.seen.column("detection"), self.segmentation
        inputs = self.seen.label.name, self.count, [arena.model_dump() for arena in self.arenas]
        key = hashlib.blake2b(repr(inputs).encode(), digest_size=8).hexdigest()
        path = segmentation.embeddings_path(key)
        embeddings = Embeddings.load(path, detections)
        log.info("Embeddings of %s: %s", self.seen.label.name, f"reusing {path}" if embeddings else "learning")
        if embeddings is None:
            from octron_engine.track.identity.learn import learn_embeddings

            with VideoReader(segmentation.project, segmentation.video) as reader:
                embeddings = learn_embeddings(reader, self.seen, self.groups, self.settings.device, self.progress)
            if embeddings:  # Use the stored precision, so that a second run gives the same answer.
                embeddings.save(path, detections)
                embeddings = Embeddings.load(path, detections)
        log.info("Their test: %s", embeddings.reliability if embeddings else "too little to learn from")
        self.embeddings_key = key if embeddings else None
        return embeddings

    def _trusted(self) -> np.ndarray | None:
        if self.settings.osnet:
            from octron_engine.models.embedders.osnet import osnet_vectors

            with VideoReader(self.segmentation.project, self.segmentation.video) as reader:
                frames, vectors = with_frames(reader, self.seen, np.arange(len(self.seen))), list[np.ndarray]()
                for vector in osnet_vectors(self.settings.osnet, frames, self.settings.device):
                    self.progress("Running OSNet", len(vectors), len(self.seen))
                    vectors.append(vector)
            return normalised(np.array(vectors))
        embeddings = self._learnt() if self.settings.appearance else None
        return embeddings.vectors if embeddings and embeddings.reliability.weight else None
