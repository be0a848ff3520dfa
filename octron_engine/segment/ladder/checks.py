"""Spot checks: a model's masks in a spread of frames, against SAM 2's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from octron_engine.core.progress import Progress
from octron_engine.core.shapes import agreement
from octron_engine.models.protocol import CONFIDENT, Detection, detect
from octron_engine.models.sam.follow import SURE, Sighting
from octron_engine.models.sam.sam import Memory
from octron_engine.segment.inference import ModelChoice
from octron_engine.segment.ladder.cast import Cast
from octron_engine.segment.ladder.recognise import Recogniser
from octron_engine.segment.ladder.revision import same_animal
from octron_engine.video.container import Image
from octron_engine.video.reader import VideoReader
from storage.masks import Mask

FRAMES = 15  # More give a steadier estimate, and each costs a look.
SEARCHES = 4  # Frames in which the whole picture is searched for an animal that the model missed.
FAILED = 0.7  # A mask that agrees less than this with SAM 2's is wrong.
PLAUSIBLE, RECOGNISED = 0.5, 0.7  # SAM 2's own quality, from which it has seen an animal, and may go by it.
GOLDEN = 0.618  # Steps of this share go evenly through any number of ranks.
HOPELESS = 0.75  # With less agreement in the first third of the frames, the rest cannot save a model.


@dataclass(frozen=True)
class Check:
    """One of the model's masks, or None for an animal that it missed, beside SAM 2's. So many `animals` are there."""

    frame: int
    label: str
    mask: Mask | None
    seen: Sighting
    animals: float

    @property
    def agreement(self) -> float:
        return agreement(self.mask, self.seen.mask)


def mean_agreement(checks: Sequence[Check]) -> float:
    weights = [max(check.animals, bool(check.mask)) for check in checks]
    return float(np.average([check.agreement for check in checks], weights=weights)) if any(weights) else 0


def _strayed(outline: Mask | None, meant: Mask, masks: Sequence[Mask]) -> bool:
    """Whether SAM 2 has outlined a neighbour instead of the animal that was meant, or along with it."""
    return any(outline and mask is not meant and same_animal(outline, mask) for mask in masks)


def check_frames(frames: range) -> list[int]:
    """The middle of each of `FRAMES` equal stretches."""
    return sorted({frames[int((n + 0.5) * len(frames) / FRAMES)] for n in range(FRAMES)})


@dataclass
class Checker:
    recogniser: Recogniser
    reader: VideoReader
    cast: Cast
    progress: Progress
    _searches: dict[str, list[bool]] = field(default_factory=dict)
    _sure: dict[str, dict[int, Memory]] = field(default_factory=dict)  # By label and frame.

    def run(self, choice: ModelChoice, frames: range, give_up: bool) -> list[Check]:
        """With `give_up`, a model that is hopeless in every third frame is not checked in the others."""
        chosen, checks, self._searches = check_frames(frames), list[Check](), {}
        for done, batch in ((0, chosen[1::3]), (len(chosen[1::3]), sorted({*chosen} - {*chosen[1::3]}))):
            if give_up and checks and mean_agreement(checks) < HOPELESS:
                break
            for turn, (frame, image) in enumerate(self.reader.frames(batch), done):
                self.progress(f"Checking the masks of {self.reader.video.name}", turn, len(chosen))
                checks += self._check(frame, image, detect(choice.segmenter, image), turn)
        return checks

    def _check(self, frame: int, image: Image, found: list[Detection], turn: int) -> Iterator[Check]:
        """One mask of each label, a different rank each turn, and a search if an animal is lacking."""
        for label in self.recogniser.labels:
            own = self.cast.believed(found, label)
            masks = [detection.mask for detection in own]
            if own:
                chosen = own[int(turn * GOLDEN % 1 * len(own))]
                sure = self._sure.setdefault(label, {})
                lately = sure[min(sure, key=lambda other: abs(other - frame))] if sure else None
                seen = self.recogniser.outline(label, image, chosen.mask, lately)
                if seen.memory and seen.mask and seen.quality >= RECOGNISED:
                    sure[frame] = seen.memory
                if self.cast.counts.get(label, len(own)) > 1 and _strayed(seen.mask, chosen.mask, masks):
                    seen = self.recogniser.redrawn(image, chosen.mask)
                others = sum(other.confidence >= CONFIDENT for other in own if other is not chosen)
                if seen.quality >= PLAUSIBLE and seen.mask:
                    yield Check(frame, label, chosen.mask, seen, others + 1)
                else:
                    masks.remove(chosen.mask)
                    if chosen.confidence >= CONFIDENT or others:  # A faint mask of nothing would not be tracked.
                        yield Check(frame, label, chosen.mask, seen, others)
            if (lacking := self.cast.usual(label) - self.cast.absent[frame, label] - len(masks)) > 0:
                other, searches = Sighting(None, None, None), self._searches.setdefault(label, [])
                if len(searches) < SEARCHES:
                    other = self.recogniser.search(label, image, masks)
                    searches.append(bool(other.mask and other.quality >= SURE and self.cast.holds(other.mask)))
                    share = float(searches[-1])
                else:
                    share = float(np.mean(searches))
                yield Check(frame, label, None, other, lacking * share)
