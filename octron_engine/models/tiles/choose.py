"""Whether animals need tiles, and which: from their annotations, or else by trying a network on a video."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from octron_engine.core import shapes
from octron_engine.models.agreement import SAME_ANIMAL
from octron_engine.models.protocol import CONFIDENT, Detection, Segmenter, detect
from octron_engine.models.tiles.cut import Cutter
from octron_engine.models.tiles.grid import LEAST_GAIN, Tiling
from octron_engine.models.tiles.segmenter import Tiled
from octron_engine.models.training import Dataset, Sample
from octron_engine.settings import TrainSettings
from octron_engine.video.container import Image
from octron_engine.video.reader import evenly_spaced
from storage.masks import Mask

TOO_SMALL, ENOUGH = 20, 32  # An animal's size in the network's input: below which it needs tiles, and what they give.
SLENDER = 6  # A body counts as no longer than this many times its thickness, since a thin one vanishes sooner.
ROOM = 1.25  # The overlap, in body lengths.
TRIAL_STEP = math.sqrt(2)  # Between the sides that are tried. Networks bear about half of this in either direction.
CLEARLY_MORE = 3  # Times as many animals as in the whole frame, for tiles to be used with weights of unknown scale.


class Build(NamedTuple):
    """In the frame's pixels, the size of the smaller ones among some animals, and the length of the longest."""

    small: float
    long: float

    @classmethod
    def of(cls, masks: Iterable[Mask]) -> "Build":
        """Neither a few half-hidden animals nor a stray mask decides."""
        lengths, widths = np.array([(shapes.extent(mask), shapes.thickness(mask)) for mask in masks]).T
        return cls(float(np.quantile(np.minimum(lengths, SLENDER * widths), 0.2)), float(np.quantile(lengths, 0.98)))

    def vanishes(self, frame: Sequence[int], size: int) -> bool:
        return self.small * size / max(frame) < TOO_SMALL and max(frame) >= LEAST_GAIN * size

    def overlap(self, side: int) -> int:
        return min(max(math.ceil(ROOM * self.long), side // 16), side // 2)


def for_annotations(samples: Iterable[Sample], size: int) -> Tiling | None:
    """The tiles for a network whose input is `size` pixels long; None if whole frames will do. They never enlarge."""
    masks, whole = defaultdict[tuple[tuple[int, int], str], list[Mask]](list), set[str]()
    for sample in samples:
        for instance in sample.instances:
            if instance.label.role == "scenery" or (instance.marks and len(instance.marks.xy) == 1):
                whole.add(instance.label.name)  # A lone keypoint does not tell how large its animal is.
            else:
                masks[(sample.video.width, sample.video.height), instance.label.name].append(instance.mask)
    builds = {key: Build.of(own) for key, own in masks.items()}
    if not (vanishing := {key: build for key, build in builds.items() if build.vanishes(key[0], size)}):
        return None
    side = max(size, int(size * min(build.small for build in vanishing.values()) / ENOUGH))
    frames, small_labels = {frame for frame, _ in vanishing}, {label for _, label in vanishing}
    tiled = [(label, build) for (frame, label), build in builds.items() if frame in frames]
    whole |= {label for label, build in tiled if label not in small_labels and ROOM * build.long > side / 4}
    return Tiling(
        side=side,
        overlap=max(build.overlap(side) for label, build in tiled if label not in whole),
        whole_labels=tuple(sorted(whole)),
        whole_sizes=tuple(sorted({frame for frame, _ in builds} - frames)),
    )


def pictures_a_frame(dataset: Dataset, settings: TrainSettings) -> float:
    """About how many pictures each training frame becomes."""
    samples = dataset.parts["train"]
    if not (tiling := for_annotations(samples, settings.image_size)):
        return 1
    cutter, some = Cutter(tiling), [samples[n] for n in evenly_spaced(len(samples), 8)]
    return sum(1 for s in some for _ in cutter.views(s, np.zeros((s.video.height, s.video.width), bool))) / len(some)


def _distinct(found: Sequence[Detection]) -> list[Detection]:
    """The confident ones, each once. At a wrong scale a network often finds an animal twice."""
    sure = [each for each in found if each.confidence >= CONFIDENT]
    return [each for n, each in enumerate(sure) if all(each.mask.iou(other.mask) < SAME_ANIMAL for other in sure[:n])]


def by_trial(segmenter: Segmenter, images: Sequence[Image], size: int) -> Tiling | None:
    """For a network whose scale is not known: the tiles in which it is surest of what it misses in whole frames."""
    scenery = tuple(label.name for label in segmenter.labels if label.role == "scenery")
    frame = images[0].shape[:2]

    def animals(way: Segmenter) -> list[Detection]:
        return [each for image in images for each in _distinct(detect(way, image)) if each.label not in scenery]

    def tiny(found: Sequence[Detection]) -> bool:
        return Build.of(each.mask for each in found).vanishes(frame, size)

    if (plain := animals(segmenter)) and not tiny(plain):
        return None
    sides = [round(size * TRIAL_STEP**step) for step in range(int(math.log(max(frame) / size, TRIAL_STEP)))]
    trials = [animals(Tiled(segmenter, Tiling(side=side, overlap=side // 8))) for side in sides]
    scores = [sum(each.confidence - CONFIDENT for each in found) for found in trials]
    found, side = trials[best := int(np.argmax(scores))], sides[best]
    if len(found) < max(CLEARLY_MORE * len(plain), len(images) / 2) or not tiny(found):
        return None
    if 0 < best < len(sides) - 1:  # The top of the parabola through the best score and its neighbours.
        before, top, after = scores[best - 1 : best + 2]
        side = round(side * TRIAL_STEP ** ((after - before) / (2 * (2 * top - before - after))))
    return Tiling(side=side, overlap=Build.of(each.mask for each in found).overlap(side), whole_labels=scenery)
