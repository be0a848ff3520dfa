"""Where SAM 2 starts to follow: through a whole video, or through the stretches in which its model fails."""

import logging
import math
from collections.abc import Iterator, Sequence

from octron_engine.core.shapes import agreement
from octron_engine.models.sam.follow import SURE, Sighting
from octron_engine.segment.ladder.checks import FAILED, Check
from octron_engine.segment.ladder.revision import Revision
from octron_engine.segment.ladder.takeover import Outline, Takeover
from octron_engine.segment.ladder.watch import Fault, faults
from storage.masks import Mask

log = logging.getLogger(__name__)
NEWCOMERS_EVERY = 8  # Steps between the frames in which the model's other detections are put to SAM 2.
ROUGHLY = 0.4  # Agreement at which a mask is at least of the same animal as SAM 2's.


def follow_throughout(takeover: Takeover, model: Revision, checks: Sequence[Check]) -> None:
    """From a person's masks, then from the surest checks, then from whatever else the model found."""
    _from_given(takeover, None)
    for check in sorted(checks, key=lambda check: -check.seen.quality * (1 + check.agreement)):
        # Only a model that agrees can say that there are more animals than usual.
        followed = sum(outline.label == check.label for outline in takeover.outlines.get(check.frame, ()))
        if followed < takeover.cast.usual(check.label) or check.agreement > FAILED:
            _seed(takeover, check.frame, check.label, check.seen)
    others = [
        (frame, found)
        for frame in takeover.frames[::NEWCOMERS_EVERY]
        for label in takeover.recogniser.labels
        for found in takeover.cast.believed(model.at(frame), label)
    ]
    for frame, found in sorted(others, key=lambda item: -item[1].confidence):
        if seen := _borne_out(takeover, frame, found.label, found.mask):
            _seed(takeover, frame, found.label, seen)


def follow_stretches(takeover: Takeover, model: Revision, checks: Sequence[Check]) -> None:
    """From a person's corrections, then from failed checks, then from the last good mask before each fault."""
    _from_given(takeover, model)
    for check in sorted(checks, key=lambda check: check.agreement):
        if check.agreement < FAILED:
            _seed(takeover, check.frame, check.label, check.seen)
    for fault, frame, seed in before_faults(takeover, model):
        takeover.start(frame, [seed], (fault.direction,), past=fault.frame)


def before_faults(takeover: Takeover, model: Revision) -> Iterator[tuple[Fault, int, Outline]]:
    """The model's faults, worst first, each with a frame just before it and SAM 2's outline of the animal there."""
    if takeover.spent:
        return
    measures, cast = model.base.measures(), takeover.cast
    found = [
        fault
        for label in takeover.recogniser.labels
        for fault in faults(model.base, label, cast.believed_rows(measures, label), cast.counts.get(label))
    ]
    log.info("%d places where a mask vanishes or changes size", len(found))
    for fault in sorted(found, key=lambda fault: -fault.score):
        if takeover.spent:
            return
        for frame, xy in fault.places.items():
            own = (detection.mask for detection in model.at(frame) if detection.label == fault.label)
            mask = min(own, key=lambda mask: math.dist(mask.centroid, xy))
            if not takeover.wants(fault.frame + fault.direction * takeover.frames.step, fault.label, mask):
                break
            if seen := _borne_out(takeover, frame, fault.label, mask):
                yield fault, frame, Outline.of(fault.label, seen)
                break


def _from_given(takeover: Takeover, model: Revision | None) -> None:
    """A person's masks are the only outlines so far. One that the `model` already has needs no following."""
    for frame, given in [(frame, list(own)) for frame, own in takeover.outlines.items()]:
        found = model.at(frame) if model else []
        fresh = [outline for outline in given if all(agreement(outline.mask, d.mask) < FAILED for d in found)]
        takeover.start(frame, [outline for outline in fresh if outline.label in takeover.recogniser.labels])


def _borne_out(takeover: Takeover, frame: int, label: str, mask: Mask) -> Sighting | None:
    """SAM 2's outline of an animal that the model found, if it is sure of it and has not followed it there already."""
    if takeover.spent or not takeover.wants(frame, label, mask):
        return None
    seen = takeover.recogniser.outline(label, takeover.reader.read(frame), mask)
    needed = ROUGHLY if label in takeover.cast.counts else FAILED
    return seen if seen.quality >= SURE and agreement(seen.mask, mask) > needed else None


def _seed(takeover: Takeover, frame: int, label: str, seen: Sighting) -> None:
    if not takeover.spent and (seed := takeover.keep(frame, label, seen)):
        takeover.start(frame, [seed])
