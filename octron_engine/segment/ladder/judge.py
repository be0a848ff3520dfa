"""Putting a video's result together from a model's masks, SAM 2's and a person's, and passing a verdict on it."""

import logging
from collections import defaultdict
from contextlib import ExitStack

import numpy as np

from octron_engine.core import shapes
from octron_engine.core.progress import Progress
from octron_engine.models.protocol import CONFIDENT, Detection
from octron_engine.models.sam.sam import load_sam
from octron_engine.segment.inference import ModelChoice
from octron_engine.segment.ladder.climb import Climb
from octron_engine.segment.ladder.estimate import Outlines, doubts, strata
from octron_engine.segment.ladder.order import Order, boxed
from octron_engine.segment.ladder.revision import Revision
from octron_engine.segment.ladder.splits import join_pieces, split_shared
from octron_engine.segment.ladder.takeover import Outline
from octron_engine.segment.parts import Cluster, segment_video
from octron_engine.video.reader import VideoReader
from storage.detections import Segmentation
from storage.errors import UserError
from storage.verdicts import Verdict, save_verdict

log = logging.getLogger(__name__)
UNCHECKED = "They were not checked, since SAM 2 or the video was not at hand."


def judge(order: Order, progress: Progress, cluster: Cluster | None) -> Segmentation:
    choice, video, given = order.choice, order.video, defaultdict[int, list[Outline]](list)
    for entry in order.corrections:
        if (mask := order.annotations.mask(entry)) and entry.frame % (choice.settings.skip + 1) == 0:
            given[entry.frame].append(Outline(entry.label, mask, 1))

    def segment(model: ModelChoice) -> Revision:
        revision = Revision(segment_video(model, video, progress, cluster if model is order.choice else None))
        measures = revision.base.measures()
        for label in order.counts:
            split_shared(revision, label, order.cast.believed_rows(measures, label), order.cast)
            join_pieces(revision, label, measures, order.cast)
        return revision

    with ExitStack() as stack:
        try:
            reader = stack.enter_context(VideoReader(choice.project, video))
            sam = load_sam(order.settings.sam, progress)
        except UserError as error:  # Stored masks can still be linked, and a model needs no SAM 2.
            if order.settings.climbs == "sam2":
                raise
            log.warning("%s", error)  # It may name a folder, which a verdict must not: it travels in bundles.
            climb, revision, takeover, notes = None, segment(choice), None, [UNCHECKED]
        else:
            climb = Climb(order, sam, reader, given, segment, progress)
            (revision, takeover), choice, notes = climb.run(), climb.choice, climb.notes
    redone = climb.redone if climb else set()
    outlines = takeover.outlines if takeover else given
    _overrule(revision, order, outlines, redone)
    result = revision.save()
    name = "the weights file" if choice.settings.weights else choice.model.id
    here = boxed(order.annotations)
    verdict = Verdict(
        key=order.key if climb else "",
        corrected=order.corrected,
        model=name,
        method=order.settings.method,
        budget=order.settings.budget,
        sam=order.settings.sam.size,
        by_sam=sum(outline.quality < 1 for own in outlines.values() for outline in own),
        expected={a.name: order.counts.get(a.name, here[a.name]) for a in choice.labels if a.role != "scenery"},
        strata=tuple(strata(result, climb.checks, outlines)) if climb else (),
        doubts=tuple(doubts(result, climb.checks, outlines, redone)) if climb else (),
        notes=tuple(notes),
    )
    save_verdict(result, verdict)
    return result


def _overrule(revision: Revision, order: Order, outlines: Outlines, redone: set[tuple[int, str]]) -> None:
    """Nothing stays of the model's masks of a label where SAM 2 has `redone` it, or beyond the count."""
    cast, opening = order.cast, order.choice.settings.opening
    frames = {frame for frame, own in outlines.items() if own} | {frame for frame, _ in [*redone, *cast.absent]}
    for frame in sorted(frame for frame in frames if frame in revision.base.frames):
        better = [
            Detection(o.label, mask, CONFIDENT + (1 - CONFIDENT) * o.quality)
            for o in outlines.get(frame, ())
            if (mask := shapes.opened(o.mask, opening) if opening and o.quality < 1 else o.mask)
        ]
        room = {}
        for label in (label.name for label in revision.base.run.labels):
            struck = cast.usual(label) - absent if (absent := cast.absent[frame, label]) else np.inf
            room[label] = 0 if (frame, label) in redone else min(cast.room(frame, label), struck)
        revision.overrule(frame, better, room, cast)
