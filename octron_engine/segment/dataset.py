"""Which annotated frames a model learns from, and which are held out."""

import hashlib
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from scipy import ndimage
from skimage.morphology import h_maxima
from skimage.segmentation import watershed

from octron_engine.core import shapes
from octron_engine.segment.poses import Marks, Poses, choose_poses
from octron_engine.settings import TrainSettings
from octron_engine.video.container import Image
from octron_engine.video.reader import VideoReader
from storage.annotations import Annotations, annotated_videos, project_labels
from storage.errors import UserError
from storage.evaluation import evaluation_frames
from storage.labels import Label, ObjectKey
from storage.masks import Mask
from storage.models import FrameRef, Part
from storage.project import Project
from storage.videos import Video

HELD_OUT = 0.15
VIDEOS_TO_SPLIT_BY = 5
NEIGHBOUR_S = 1.0


@dataclass(frozen=True)
class Instance:
    label: Label
    individual: str
    mask: Mask
    marks: Marks | None = None


@dataclass(frozen=True)
class Sample:
    """An annotated frame. `missing` maps the objects that are unknown in it to places where they were seen."""

    video: Video
    frame: int
    instances: tuple[Instance, ...]
    missing: dict[ObjectKey, list[Mask]] = field(default_factory=dict)
    prompted: bool = False

    @property
    def ref(self) -> FrameRef:
        return FrameRef(video_id=self.video.id, frame=self.frame)


@dataclass(frozen=True)
class Dataset:
    project: Project
    labels: tuple[Label, ...]
    parts: dict[Part, list[Sample]]
    left_out: Counter[str]
    by_video: bool
    digest: str
    poses: Poses = field(default_factory=Poses)

    def lacks_animals(self, sample: Sample) -> bool:
        return any(
            key.label == label.name for key in sample.missing for label in self.labels if label.role != "scenery"
        )


def with_images(project: Project, samples: Sequence[Sample]) -> Iterator[tuple[Sample, Image]]:
    for video, group in groupby(sorted(samples, key=lambda s: (s.video.id, s.frame)), lambda sample: sample.video):
        with VideoReader(project, video) as reader:
            yield from ((sample, reader.read(sample.frame)) for sample in group)


def build_dataset(project: Project, settings: TrainSettings, gaps: bool = True) -> Dataset:
    """Without `gaps`, no frame is dropped to keep held-out frames away from the others."""
    labels = project_labels(project)
    left_out: Counter[str] = Counter()
    videos: list[list[Sample]] = []
    digest = hashlib.blake2b(digest_size=8)
    logs = annotated_videos(project)
    in_use = {entry.label for annotations in logs for entry in annotations.entries() if entry.mask}
    poses = choose_poses(logs, settings) if settings.task == "pose" else Poses()
    labels = {name: label for name, label in labels.items() if name in (in_use if poses.masks else poses.names)}
    for annotations in logs:
        digest.update("".join(entry.id for entry in annotations.entries()).encode())
        if poses.names:
            digest.update(repr([poses.names, *((n, annotations.points(n)) for n in annotations.frames())]).encode())
        samples = []
        for sample in _samples(annotations, labels, poses, settings.watershed, left_out):
            if settings.prune and any(key.individual for key in sample.missing):
                left_out["an object is not annotated in them (pruning is on)"] += 1
            else:
                samples.append(sample)
        if samples:
            videos.append(samples)
    if not any(sample.instances for samples in videos for sample in samples):
        reasons = "".join(f" {count} frames were left out because {why}." for why, count in left_out.items())
        raise UserError(f"There are no annotated frames to train on. Annotate a video first.{reasons}")

    parts = _split_videos(videos, settings.seed) if len(videos) >= VIDEOS_TO_SPLIT_BY else None
    by_video = parts is not None and _teaches_all(parts["train"], videos)
    if parts is None or not by_video:
        parts = _split_time(videos, left_out, gaps)
    if settings.max_frames and len(parts["train"]) > settings.max_frames:
        left_out["a smaller training set was asked for"] += len(parts["train"]) - settings.max_frames
        parts["train"] = _balanced_subset(parts["train"], settings.max_frames, settings.seed)
    if untaught := poses.names.keys() - _posed_labels(parts["train"]):
        raise UserError(f"No training frame has the keypoints of {min(untaught)}. Place them in more frames.")
    return Dataset(project, tuple(labels.values()), parts, +left_out, by_video, digest.hexdigest(), poses)


