"""Following objects from one frame to another, and judging whether SAM 2 is still on them."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median

import numpy as np

from octron_engine.core import shapes
from octron_engine.models.sam.sam import RECENT, Memory, Sam
from octron_engine.models.sam.windows import BODY_LENGTHS, Window
from octron_engine.video.container import Image
from storage.labels import ObjectKey, Role
from storage.masks import Mask

COLLAPSED, GREW = 0.45, 1.7  # Area against that of the last few masks.
DRIFT = 3.0  # Area against the prompted mask's, either way.
MERGED = 0.4  # Share of the smaller mask that two objects have in common.
JUMP = 4.0  # Body lengths in one step, beyond which even a whole-frame find is not believed.

LOST = "SAM 2 lost it"


@dataclass(eq=False)
class Follower:
    """One object being propagated. Its memory has a fixed size, however long it is followed."""

    key: ObjectKey
    role: Role
    mask: Mask
    size: int
    length: float
    prompted_area: int
    prompted: list[Memory] = field(default_factory=list)
    recent: deque[Memory] = field(default_factory=lambda: deque(maxlen=RECENT))
    areas: deque[int] = field(default_factory=lambda: deque(maxlen=RECENT))
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))

    @classmethod
    def start(cls, sam: Sam, key: ObjectKey, role: Role, mask: Mask, image: Image) -> "Follower":
        length = shapes.extent(mask)
        side = min(BODY_LENGTHS * length, max(image.shape))
        # The smallest input that puts 3 of SAM 2's mask cells across the body and at most halves the resolution.
        needed = max(12 * side / max(shapes.thickness(mask), 4), min(side / 2, 2 * sam.base_size))
        factors = (1, 2, 4) if sam.device.type == "cpu" else (2, 4)
        size = next((f * sam.base_size for f in factors if f * sam.base_size >= needed), 4 * sam.base_size)
        return cls(key, role, mask, size, length, mask.area, areas=deque([mask.area], maxlen=RECENT))

    def window(self, image: Image, frames_ahead: int = 0, at: Mask | None = None) -> Window:
        mask = at or self.mask
        lead = np.clip(self.velocity * frames_ahead, -self.length / 2, self.length / 2)
        centre = np.reshape(mask.box, (2, 2)).mean(axis=0) + lead
        return Window.around(centre, max(0.9 * self.length, shapes.extent(mask)), image)

    def accept(self, sighting: "Sighting", frames_ahead: int) -> None:
        assert sighting.mask and sighting.memory
        self.velocity = np.subtract(sighting.mask.centroid, self.mask.centroid) / frames_ahead
        self.mask = sighting.mask
        self.areas.append(sighting.mask.area)
        self.recent.append(sighting.memory)

    def problem(self, mask: Mask | None) -> str | None:
        if mask is None:
            return LOST
        usual = median(self.areas)
        if mask.area < max(COLLAPSED * usual, self.prompted_area / DRIFT):
            return "its mask collapsed"
        if mask.area > min(GREW * usual, self.prompted_area * DRIFT):
            return "its mask swelled, as when it merges with something else"
        if math.dist(mask.centroid, self.mask.centroid) > JUMP * self.length:
            return "its mask jumped"
        return None


@dataclass
class Sighting:
    mask: Mask | None
    memory: Memory | None
    problem: str | None


def _batches(sam: Sam, followers: Iterable[Follower], alike: Callable[[Follower], object]) -> Iterator[list[Follower]]:
    groups = defaultdict(list)
    for follower in followers:
        groups[follower.size, alike(follower)].append(follower)
    for group in groups.values():
        count = max(1, sam.batch * sam.base_size**2 // group[0].size ** 2)
        yield from (group[start : start + count] for start in range(0, len(group), count))


def remind(sam: Sam, image: Image, masks: dict[Follower, Mask]) -> None:
    """Add trusted masks in one frame to the followers' lasting memory."""
    for batch in _batches(sam, masks, lambda follower: None):
        views = [(follower.window(image, at=masks[follower]), follower) for follower in batch]
        encoded = sam.encode([window.crop(image, follower.size) for window, follower in views])
        answers = sam.remember(
            encoded, [window.crop_mask(masks[follower], follower.size) for window, follower in views]
        )
        for follower, answer in zip(batch, answers, strict=True):
            assert answer.memory
            follower.prompted.append(answer.memory)


def look(sam: Sam, image: Image, windows: dict[Follower, Window]) -> dict[Follower, Sighting]:
    """Find each follower in its window. Changes nothing, so a step can be tried again."""
    sightings = {}
    for batch in _batches(sam, windows, lambda follower: (len(follower.prompted), len(follower.recent))):
        encoded = sam.encode([windows[follower].crop(image, follower.size) for follower in batch])
        answers = sam.follow(encoded, [f.prompted for f in batch], [list(f.recent) for f in batch])
        for follower, answer in zip(batch, answers, strict=True):
            mask = windows[follower].to_mask(answer.logits)
            mask = shapes.tidied(mask) if mask else None
            cut = LOST if mask and windows[follower].cuts(mask, image) else None
            sightings[follower] = Sighting(mask, answer.memory, cut or follower.problem(mask))
    return sightings


def search_whole_frame(sam: Sam, before: Image, image: Image, lost: Sequence[Follower]) -> dict[Follower, Mask]:
    """Rough masks for objects that left their windows, given the frame in which they were last seen."""
    whole = Window.whole(image)
    size = sam.base_size * (2 if whole.side < 12 * min(follower.length for follower in lost) else 4)
    then, now = sam.encode([whole.crop(before, size)]), sam.encode([whole.crop(image, size)])
    found = {}
    for follower in lost:
        memory = sam.remember(then, [whole.crop_mask(follower.mask, size)])[0].memory
        assert memory
        if mask := whole.to_mask(sam.follow(now, [[memory]], [[]])[0].logits):
            found[follower] = shapes.tidied(mask, speck=0.99)
    return found


def flag_confusions(sightings: dict[Follower, Sighting], others: Sequence[tuple[Role, ObjectKey, Mask]]) -> None:
    """Mark sightings that lie on another object, or that leapt to where another was. `others` are settled masks."""
    sound = [(f, s, s.mask) for f, s in sightings.items() if s.mask and not s.problem and f.role != "scenery"]
    for follower, sighting, mask in sound:
        rivals = [(f.key, m) for f, _, m in sound if f is not follower and f.role == follower.role]
        rivals += [(key, m) for role, key, m in others if role == follower.role]
        for key, other in rivals:
            if mask.overlap(other) > MERGED * min(mask.area, other.area):
                sighting.problem = f"its mask merged with {key}"
        leap = math.dist(mask.centroid, follower.mask.centroid)
        alike = [f.mask for f in sightings if f is not follower and f.key.label == follower.key.label]
        if leap > follower.length and any(math.dist(mask.centroid, other.centroid) < leap for other in alike):
            sighting.problem = sighting.problem or "its mask jumped towards another animal"
