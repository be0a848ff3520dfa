"""From the checks and what SAM 2 followed to an estimate of the masks' IoU, and the stretches still in doubt."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from octron_engine.core import shapes
from octron_engine.core.intervals import unbroken
from octron_engine.segment.ladder.checks import FAILED, Check, mean_agreement
from octron_engine.segment.ladder.scores import scores
from octron_engine.segment.ladder.takeover import Outline
from storage.detections import Segmentation
from storage.masks import Mask
from storage.verdicts import SOUND, Doubt, Reference, Stratum

UNSURE = 0.65  # SAM 2's own quality, below which a person should look.

Outlines = Mapping[int, Sequence[Outline]]


def expected_iou(quality: float) -> float:
    """SAM 2 flatters itself. Against people's masks, its error is about twice what it says."""
    return quality**2


def _scores(outline: Outline) -> tuple[float, float]:
    """A small animal's outline is in doubt by a pixel whoever draws it, which is no reason to distrust it."""
    iou = expected_iou(outline.quality)
    return iou, min(iou * shapes.grown(outline.mask, 1).area / outline.mask.area, 1)


def strata(result: Segmentation, checks: Sequence[Check], outlines: Outlines) -> Iterator[Stratum]:
    """The model's masks are taken to be as good as those of the nearest frame that was checked."""
    checked = sorted({check.frame for check in checks})
    edges = [0, *((one + other + 1) // 2 for one, other in pairwise(checked)), result.video.frame_count]
    for frame, (start, stop) in zip(checked, pairwise(edges), strict=False):
        for label in (label.name for label in result.run.labels if label.role != "scenery"):
            here = [check for check in checks if (check.frame, check.label) == (frame, label)]
            judged = [c for c in here if c.mask] or [c for c in checks if c.mask and c.label == label]
            model = [scores(check.mask, check.seen.mask, check.seen.quality) for check in judged] or [(0, 0)]
            references = [Reference.of(frame, c.seen.mask, c.seen.quality) for c in here if c.seen.mask and c.animals]
            drawn = [_scores(o) for at, own in outlines.items() if start <= at < stop for o in own if o.label == label]
            yield Stratum(
                label=label,
                start_frame=start,
                stop_frame=stop,
                animals=sum(check.animals for check in here),
                model=tuple(np.mean(model, axis=0)),
                reference=references[0] if references and not outlines.get(frame) else None,
                followed=len(drawn),
                drawn=tuple(np.mean(drawn or [(0, 0)], axis=0)),
            )


def _doubt(label: str, frames: Sequence[int], mask: Mask, score: float) -> Doubt:
    (x, y), (first, frame, last) = mask.centroid, frames
    return Doubt(label=label, frame=frame, start_frame=first, stop_frame=last, x=x, y=y, score=score)


def doubts(
    result: Segmentation, checks: Sequence[Check], outlines: Outlines, redone: set[tuple[int, str]]
) -> Iterator[Doubt]:
    """Failed checks that SAM 2 has not `redone` or made good, and masks that it is unsure of."""
    reach, last = round(result.video.fps), result.frames[-1]
    wrong = SOUND if mean_agreement(checks) < SOUND else FAILED  # Masks that are not trusted need places to correct.
    for check in (check for check in checks if (check.frame, check.label) not in redone):
        mask = check.seen.mask or check.mask
        mended = any(mask and o.mask.overlap(mask) for o in outlines.get(check.frame, ()) if o.label == check.label)
        if mask and (check.mask or check.animals) and check.agreement < wrong and not mended:
            frames = max(check.frame - reach, 0), check.frame, min(check.frame + reach, last)
            yield _doubt(check.label, frames, mask, 0.9 - check.agreement)
    for label in result.run.labels:
        own = [(frame, o) for frame, drawn in sorted(outlines.items()) for o in drawn if o.label == label.name]
        vouched = any(o.quality == 1 for _, o in own) or any(c.label == label.name and c.agreement for c in checks)
        if own and not vouched:  # Neither a person nor the model has seen what SAM 2 followed.
            frame, middle = own[len(own) // 2]
            yield _doubt(label.name, (own[0][0], frame, own[-1][0]), middle.mask, 0.5)
        unsure = [(frame, outline) for frame, outline in own if outline.quality < UNSURE]
        for run in unbroken(np.array([frame for frame, _ in unsure], int), max(reach // 2, result.run.stride)):
            frame, worst = min((unsure[at] for at in run), key=lambda item: item[1].quality)
            yield _doubt(label.name, (unsure[run[0]][0], frame, unsure[run[-1]][0]), worst.mask, 0.8 - worst.quality)
