"""Whether a faster way of segmenting gives what the plain way gives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from octron_engine.models.protocol import CONFIDENT, Detection

SAME_ANIMAL, LEAST_IOU = 0.5, 0.95  # IoU at which two masks match, and the mean below which the faster way is refused.


@dataclass(frozen=True)
class Agreement:
    """Of the masks that either way is sure of: how many, how many the other lacks, and the mean IoU of the rest."""

    masks: int
    unmatched: int
    iou: float

    @property
    def holds(self) -> bool:
        return self.masks > 0 and not self.unmatched and self.iou >= LEAST_IOU


def agreement(frames: Iterable[tuple[Sequence[Detection], Sequence[Detection]]]) -> Agreement:
    """Compare, for each frame, the detections of one way with those of the other."""
    best = np.array(
        [
            max((found.mask.iou(other.mask) for other in others if other.label == found.label), default=0)
            for pair in frames
            for own, others in (pair, pair[::-1])
            for found in own
            if found.confidence >= CONFIDENT
        ]
    )
    matched = best[best >= SAME_ANIMAL]
    return Agreement(len(best), len(best) - len(matched), float(matched.mean()) if len(matched) else 0)
