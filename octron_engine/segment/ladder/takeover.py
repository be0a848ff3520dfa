"""The top rung: SAM 2 follows animals from frame to frame, where no model gets them right."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from octron_engine.core.progress import Progress
from octron_engine.core.shapes import agreement
from octron_engine.models.sam import follow
from octron_engine.models.sam.follow import Follower, Sighting, View
from octron_engine.segment.ladder.order import Counts
from octron_engine.segment.ladder.recognise import Recogniser
from octron_engine.segment.ladder.revision import Revision, believed, same_animal
from octron_engine.video.container import Image
from octron_engine.video.reader import VideoReader
from storage.labels import ObjectKey
from storage.masks import Mask

AGREED, AGREED_STEPS = 0.85, 2  # The model has an animal again once it agrees this well, so many frames running.
PATIENCE = follow.SEARCH_EVERY + 1  # Steps for which a lost animal is looked for, where the model can take it back.
BACKWARDS = 12  # Frames that are decoded at once, since a video cannot be read backwards.


@dataclass(frozen=True)
class Outline:
    """A mask that overrules the model. `quality` is the IoU that SAM 2 expects of it, and 1 for a person's."""

    label: str
    mask: Mask
    quality: float

    @classmethod
    def of(cls, label: str, seen: Sighting) -> "Outline":
        assert seen.mask
        return cls(label, seen.mask, min(seen.quality, 0.99))


@dataclass
class Takeover:
    """`outlines` are by frame. It works for `seconds` of the time budget.

    With a `model`, an animal is handed back as soon as that agrees; without, it is followed as far as it goes.
    """

    recogniser: Recogniser
    reader: VideoReader
    frames: range
    counts: Counts
    seconds: float
    progress: Progress
    model: Revision | None = None
    outlines: dict[int, list[Outline]] = field(default_factory=lambda: defaultdict(list))
    visited: set[tuple[int, str]] = field(default_factory=set)  # Frames in which a label was looked for.

    def __post_init__(self) -> None:
        self._numbers, self._start_s = count(), self.recogniser.sam.effort_s

    @property
    def spent(self) -> bool:
        return self.recogniser.sam.effort_s - self._start_s >= self.seconds

    def wants(self, frame: int, label: str, mask: Mask | None = None) -> bool:
        """Whether a frame has room for one more animal of this label, and none where this mask is."""
        own = [outline.mask for outline in self.outlines.get(frame, ()) if outline.label == label]
        return len(own) < self.counts.get(label, len(own) + 1) and not (mask and any(same_animal(mask, m) for m in own))

    def keep(self, frame: int, label: str, seen: Sighting) -> Outline | None:
        """Take an outline that SAM 2 made at sight, if it is sure of it and the frame has room for it."""
        if not (seen.mask and seen.quality >= follow.SURE and self.wants(frame, label, seen.mask)):
            return None
        self.outlines[frame].append(outline := Outline.of(label, seen))
        return outline

    def start(
        self,
        frame: int,
        seeds: Sequence[Outline],
        directions: Sequence[int] = (1, -1),
        most: int = 0,
        past: int | None = None,
    ) -> None:
        """Follow seeds, which are not kept, from a frame: for `most` steps if given, and at least `past` another."""
        if not seeds or self.spent:
            return
        image = self.reader.read(frame)
        for direction in directions:
            path = range(frame, self.frames.stop if direction > 0 else -1, direction * self.frames.step)[1:]
            if path and not self.spent:
                views = [(seed, View(image, seed.mask)) for seed in seeds]
                followers = {
                    self.recogniser.follower(seed.label, view, next(self._numbers), seed.quality == 1): view
                    for seed, view in views
                }
                follow.remind(self.recogniser.sam, followers)
                self._run(list(followers), path[: most or None], frame if past is None else past)

    def _pictures(self, path: range) -> Iterator[tuple[int, Image]]:
        if path.step > 0:
            yield from self.reader.frames(path)
        else:
            for first in range(0, len(path), BACKWARDS):
                yield from reversed(list(self.reader.frames(path[first : first + BACKWARDS][::-1])))

    def _run(self, followers: list[Follower], path: range, past: int) -> None:
        sam, agreed = self.recogniser.sam, dict.fromkeys(followers, 0)
        for frame, image in self._pictures(path):
            followers = [follower for follower in followers if self.wants(frame, follower.key.label)]
            if not followers or self.spent:
                return
            # Stretches may take all the time allowed, and a whole video takes all its frames.
            done = (
                (sam.effort_s - self._start_s, self.seconds) if self.model else (len(self.outlines), len(self.frames))
            )
            self.progress(f"SAM 2 is following the animals of {self.reader.video.name}", *done)
            sightings = follow.look(sam, image, {follower: follower.window(image, 1) for follower in followers})
            follow.recover(sam, image, sightings)
            settled = self.outlines.get(frame, ())
            follow.flag_confusions(
                sightings, [(self.recogniser.labels[o.label].role, ObjectKey(o.label, ""), o.mask) for o in settled]
            )
            for follower, sighting in sightings.items():
                self.visited.add((frame, follower.key.label))
                follower.take(sighting, image, 1)
                agreed[follower] = agreed[follower] + 1 if self._model_has(frame, follower, sighting) else 0
                if sighting.found and not agreed[follower]:
                    self.outlines[frame].append(Outline.of(follower.key.label, sighting))
                gave_up = self.model and follower.missed > PATIENCE
                if sighting.confused or gave_up or min(agreed[follower], (frame - past) / path.step) >= AGREED_STEPS:
                    followers.remove(follower)

    def _model_has(self, frame: int, follower: Follower, sighting: Sighting) -> bool:
        found = believed(self.model.at(frame), follower.key.label, self.counts) if self.model else []
        return any(agreement(detection.mask, sighting.found) >= AGREED for detection in found)