def _samples(
    annotations: Annotations, labels: dict[str, Label], poses: Poses, split: bool, left_out: Counter[str]
) -> Iterator[Sample]:
    seen: dict[ObjectKey, list[int]] = {key: [] for key in annotations.objects if key.label in labels}
    bodies = {frame: poses.bodies(annotations, frame) for frame in annotations.frames()}
    for frame, found in bodies.items():
        for key in found:
            seen[key].append(frame)
    # Scenery that this video does not annotate at all may still be in it; so may animals, if it annotates none.
    here = {key.label for key in seen}
    has_animals = any(labels[name].role != "scenery" for name in here)
    unmentioned = [n for n, label in labels.items() if n not in here and (label.role == "scenery" or not has_animals)]
    clashing = {group[0].frame for group in annotations.clashes()}
    reserved = evaluation_frames(annotations.project).get(annotations.video.id, set())
    for frame in annotations.frames():
        if frame in reserved:
            left_out["they are in the evaluation set"] += 1
            continue
        entries = {key: entry for key, entry in annotations.at(frame).items() if key in seen}
        known = {*bodies[frame], *(key for key, entry in entries.items() if entry.state == "absent")}
        if frame in clashing:
            left_out["two people annotated them differently; choose one on the Annotate page"] += 1
            continue
        if not known:
            if not poses.masks:
                left_out["too few of their keypoints are placed"] += 1
            else:
                left_out["every mask in them was flagged" if annotations.at(frame) else "they have no masks"] += 1
            continue
        missing: dict[ObjectKey, list[Mask]] = {ObjectKey(name, ""): [] for name in unmentioned}
        for key in seen.keys() - known:
            missing[key] = [bodies[n][key][0] for n in sorted(seen[key], key=lambda n: abs(n - frame))[:3]]
        instances = [
            Instance(labels[key.label], key.individual if n == 0 else f"{key.individual}/{n}", piece, marks)
            for key, (mask, marks) in bodies[frame].items()
            for whole in [marks or not split or labels[key.label].role == "scenery"]
            for n, piece in enumerate([mask] if whole else split_touching(mask))
        ]
        prompted = any(entry.source == "prompted" for entry in entries.values())
        yield Sample(annotations.video, frame, tuple(instances), missing, prompted)


def split_touching(mask: Mask) -> list[Mask]:
    """Watershed: cut a mask wherever it narrows to under 60% of its greatest thickness between two thick places."""
    pixels = shapes.as_bytes(mask, 1) > 0
    depth = ndimage.distance_transform_edt(pixels)
    # Flattening the top makes equally thick stretches of one body into a single peak.
    peaks = h_maxima(np.minimum(depth, 0.9 * depth.max()), 0.3 * depth.max())
    markers, count = ndimage.label(peaks, np.ones((3, 3)))
    if count < 2:
        return [mask]
    basins = watershed(-depth, markers, mask=pixels)
    return [piece for n in range(count) if (piece := Mask.trimmed(basins == n + 1, mask.x0 - 1, mask.y0 - 1))]


def _label_names(samples: Sequence[Sample]) -> set[str]:
    return {instance.label.name for sample in samples for instance in sample.instances}


def _posed_labels(samples: Sequence[Sample]) -> set[str]:
    return {instance.label.name for sample in samples for instance in sample.instances if instance.marks}


def _teaches_all(train: Sequence[Sample], videos: Sequence[Sequence[Sample]]) -> bool:
    return all(names(samples) <= names(train) for samples in videos for names in (_label_names, _posed_labels))


def _split_videos(videos: list[list[Sample]], seed: int) -> dict[Part, list[Sample]]:
    rest = random.Random(seed).sample(videos, len(videos))
    wanted = HELD_OUT * sum(map(len, videos))
    parts: dict[Part, list[Sample]] = {"test": [], "val": []}
    for held in parts.values():
        while not held or len(held) + min(map(len, rest)) / 2 < wanted:
            held += rest.pop(min(range(len(rest)), key=lambda at: abs(len(held) + len(rest[at]) - wanted)))
    return parts | {"train": [sample for samples in rest for sample in samples]}


def _split_time(videos: list[list[Sample]], left_out: Counter[str], gaps: bool) -> dict[Part, list[Sample]]:
    """Hold out one end of each video's annotated frames, with a frame dropped wherever two blocks would be close."""
    parts: dict[Part, list[Sample]] = {"train": [], "val": [], "test": []}
    for samples in videos:
        count = round(HELD_OUT * (len(samples) - 2)) if len(samples) >= 7 else 0
        edge = 2 * count + 2
        # Of the two ends, give up the one with fewer of a person's masks, unless it alone shows some label.
        ends = sorted([samples, samples[::-1]], key=lambda order: sum(sample.prompted for sample in order[-edge:]))
        rest = next((list(order) for order in ends if _teaches_all(order[:-edge], [samples])), None)
        if not count or rest is None:
            parts["train"] += samples
            continue
        for part in ("test", "val"):
            block, rest = rest[-count:], rest[:-count]
            parts[part] += block
            if gaps and abs(block[0].frame - rest[-1].frame) <= max(1, NEIGHBOUR_S * block[0].video.fps):
                left_out["they lie between a held-out block and its neighbour"] += 1
                rest.pop()
        parts["train"] += rest
    return parts


def _balanced_subset(samples: list[Sample], count: int, seed: int) -> list[Sample]:
    """A random subset in which each combination of labels keeps its share."""
    shuffled = random.Random(seed).sample(samples, len(samples))
    shuffled.sort(key=lambda sample: sorted(_label_names([sample])))
    return [shuffled[int((at + 0.5) * len(samples) / count)] for at in range(count)]
