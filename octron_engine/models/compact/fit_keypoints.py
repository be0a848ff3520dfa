"""Training the keypoint head. Views are never mirrored, since that would exchange left and right."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor

from octron_engine.core import shapes
from octron_engine.core.crops import crop_matrix, warp
from octron_engine.models.compact.crops import relit
from octron_engine.models.compact.design import Design
from octron_engine.models.compact.keypoints import CELLS, SIDE, HeadDesign, log_chances, view
from octron_engine.models.compact.trainer import Trainer
from octron_engine.models.training import Dataset, Sample, Training, with_images

ROOM, PATCH = 1.6, 128  # A patch is this many views wide, in this many pixels.
MOST_PATCHES = 10_000  # About 600 MB.
BLUR = 0.7  # Of a target, in cells.
COVERED, EMPTY = 0.3, 0.04  # Shares of views with part of the animal covered, and with all of it.


@dataclass(frozen=True)
class PoseExample:
    """An animal lying level in its surroundings, and some other place of the same frame."""

    label: str
    pixels: np.ndarray
    elsewhere: np.ndarray | None
    xy: np.ndarray
    known: np.ndarray
    roundness: float


def fit_keypoints(training: Training, design: Design) -> None:
    """Train the head for as many epochs again, and store it beside the network that finds the animals."""
    dataset, folder, seed = training.dataset, training.model.folder, training.settings.seed
    head = _choose_head(dataset)
    patches, held_out = (_patches(dataset, head, dataset.parts[part]) for part in ("train", "val"))
    checks = _batch(head, held_out, 48, np.random.default_rng(0)) if held_out else None
    torch.manual_seed(seed)
    network = head.network(design)
    trainer = Trainer(training, network, _loss, folder / "keypoints-checkpoint.pt")
    for epoch in range(trainer.state["epoch"], training.epochs):
        rng, count = np.random.default_rng([seed, epoch, 1]), 16 if training.device.type == "cpu" else 48
        loss, held_out_loss = trainer.run_epoch(
            "Training keypoints", partial(_batch, head, patches, count, rng), checks
        )
        training.log_epoch(training.epochs + epoch + 1, keypoint_loss=loss, keypoint_validation_loss=held_out_loss)
        trainer.finish_epoch()
    head.write(folder / "keypoints.json")
    trainer.save_weights(folder / "keypoints.safetensors")


def _choose_head(dataset: Dataset) -> HeadDesign:
    reaches: dict[str, list[float]] = {label: [] for label in dataset.poses.names}
    for instance in (instance for sample in dataset.parts["train"] for instance in sample.instances):
        if instance.marks:
            furthest = np.nanmax(np.linalg.norm(instance.marks.xy - instance.mask.centroid, axis=1))
            reaches[instance.label.name].append(max(furthest, shapes.extent(instance.mask) / 2))
    return HeadDesign(
        counts={label: len(names) for label, names in dataset.poses.names.items()},
        spans={label: max(2.3 * float(np.quantile(own, 0.95)), 24) for label, own in reaches.items()},
    )


def _patches(dataset: Dataset, head: HeadDesign, samples: Sequence[Sample]) -> list[list[PoseExample]]:
    """Grouped by label."""
    samples = [sample for sample in samples if any(instance.marks for instance in sample.instances)]
    stride = max(1, math.ceil(sum(len(sample.instances) for sample in samples) / MOST_PATCHES))
    rng, groups = np.random.default_rng(0), dict[str, list[PoseExample]]()
    for sample, image in with_images(dataset.project, samples[::stride]):
        centres = np.array([instance.mask.centroid for instance in sample.instances])
        for instance in sample.instances:
            if not instance.marks:
                continue
            span, (eccentricity, angle) = head.spans[instance.label.name], shapes.axis(instance.mask)
            pixels, matrix = view(image, instance.mask.centroid, math.radians(angle), ROOM * span, PATCH)
            places = rng.random((8, 2)) * image.shape[1::-1]
            clear = [] if sample.missing else [p for p in places if np.linalg.norm(centres - p, axis=1).min() > span]
            elsewhere = view(image, clear[0], 0, span, SIDE)[0] if clear else None
            xy, roundness = _into(matrix, instance.marks.xy), math.sqrt(1 - eccentricity**2)
            patch = PoseExample(instance.label.name, pixels, elsewhere, xy, instance.marks.known, roundness)
            groups.setdefault(patch.label, []).append(patch)
    return list(groups.values())


def _into(matrix: np.ndarray, xy: np.ndarray) -> np.ndarray:
    return (xy - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T


def _batch(head: HeadDesign, groups: list[list[PoseExample]], count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Pixels (n, S, S, 3); keypoints (n, channels, 2), NaN if hidden; and which of them are known."""
    pixels, total = np.empty((count, SIDE, SIDE, 3), np.float32), sum(head.counts.values())
    xy, known = np.full((count, total, 2), np.nan, np.float32), np.zeros((count, total), np.float32)
    for row in range(count):
        group = groups[rng.integers(len(groups))]
        patch, other = (group[at] for at in rng.integers(len(group), size=2))
        own = head.channels(patch.label)
        pixels[row], xy[row, own], known[row, own] = _varied(patch, other, rng)
    return [pixels, xy, known]


