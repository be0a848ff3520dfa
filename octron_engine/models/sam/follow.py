"""Following objects from one frame to another, judging whether SAM 2 is still on them, and finding lost ones again."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

import numpy as np

from octron_engine.core import shapes
from octron_engine.models.sam.sam import RECENT, Memory, Sam
from octron_engine.models.sam.windows import BODY_LENGTHS, Window
from octron_engine.video.container import Image
from storage.labels import ObjectKey, Role
from storage.masks import Mask

SURE = 0.8  # SAM 2's own quality from which a surprising mask is believed: spread wings, or an animal that comes back.
CRISP = 0.88  # Below this quality an outline needs more pixels, if the picture has them.
COLLAPSED, GREW = 0.45, 1.7  # Area against that of the last few masks.
MERGED = 0.4  # Share of the smaller mask that two objects have in common.
JUMP = 4.0  # Body lengths in one step, beyond which even a whole-frame find is not believed.
ROOM = 1.8  # Body lengths across a window.
STOUT = 0.92  # A body with less than this share of its area in thick parts has limbs that need a larger input.
SHRINK = 0.95  # A window narrows by at most this in a step, so that it still holds folded wings or a hidden half.
SEARCH_EVERY = 4  # Steps between whole-frame searches for a lost object, which cost several looks each.

LOST = "SAM 2 lost it"

Settled = tuple[Role, ObjectKey, Mask]


class View(NamedTuple):
    """A frame, and an object's mask in it."""

    image: Image
    mask: Mask


@dataclass
class Sighting:
    """`confused` says that the problem is with another object, so that its name can no longer be trusted."""

    mask: Mask | None
    memory: Memory | None
    problem: str | None
    quality: float = 0
    confused: bool = False
    cut: bool = False  # By the edge of its window.

    @property
    def found(self) -> Mask | None:
        return None if self.problem else self.mask


def input_size(sam: Sam, mask: Mask, side: int, fine: bool) -> int:
    """The input that puts 3 of SAM 2's mask cells across the body, for a picture whose longer side is `side`.

    It at most halves the resolution. If `fine`, it about keeps it, and thin limbs too, up to twice the base size.
    """
    window = min(ROOM * shapes.extent(mask), side)
    needed = max(12 * window / max(shapes.thickness(mask), 4), min(window / (1.1 if fine else 2), 2 * sam.base_size))
    stout = shapes.opened(mask, round(4 * window / sam.base_size / 2)) if fine else mask  # Thicker than a cell.
    if window > sam.base_size / 2 and (not stout or stout.area < STOUT * mask.area):
        needed = max(needed, 2 * sam.base_size)
    factors = (1, 2, 4) if sam.device.type == "cpu" else (2, 4)
    return next((f * sam.base_size for f in factors if f * sam.base_size >= needed), 4 * sam.base_size)


@dataclass(eq=False)
class Follower:
    """One object being followed. Its memory has a fixed size, however long it is followed.

    `anchors` are the views that it never forgets, and `missed` counts the steps since it was `last` seen.
    """

    key: ObjectKey
    role: Role
    last: View
    size: int
    length: float
    anchors: list[View] = field(default_factory=list)
    lasting: list[Memory] = field(default_factory=list)
    recent: deque[Memory] = field(default_factory=lambda: deque(maxlen=RECENT))
    areas: deque[int] = field(default_factory=lambda: deque(maxlen=RECENT))
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    missed: int = 0
    wide: list[Memory] = field(default_factory=list)  # Of whole frames, for searching.

    @classmethod
    def start(cls, sam: Sam, key: ObjectKey, role: Role, view: View, fine: bool = False) -> "Follower":
        """It remembers nothing until it is given to `remind`."""
        size = input_size(sam, view.mask, max(view.image.shape), fine)
        return cls(key, role, view, size, shapes.extent(view.mask), areas=deque([view.mask.area], maxlen=RECENT))

    @property
    def mask(self) -> Mask:
        return self.last.mask

    def window(self, image: Image, frames_ahead: int = 0, at: Mask | None = None, wider: float = 1) -> Window:
        mask = at or self.mask
        lead = np.clip(self.velocity * frames_ahead, -self.length / 2, self.length / 2)
        length = max(self.length, wider * shapes.extent(mask)) * min(1 + self.missed / 4, 1.5)
        return Window.around(np.reshape(mask.box, (2, 2)).mean(axis=0) + lead, length * ROOM / BODY_LENGTHS, image)

    def take(self, sighting: Sighting, image: Image, frames_ahead: int) -> None:
        """Go on from a sighting. One with a problem is not remembered, so that it cannot lead the next astray."""
        if (mask := sighting.found) is None:
            self.missed, self.velocity = self.missed + 1, np.zeros(2)
            return
        assert sighting.memory
        self.velocity = np.subtract(mask.centroid, self.mask.centroid) / frames_ahead * (not self.missed)
        self.length = max(SHRINK * self.length, shapes.extent(mask))
        self.last, self.missed, self.wide = View(image, mask), 0, []
        self.areas.append(mask.area)
        self.recent.append(sighting.memory)

    def problem(self, mask: Mask | None, quality: float) -> str | None:
        if mask is None or (self.missed and quality < SURE):
            return LOST
        if quality < SURE and mask.area < COLLAPSED * min(self.areas):
            return "its mask collapsed"
        if quality < SURE and mask.area > GREW * max(median(self.areas), self.areas[-1]):
            return "its mask swelled, as when it merges with something else"
        if math.dist(mask.centroid, self.mask.centroid) > JUMP * self.length * (1 + self.missed):
            return "its mask jumped"
        return None


