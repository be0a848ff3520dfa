"""Training a compact model, or one on a pretrained encoder."""

import logging
import math
from collections.abc import Iterable
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from octron_engine.core.progress import Progress
from octron_engine.models.compact.crops import Crops, Example
from octron_engine.models.compact.design import Design, choose_design, padded
from octron_engine.models.compact.fit_keypoints import fit_keypoints
from octron_engine.models.compact.network import InferenceNetwork, UNet, new_network
from octron_engine.models.compact.second_round import mine
from octron_engine.models.compact.segmenter import CompactSegmenter
from octron_engine.models.compact.trainer import Trainer
from octron_engine.models.hub import RESNET
from octron_engine.models.sam.sam import load_sam
from octron_engine.models.training import Sample, Training, with_images
from octron_engine.settings import SegmentSettings, TrainSettings
from octron_engine.video.container import Image
from storage.errors import UserError
from storage.evaluation import Frames
from storage.wording import option

log = logging.getLogger(__name__)
MEMORY_BYTES = 1e9  # For the training frames at working scale.


def check(settings: TrainSettings, progress: Progress) -> None:
    if settings.weights:
        given = option("--weights", "Weights")
        raise UserError(f"The {settings.model} model cannot start from a file; {given} is for the YOLO models.")
    if settings.model == "encoder":
        RESNET.find(progress=progress)


def fit(training: Training) -> None:
    settings, dataset, folder, epochs = training.settings, training.dataset, training.model.folder, training.epochs
    design = choose_design(dataset.labels, dataset.parts["train"], encoder=settings.model == "encoder")
    batch = 32 if training.device.type != "cpu" else 12 if design.crop <= 128 else 6
    log.info("Working at %.2f times the frames' size, in crops of %d pixels", design.scale, design.crop)
    training.progress("Preparing frames")
    examples = _examples(training, design, with_images(dataset.project, _affordable(training, design)))
    held_out = _examples(training, design, with_images(dataset.project, _spread(dataset.parts["val"], 20)))
    pixels = Crops(design, examples, np.random.default_rng(0)).batch(64)[0]
    design = design.model_copy(update={"mean": float(pixels.mean()), "deviation": max(float(pixels.std()), 10)})
    checks = Crops(design, held_out, np.random.default_rng(0)).batch(36) if any(e.bodies for e in held_out) else None

    torch.manual_seed(settings.seed)
    network = new_network(design)
    if not isinstance(network, UNet):
        network.start_from(RESNET.find())
    trainer = Trainer(training, network, _loss, folder / "checkpoint.pt", proposer=None, mistakes=[])
    state = trainer.state
    proposes = settings.second_round and dataset.poses.masks and epochs >= (5 if design.encoder else 10)
    second_round_at = epochs * 2 // 5 if proposes else epochs  # After fewer steps it has nothing to propose.
    for epoch in range(first := state["epoch"], epochs):
        if epoch == max(second_round_at, first):
            # The weights that proposed the extra frames are kept, so that a resumed run gets the same ones.
            state["proposer"] = state["proposer"] or {name: w.clone() for name, w in network.state_dict().items()}
            examples += _second_round(training, design, state["proposer"])
        crops = Crops(design, examples, np.random.default_rng([settings.seed, epoch]))
        if epoch >= epochs // 6:
            fresh = _mistakes(network, design, examples, crops.rng, training.device)
            state["mistakes"] = state["mistakes"][-60:] + fresh
        crops.mistakes = [(examples[number], np.array([x, y])) for number, x, y in state["mistakes"]]
        loss, held_out_loss = trainer.run_epoch("Training", partial(crops.batch, batch), checks)
        training.log_epoch(epoch + 1, training_loss=loss, validation_loss=held_out_loss)
        trainer.finish_epoch()

    design.write(folder / "design.json")
    trainer.save_weights(folder / "weights.safetensors")
    if dataset.poses.names:
        fit_keypoints(training, design)


def _spread(samples: list[Sample], count: int) -> list[Sample]:
    return samples[:: max(1, math.ceil(len(samples) / count))]


def _affordable(training: Training, design: Design) -> list[Sample]:
    samples = training.dataset.parts["train"]
    largest = max(math.prod(design.working_size(s.video.width, s.video.height)) for s in samples)
    room = max(8, int(MEMORY_BYTES / 4 / largest))
    if len(samples) <= room:
        return samples
    chosen = _spread([sample for sample in samples if sample.prompted], room // 2)
    chosen += _spread([sample for sample in samples if not sample.prompted], room - len(chosen))
    training.notes.append(f"To fit in memory, {len(chosen)} evenly spaced training frames of {len(samples)} were used.")
    return chosen


def _examples(training: Training, design: Design, frames: Iterable[tuple[Sample, Image]]) -> list[Example]:
    return [Example.of(design, sample, image, training.unknowns.of(sample, image)) for sample, image in frames]


def _second_round(training: Training, design: Design, weights: dict[str, Tensor]) -> list[Example]:
    segmenter = CompactSegmenter(design, InferenceNetwork(design, weights).on(training.device), SegmentSettings())
    sam = load_sam(training.settings.sam, training.progress)
    extra, used = [], []
    for sample, image in mine(training.dataset, segmenter, sam, training.progress):
        extra += _examples(training, design, [(sample, image)])
        used.append(sample.ref)
    Frames(frames=tuple(used)).write(training.model.folder / "second_round.json")
    masks = sum(len(example.bodies) for example in extra)
    training.notes.append(f"The second round added {masks} model-labelled masks in {len(extra)} frames.")
    return extra


def _loss(maps: Tensor, masks: Tensor, weights: Tensor, votes: Tensor, voting: Tensor) -> Tensor:
    channels = 4 * masks.shape[1]
    logits = functional.pixel_shuffle(maps[:, :channels], 2)
    entropy = functional.binary_cross_entropy_with_logits(logits, masks, weights) * masks.shape[1]
    chance = logits.sigmoid() * weights
    dice = 1 - (2 * (chance * masks).sum((0, 2, 3)) + 1) / ((chance**2 + masks**2 * weights).sum((0, 2, 3)) + 1)
    error = functional.smooth_l1_loss(maps[:, channels:].reshape(votes.shape), votes, reduction="none", beta=0.05)
    return 3 * entropy + dice.mean() + (error * voting).sum() / (voting.sum() + 1)


@torch.inference_mode()
def _mistakes(
    network: nn.Module, design: Design, examples: list[Example], rng: np.random.Generator, device: torch.device
) -> list[tuple[int, float, float]]:
    """Hard negatives: (example, x, y) of what the network now takes for an animal in one random frame."""
    example = examples[number := int(rng.integers(len(examples)))]
    bodies = [label for layer in design.layers for label in layer]
    if not bodies:
        return []
    pixels = torch.from_numpy(padded(example.image)).to(device)[None].permute(0, 3, 1, 2).float()
    logits = functional.pixel_shuffle(network.eval()(pixels)[:, : 4 * len(design.labels)], 2)[0, bodies].amax(0)
    height, width = example.known.shape
    wrong = (logits.cpu().numpy()[:height, :width] > -1.5) & (example.known > 0)
    for body in example.bodies:
        if body.label in bodies:
            (x0, y0), (x1, y1) = np.maximum(body.origin - 2, 0), body.origin + body.cover.shape[::-1] + 2
            wrong[y0:y1, x0:x1] = False
    _, _, stats, centres = cv2.connectedComponentsWithStats(wrong.view(np.uint8))
    largest = 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA])[:12]
    return [(number, float(x), float(y)) for x, y in centres[largest]]