def _varied(
    patch: PoseExample, other: PoseExample, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A view as far off as a detection may be. Covering part of it teaches what hidden looks like."""
    tilt = rng.normal(0, 0.15 + 0.5 * patch.roundness**3) if rng.random() < 0.9 else rng.uniform(0, math.pi)
    centre = (PATCH - 1) / 2 + rng.normal(0, 0.035 * PATCH / ROOM, 2)
    scale = PATCH / ROOM / SIDE * math.exp(rng.uniform(-0.15, 0.15))
    matrix = crop_matrix(centre, tilt + math.pi * rng.integers(2), scale, SIDE)
    pixels = warp(patch.pixels, matrix, SIDE, cv2.BORDER_REPLICATE).astype(np.float32)
    xy, known = _into(matrix, patch.xy), patch.known
    draw = rng.random()
    if draw < EMPTY and other.elsewhere is not None:
        return relit(other.elsewhere.astype(np.float32), rng), np.full_like(xy, np.nan), np.ones_like(known)
    if draw < COVERED:
        spot = xy[rng.choice(np.flatnonzero(~np.isnan(xy[:, 0])))] + rng.normal(0, 0.08 * SIDE, 2)
        radius = rng.uniform(0.08, 0.25) * SIDE
        cover = cv2.circle(np.zeros((SIDE, SIDE), np.uint8), np.round(spot).astype(int).tolist(), round(radius), 1, -1)
        plain = other.elsewhere is None or rng.random() < 0.5
        pixels[cover > 0] = rng.uniform(0, 225) + rng.uniform(0, 30, 3) if plain else other.elsewhere[cover > 0]  # type: ignore[index]
        depth = radius - np.linalg.norm(xy - spot, axis=1)
        xy, known = np.where(depth[:, None] > 0, np.nan, xy), known & ~(np.abs(depth) < 1)
    xy[((xy < 0) | (xy > SIDE - 1)).any(axis=1)] = np.nan
    return relit(pixels, rng), xy, known


def _loss(maps: Tensor, xy: Tensor, known: Tensor) -> Tensor:
    """How far the probabilities are from a small blur around each keypoint, or from "hidden"."""
    chances = log_chances(maps)
    offsets = torch.arange(CELLS, device=maps.device) - (xy.nan_to_num()[..., None] - 0.5) / 2
    across, down = (-(offsets**2) / (2 * BLUR**2)).clamp(min=-30).softmax(-1).unbind(2)
    cells = chances[..., :-1].reshape(*known.shape, CELLS, CELLS)
    least = torch.xlogy(across, across).sum(-1) + torch.xlogy(down, down).sum(-1)
    seen = least - ((cells * across[..., None, :]).sum(-1) * down).sum(-1)
    return (torch.where(xy[..., 0].isnan(), -chances[..., -1], seen) * known).sum() / known.sum().clamp(min=1)
