"""Scoring predictions on annotated frames: mask IoU, precision, recall and COCO-style mean average precision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from octron_engine.models.protocol import CONFIDENT, Detection
from octron_engine.models.training import Sample, under
from storage.masks import Mask
from storage.models import FrameRef, FrameScore, Report, Scores

IOU_LEVELS, RECALL_LEVELS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)  # As COCO has them.


@dataclass(frozen=True)
class FramePrediction:
    """One frame's true (label, mask) pairs and what was predicted for it."""

    ref: FrameRef
    truth: Sequence[tuple[str, Mask]]
    predicted: Sequence[Detection]


def compare(sample: Sample, predicted: list[Detection], unknown: np.ndarray) -> FramePrediction:
    """Leaves out predictions where the annotation has nothing to say, or the (height, width) `unknown` is true."""
    truth = [(instance.label.name, instance.mask) for instance in sample.instances]
    silent = {key.label for key in sample.missing} - {label for label, _ in truth}

    def judged(found: Detection) -> bool:
        matched = any(label == found.label and found.mask.iou(mask) >= IOU_LEVELS[0] for label, mask in truth)
        return matched or (found.label not in silent and bool(under(unknown, found.mask).mean() < 0.5))

    return FramePrediction(sample.ref, truth, [found for found in predicted if judged(found)])


def _match(ious: np.ndarray, level: float) -> np.ndarray:
    """For each row, surest first, the best free column with at least this IoU, or −1."""
    taken = np.full(len(ious), -1)
    free = np.ones(ious.shape[1], bool)
    for row, scores in enumerate(ious if ious.shape[1] else ()):
        best = int(np.argmax(scores * free))
        if free[best] and scores[best] >= level - 1e-9:
            taken[row], free[best] = best, False
    return taken


def _precision_curve(confidences: np.ndarray, hits: np.ndarray, objects: int) -> np.ndarray:
    found = np.cumsum(hits[np.argsort(-confidences, kind="stable")])
    best_from_here = np.maximum.accumulate((found / np.arange(1, len(found) + 1))[::-1])[::-1]
    return np.append(best_from_here, 0.0)[np.searchsorted(found / objects, RECALL_LEVELS)]


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def evaluate(predictions: Sequence[FramePrediction], labels: Sequence[str]) -> Report:
    """The scores over these frames. `labels` gives the order of the confusion matrix."""
    background = len(labels)
    confusion = np.zeros((background + 1, background + 1), int)
    rows, frames = [np.empty((0, 2 + len(IOU_LEVELS)))], []
    for frame in predictions:
        predicted = sorted(frame.predicted, key=lambda detection: -detection.confidence)
        true_class = np.array([labels.index(name) for name, _ in frame.truth], int)
        said_class = np.array([labels.index(detection.label) for detection in predicted], int)
        confidence = np.array([detection.confidence for detection in predicted])
        ious = np.array([[d.mask.iou(mask) for _, mask in frame.truth] for d in predicted])
        ious = ious.reshape(len(predicted), len(frame.truth))
        same = ious * (said_class[:, None] == true_class)
        padded = np.pad(same, ((0, 0), (0, 1)))  # Column −1, no match, has IoU 0.
        matched = np.stack([padded[np.arange(len(same)), _match(same, level)] for level in IOU_LEVELS], axis=1)
        rows.append(np.column_stack([said_class, confidence, matched]))

        sure = confidence >= CONFIDENT
        any_label = _match(ious[sure], IOU_LEVELS[0])
        np.add.at(confusion, (np.append(true_class, background)[any_label], said_class[sure]), 1)
        np.add.at(confusion[:, background], np.delete(true_class, any_label[any_label >= 0]), 1)
        chances = len(frame.truth) + np.count_nonzero(matched[sure, 0] == 0)
        frames.append(FrameScore(**frame.ref.model_dump(), iou=matched[sure, 0].sum() / chances if chances else 1.0))

    table, objects = np.concatenate(rows), confusion.sum(axis=1)[:-1]
    curves = {
        number: np.array([_precision_curve(own[:, 1], level > 0, objects[number]) for level in own[:, 2:].T])
        for number in np.flatnonzero(objects).tolist()
        for own in [table[table[:, 0] == number]]
    }

    def scores(numbers: Sequence[int]) -> Scores:
        ious = table[np.isin(table[:, 0], numbers) & (table[:, 1] >= CONFIDENT), 2]
        hits, present = int(np.count_nonzero(ious)), [curves[number] for number in numbers if number in curves]
        return Scores(
            objects=int(objects[list(numbers)].sum()),
            mask_iou=_ratio(ious.sum(), hits),
            precision=_ratio(hits, len(ious)),
            recall=_ratio(hits, objects[list(numbers)].sum()),
            map50=_ratio(sum(curve[0].mean() for curve in present), len(present)),
            map50_95=_ratio(sum(curve.mean() for curve in present), len(present)),
        )

    return Report(
        held_out_frames=len(predictions),
        overall=scores(range(len(labels))),
        by_label={name: scores([number]) for number, name in enumerate(labels)},
        precision_at_recall={labels[number]: curve[0].tolist() for number, curve in curves.items()},
        confusion=confusion.tolist(),
        frames=tuple(frames),
    )