def _batches(sam: Sam, followers: Iterable[Follower], alike: Callable[[Follower], object]) -> Iterator[list[Follower]]:
    groups = defaultdict(list)
    for follower in followers:
        groups[follower.size, alike(follower)].append(follower)
    for group in groups.values():
        count = max(1, sam.batch * sam.base_size**2 // group[0].size ** 2)
        yield from (group[start : start + count] for start in range(0, len(group), count))


def _memories(sam: Sam, size: int, views: Sequence[View], windows: Sequence[Window]) -> list[Memory]:
    pairs = list(zip(views, windows, strict=True))
    encoded = sam.encode([window.crop(view.image, size) for view, window in pairs])
    answers = sam.remember(encoded, [window.crop_mask(view.mask, size) for view, window in pairs])
    return [answer.memory for answer in answers if answer.memory]


def remind(sam: Sam, views: Mapping[Follower, View]) -> None:
    """Add trusted masks to the followers' lasting memory."""
    for batch in _batches(sam, views, lambda follower: None):
        own = [views[follower] for follower in batch]
        windows = [follower.window(view.image, at=view.mask) for follower, view in zip(batch, own, strict=True)]
        for follower, memory in zip(batch, _memories(sam, batch[0].size, own, windows), strict=True):
            follower.anchors.append(views[follower])
            follower.lasting.append(memory)


def look(sam: Sam, image: Image, windows: Mapping[Follower, Window]) -> dict[Follower, Sighting]:
    """Find each follower in its window. Changes nothing, so a step can be tried again."""
    sightings = {}
    for batch in _batches(sam, windows, lambda follower: (len(follower.lasting), len(follower.recent))):
        encoded = sam.encode([windows[follower].crop(image, follower.size) for follower in batch])
        answers = sam.follow(encoded, [f.lasting for f in batch], [list(f.recent) for f in batch])
        for follower, answer in zip(batch, answers, strict=True):
            mask = windows[follower].to_mask(answer.logits)
            mask = shapes.tidied(mask, speck=0.02) if mask else None
            cut = bool(mask and windows[follower].cuts(mask, image))
            problem = LOST if cut else follower.problem(mask, answer.quality)
            sightings[follower] = Sighting(mask, answer.memory, problem, answer.quality, cut=cut)
    return sightings


def sharpen(sam: Sam, image: Image, sightings: dict[Follower, Sighting], frames_ahead: int) -> None:
    """Look again, and from now on, at twice the resolution at outlines that are too coarse for SAM 2 to be sure of."""
    for follower, seen in sightings.items():
        window = follower.window(image, frames_ahead)
        if seen.mask and seen.quality < CRISP and 1.1 * follower.size < window.side and follower.size == sam.base_size:
            anchors, last = follower.anchors, follower.last
            follower.size, follower.anchors, follower.lasting = 2 * follower.size, [], []
            for view in anchors:
                remind(sam, {follower: view})
            follower.recent.clear()
            follower.recent.extend(_memories(sam, follower.size, [last], [follower.window(last.image)]))
            sightings |= look(sam, image, {follower: window})


def search_whole_frame(sam: Sam, image: Image, lost: Sequence[Follower]) -> dict[Follower, Mask]:
    """Rough masks for objects that are not in their windows."""
    whole = Window.whole(image)
    size = sam.base_size * (2 if whole.side < 12 * min(follower.length for follower in lost) else 4)
    now, found = sam.encode([whole.crop(image, size)]), {}
    for follower in lost:
        if not follower.wide or follower.wide[0].features.shape[-1] != now.shapes[-1][1]:
            views = [follower.anchors[-1], follower.last][: 1 + (follower.last is not follower.anchors[-1])]
            follower.wide = _memories(sam, size, views, [Window.whole(view.image) for view in views])
        if mask := whole.to_mask(sam.follow(now, [follower.wide[:1]], [follower.wide[1:]])[0].logits):
            found[follower] = shapes.tidied(mask, speck=0.99)
    return found


def recover(sam: Sam, image: Image, sightings: dict[Follower, Sighting], search: bool = True) -> None:
    """Look again for objects that left their windows: where a cut mask points, then over the whole frame."""

    def retry(places: Mapping[Follower, Mask]) -> None:
        sightings.update(look(sam, image, {f: f.window(image, at=mask, wider=1.25) for f, mask in places.items()}))

    for _ in range(2):
        retry({f: seen.mask for f, seen in sightings.items() if seen.cut and seen.mask})
    lost = [f for f, seen in sightings.items() if seen.problem == LOST and f.missed % SEARCH_EVERY == 0]
    if lost and search:
        retry(search_whole_frame(sam, image, lost))


def flag_confusions(sightings: Mapping[Follower, Sighting], others: Sequence[Settled]) -> None:
    """Mark sightings that lie on another object, or that leapt to where another was. `others` are settled masks."""
    sound = [(f, seen, seen.found) for f, seen in sightings.items() if seen.found and f.role != "scenery"]
    for follower, sighting, mask in sound:
        # One that is being searched for cannot take the mask of one that was never lost.
        rivals = [(f.role, f.key, m) for f, _, m in sound if f is not follower and (follower.missed or not f.missed)]
        for role, key, other in [*rivals, *others]:
            if role == follower.role and mask.overlap(other) > MERGED * min(mask.area, other.area):
                sighting.problem = f"its mask merged with {key}"
        leap = math.dist(mask.centroid, follower.mask.centroid)
        alike = [f.mask for f in sightings if f is not follower and f.key.label == follower.key.label]
        if leap > follower.length and any(math.dist(mask.centroid, other.centroid) < leap for other in alike):
            sighting.problem = sighting.problem or "its mask jumped towards another animal"
        sighting.confused = bool(sighting.problem) and not follower.missed
