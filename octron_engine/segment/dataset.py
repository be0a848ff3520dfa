"""Which annotated frames a model learns from, and which are held out."""

import hashlib
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy import ndimage
from skimage.morphology import h_maxima
from skimage.segmentation import watershed

from octron_engine.core import shapes
from octron_engine.models.families import FAMILIES
from octron_engine.models.protocol import stand_in
from octron_engine.models.training import NEIGHBOUR_S, Dataset, Instance, Marks, Poses, Sample
from octron_engine.settings import TrainSettings
from storage.annotations import Annotations, annotated_videos, newest_keypoints, project_labels
from storage.errors import UserError
from storage.evaluation import evaluation_frames
from storage.labels import Label, ObjectKey
from storage.masks import Mask
from storage.models import Part
from storage.project import Project

HELD_OUT = 0.15  # Share of the frames for validation, and again for the test. More gives steadier scores.
VIDEOS_TO_SPLIT_BY = 5  # With fewer, holding out whole videos would leave too little to train on.


def build_dataset(project: Project, settings: TrainSettings, gaps: bool = True) -> Dataset:
    """Split the annotated frames into parts. Without `gaps`, none is dropped to keep held-out frames from the rest."""
    labels = project_labels(project)
    left_out: Counter[str] = Counter()
    videos: list[list[Sample]] = []
    digest = hashlib.blake2b(digest_size=8)
    logs = annotated_videos(project)
    in_use = {entry.label for annotations in logs for entry in annotations.entries() if entry.mask}
    poses = _choose_poses(logs, settings) if settings.task == "pose" else Poses()
    labels = {name: label for name, label in labels.items() if name in (in_use if poses.masks else poses.names)}
    for annotations in logs:
        digest.update("".join(entry.id for entry in annotations.entries()).encode())
        if poses.names:
            digest.update(repr([poses.names, *((n, annotations.points(n)) for n in annotations.frames())]).encode())
        samples = []
        for sample in _samples(annotations, labels, poses, settings, left_out):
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


def _marks(annotations: Annotations, frame: int, names: Mapping[str, Sequence[str]]) -> dict[ObjectKey, Marks]:
    """Carried keypoints are only as good as the mask that they came with, so they go when it does."""
    entries, found = annotations.at(frame), {}
    for key, points in annotations.points(frame).items():
        state = entries[key].state if key in entries else None
        usable = {name: point for name, point in points.items() if state == "mask" or not point.carried}
        own = [usable.get(name) for name in names.get(key.label, ())]
        if state != "absent" and any(point and point.at for point in own):
            xy = np.array([point.at if point and point.at else (np.nan, np.nan) for point in own])
            found[key] = Marks(xy, np.array([bool(p) for p in own]), np.array([bool(p and p.carried) for p in own]))
    return found


def _bodies(log: Annotations, frame: int, poses: Poses, needed: float) -> dict[ObjectKey, tuple[Mask, Marks | None]]:
    """The mask, or its stand-in, and the keypoints of each object that can be learnt from in a frame."""
    marked = _marks(log, frame, poses.names)
    if poses.masks:
        return {key: (mask, marked.get(key)) for key, mask in log.masks(frame).items()}
    return {
        key: (hull, marks)
        for key, marks in marked.items()
        if marks.known.mean() >= needed and (hull := stand_in(marks.xy, log.video.width, log.video.height))
    }


def _choose_poses(logs: Sequence[Annotations], settings: TrainSettings) -> Poses:
    """A family that can learns masks too if, for each label, at least half of the objects with keypoints have one."""
    names = newest_keypoints(skeleton for annotations in logs for skeleton in annotations.skeletons)
    posed, bare, outlined = Counter[str](), Counter[str](), set[str]()
    for annotations in logs:
        for frame in annotations.frames():
            masked = {key for key, entry in annotations.at(frame).items() if entry.mask}
            outlined |= {key.label for key in masked}
            for key in _marks(annotations, frame, names):
                posed[key.label] += 1
                bare[key.label] += key not in masked
    if not posed:
        raise UserError("There are no keypoints to train on. Place some on the Annotate page, or import labels.")
    masks, notes = FAMILIES[settings.model].masks_with_keypoints and all(2 * bare[n] <= posed[n] for n in posed), []
    if not masks:
        notes.append("This model gives keypoints and no masks.")
        if others := sorted(outlined - posed.keys()):
            notes.append(f"Labels without keypoints are left out: {', '.join(others)}.")
    elif bare.total():
        notes.append(f"Keypoints of {bare.total()} objects are left out because they have no mask, as the others do.")
    return Poses({label: names[label] for label in sorted(posed)}, masks, tuple(notes))


def _samples(
    annotations: Annotations, labels: dict[str, Label], poses: Poses, settings: TrainSettings, left_out: Counter[str]
) -> Iterator[Sample]:
    seen: dict[ObjectKey, list[int]] = {key: [] for key in annotations.objects if key.label in labels}
    needed = FAMILIES[settings.model].keypoints_needed
    bodies = {frame: _bodies(annotations, frame, poses, needed) for frame in annotations.frames()}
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
            for whole in [marks or not settings.watershed or labels[key.label].role == "scenery"]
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
