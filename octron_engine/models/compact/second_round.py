"""More training frames for free: the half-trained model proposes masks across the videos, and SAM 2 redraws them."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from octron_engine.core import shapes
from octron_engine.core.progress import Progress
from octron_engine.models.protocol import CONFIDENT, Detection, Segmenter, detect
from octron_engine.models.sam.prompts import refine
from octron_engine.models.sam.sam import Sam
from octron_engine.models.training import NEIGHBOUR_S, Dataset, Instance, Sample
from octron_engine.video.container import Image
from octron_engine.video.diverse import diverse_frames
from octron_engine.video.reader import VideoReader
from storage.errors import UserError
from storage.evaluation import evaluation_frames
from storage.labels import ObjectKey
from storage.masks import Mask, union
from storage.videos import Video, list_videos

MASKS, FEWEST_FRAMES, MOST_FRAMES, MOST_VIDEOS = 90, 4, 36, 6  # Variety, against the time that SAM 2 takes.
AGREEMENT = 0.6  # IoU between the proposal and SAM 2's mask. Higher gives fewer masks, and fewer wrong ones.
SMALLEST, LARGEST = 0.65, 1.3  # Areas against the annotated extremes, beyond which a mask may be a piece or a pair.


def mine(dataset: Dataset, segmenter: Segmenter, sam: Sam, progress: Progress) -> Iterator[tuple[Sample, Image]]:
    """Frames labelled by the two models where they agree. None is near a held-out frame, or in the evaluation set."""
    train = dataset.parts["train"]
    expected: Counter[str] = Counter()
    areas: dict[str, list[int]] = {}
    for sample in train:
        bodies = [instance for instance in sample.instances if instance.label.role != "scenery"]
        expected |= Counter(instance.label.name for instance in bodies)
        for instance in bodies:
            areas.setdefault(instance.label.name, []).append(instance.mask.area)
    if not expected:
        return
    videos = _videos(dataset)
    each = -(-int(np.clip(MASKS // expected.total(), FEWEST_FRAMES, MOST_FRAMES)) // len(videos))
    labels = {label.name: label for label in dataset.labels}
    for number, video in enumerate(videos):
        held = {s.frame for part in ("val", "test") for s in dataset.parts[part] if s.video == video}
        reserved = evaluation_frames(dataset.project).get(video.id, set())
        have = {sample.frame for sample in train if sample.video == video}
        try:
            reader = VideoReader(dataset.project, video)
        except UserError:  # An unannotated video that is not at hand is no reason to stop.
            continue
        with reader:
            margin = round(NEIGHBOUR_S * video.fps)
            frames = diverse_frames(
                reader, each, have, reserved.union(*(range(n - margin, n + margin + 1) for n in held))
            )
            for done, (frame, image) in enumerate(reader.frames(sorted(frames))):
                progress("Labelling more frames with SAM 2", number * each + done, len(videos) * each)
                proposals = [found for found in detect(segmenter, image) if found.label in expected]
                agreed, doubtful = _judge(sam, image, proposals, expected, areas)
                missing = {ObjectKey(name, ""): list[Mask]() for name in labels if name not in expected}
                if doubtful or Counter(found.label for found in agreed) != expected:
                    missing[ObjectKey(next(iter(expected)), "")] = doubtful
                owners = _owners(agreed, {name for name, label in labels.items() if label.role == "part"})
                instances = [Instance(labels[d.label], owner, d.mask) for d, owner in zip(agreed, owners, strict=True)]
                if instances:
                    yield Sample(video, frame, tuple(instances), missing), image


def _videos(dataset: Dataset) -> list[Video]:
    """Training videos first, then others of the same picture size. Held-out videos stay unseen."""
    trained = {sample.video.id: sample.video for sample in dataset.parts["train"]}
    annotated = {sample.video.id for samples in dataset.parts.values() for sample in samples}
    sizes = {(video.width, video.height) for video in trained.values()}
    others = [v for v in list_videos(dataset.project) if v.id not in annotated and (v.width, v.height) in sizes]
    return [*list(trained.values())[: MOST_VIDEOS // 2], *others[:: max(1, len(others) // 3)]][:MOST_VIDEOS]


def _judge(
    sam: Sam, image: Image, proposals: list[Detection], expected: Counter[str], areas: dict[str, list[int]]
) -> tuple[list[Detection], list[Mask]]:
    """Masks to learn from, and places to learn nothing from. Faint extras beyond the usual count are background."""
    ranks: Counter[str] = Counter()
    asked, doubtful = [], []
    for found in sorted(proposals, key=lambda found: -found.confidence):
        ranks[found.label] += 1
        if ranks[found.label] <= expected[found.label]:
            asked.append(found)
            continue
        rim = shapes.grown(found.mask, 2)
        hosts = [at for at, host in enumerate(asked) if host.label == found.label and rim.overlap(host.mask)]
        if len(hosts) == 1 and found.mask.area < 0.7 * asked[hosts[0]].mask.area:  # Perhaps one animal, cut in two.
            host = asked[hosts[0]]
            asked[hosts[0]] = Detection(host.label, union([host.mask, found.mask]) or host.mask, host.confidence)
        elif found.confidence > CONFIDENT:
            doubtful.append(found.mask)
    refined = [seen.mask for seen in refine(sam, image, [found.mask for found in asked])]
    agreed = []
    for found, mask in zip(asked, refined, strict=True):
        rivals = [other for other in refined if other and other is not mask]
        if (
            mask
            and found.confidence > CONFIDENT
            and mask.iou(found.mask) > AGREEMENT
            and SMALLEST * min(areas[found.label]) < mask.area < LARGEST * max(areas[found.label])
            and all(mask.overlap(other) < 0.15 * mask.area or mask.iou(other) < 0.1 for other in rivals)
        ):
            agreed.append(Detection(found.label, mask, found.confidence))
        else:
            doubtful.append(union([found.mask, mask or found.mask]) or found.mask)
    return agreed, doubtful


def _owners(found: list[Detection], parts: set[str]) -> list[str]:
    """Names under which parts that lie together are pasted together."""
    anchors = [n for n, detection in enumerate(found) if detection.label == min(parts, default=None)]
    places = np.array([detection.mask.centroid for detection in found])
    return [
        str(min(anchors, key=lambda a: np.linalg.norm(places[a] - places[n])) if d.label in parts and anchors else n)
        for n, d in enumerate(found)
    ]
