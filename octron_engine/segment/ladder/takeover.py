"""The top rung: SAM 2 follows animals from frame to frame, where no model gets them right."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from octron_engine.core.progress import Progress
from octron_engine.core.shapes import agreement
from octron_engine.models.sam import follow
from octron_engine.models.sam.follow import Follower, Sighting, View
from octron_engine.segment.ladder.cast import Cast
from octron_engine.segment.ladder.recognise import Recogniser
from octron_engine.segment.ladder.revision import Revision, same_animal
from octron_engine.video.container import Image
from octron_engine.video.reader import VideoReader
from storage.labels import ObjectKey
from storage.masks import Mask

AGREED, AGREED_STEPS = 0.85, 2  # The model has an animal again once it agrees this well, so many frames running.
PATIENCE = follow.SEARCH_EVERY + 1  # Steps for which a lost animal is looked for, where the model can take it back.
DOUBTFUL = 0.6  # SAM 2's own quality, below which its mask does not overrule a good model.
BACKWARDS = 12  # Frames that are decoded at once, since a video cannot be read backwards.


class Outline:
    """A mask that overrules the model. `quality` is the IoU that SAM 2 expects of it, and 1 for a person's."""

    def __init__(self, label: str, mask: Mask, quality: float) -> None:
        self.label, self.quality, self._stored = label, quality, (mask.encode(), *mask.box)  # A day's fit in memory.

    @classmethod
    def of(cls, label: str, seen: Sighting) -> "Outline":
        assert seen.mask
        return cls(label, seen.mask, min(seen.quality, 0.99))

    @property
    def mask(self) -> Mask:
        return Mask.decode(*self._stored)


@dataclass
class Takeover:
    """`outlines` are by frame. It works for `seconds` of the time budget.

    With a `model`, an animal is handed back as soon as that agrees; without, it is followed as far as it goes.
    """

    recogniser: Recogniser
    reader: VideoReader
    frames: range
    cast: Cast
    seconds: float
    progress: Progress
    model: Revision | None = None
    outlines: dict[int, list[Outline]] = field(default_factory=lambda: defaultdict(list))
    visited: set[tuple[int, str]] = field(default_factory=set)  # Frames in which a label was looked for.

    def __post_init__(self) -> None:
        self._numbers, self._start_s = count(), self.recogniser.sam.effort_s
        self._trusted: list[Follower] = []

    @property
    def spent(self) -> bool:
        return self.recogniser.sam.effort_s - self._start_s >= self.seconds

    def wants(self, frame: int, label: str, mask: Mask | None = None) -> bool:
        """Whether a frame has room for one more animal of this label, and none where this mask is."""
        own = [outline.mask for outline in self.outlines.get(frame, ()) if outline.label == label]
        return len(own) < self.cast.room(frame, label) and not (mask and any(same_animal(mask, m) for m in own))

    def keep(self, frame: int, label: str, seen: Sighting) -> Outline | None:
        """Take an outline that SAM 2 made at sight, if it is sure of it and the frame has room for it."""
        if not (seen.mask and seen.quality >= follow.SURE and self.wants(frame, label, seen.mask)):
            return None
        if not self.cast.holds(seen.mask):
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
                self._trusted = [each for each, seed in zip(followers, seeds, strict=True) if seed.quality == 1]
                follow.remind(self.recogniser.sam, followers)
                self._run(list(followers), path[: most or None], frame if past is None else past)

    def _pictures(self, path: range) -> Iterator[tuple[int, Image]]:
        if path.step > 0:
            yield from self.reader.frames(path)
        else:
            for first in range(0, len(path), BACKWARDS):
                yield from reversed(list(self.reader.frames(path[first : first + BACKWARDS][::-1])))

    def _run(self, followers: list[Follower], path: range, past: int) -> None:
        sam, labels, agreed = self.recogniser.sam, self.recogniser.labels, dict.fromkeys(followers, 0)
        drawn: dict[Follower, list[tuple[int, Outline]]] = {follower: [] for follower in followers}
        for frame, image in self._pictures(path):
            followers = [follower for follower in followers if self.wants(frame, follower.key.label)]
            if not followers or self.spent:
                return
            # Stretches may take all the time allowed, and a whole video takes all its frames.
            used = sam.effort_s - self._start_s
            done = (used, self.seconds) if self.model else (len(self.outlines), len(self.frames))
            self.progress(f"SAM 2 is following the animals of {self.reader.video.name}", *done)
            sightings = follow.look(sam, image, {follower: follower.window(image, 1) for follower in followers})
            # In a crowd a search of the whole frame finds a neighbour, and a good model finds the animal sooner.
            crowd = self.model and any(self.cast.usual(follower.key.label) > 1 for follower in followers)
            follow.recover(sam, image, sightings, search=not crowd)
            settled = (outline for outline in self.outlines.get(frame, ()) if outline.label in labels)
            follow.flag_confusions(sightings, [(labels[o.label].role, ObjectKey(o.label, ""), o.mask) for o in settled])
            for follower, sighting in sightings.items():
                label = follower.key.label
                found = (
                    [detection.mask for detection in self.cast.believed(self.model.at(frame), label)]
                    if self.model
                    else []
                )
                if self.model and sighting.quality < DOUBTFUL:  # That is no better than the model.
                    sighting.problem = follow.LOST
                self.visited.add((frame, label))
                follower.take(sighting, image, 1)
                same = any(agreement(mask, sighting.found) >= AGREED for mask in found)
                agreed[follower] = agreed[follower] + 1 if same else 0
                if sighting.found and not same:
                    self.outlines[frame].append(outline := Outline.of(label, sighting))
                    drawn[follower].append((frame, outline))
                    if len(drawn[follower]) % PATIENCE == 0 and self._astray(follower, frame, image, found):
                        for at, outline in drawn[follower]:
                            self.outlines[at].remove(outline)
                        sighting.confused = True
                gave_up = self.model and follower.missed > PATIENCE
                if sighting.confused or gave_up or min(agreed[follower], (frame - past) / path.step) >= AGREED_STEPS:
                    followers.remove(follower)

    def _astray(self, follower: Follower, frame: int, image: Image, found: Sequence[Mask]) -> bool:
        """Whether the model has every animal somewhere else, and SAM 2 bears out even the least sure of them.

        One that began at a person's mask is believed all the same.
        """
        label = follower.key.label
        if not found or len(found) < self.cast.room(frame, label) or any(same_animal(follower.mask, m) for m in found):
            return False
        seen = self.recogniser.outline(label, image, found[-1])
        return (
            follower not in self._trusted and seen.quality >= follow.SURE and agreement(seen.mask, found[-1]) >= AGREED
        )
