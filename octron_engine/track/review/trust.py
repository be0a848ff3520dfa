"""Whether a video's masks can be trusted: the judge's verdict, applied to those that are really in the tracks."""

import numpy as np
import pandas as pd

from octron_engine.segment.ladder.scores import scores
from storage.detections import Segmentation
from storage.files import Record
from storage.verdicts import DISTRUST, SOUND, Stratum, Verdict

UNSEEN = 0.15  # Share of the time without a mask, from which a person must say whether the animals were really hidden.


class Trust(Record):
    """These are columns of the `quality` view, which describes them."""

    masks_by: str | None = None
    mask_iou: float | None = None
    masks_sound: bool | None = None
    masks_warning: str | None = None


def trust(segmentation: Segmentation, verdict: Verdict, tracks: pd.DataFrame, absences_checked: bool) -> Trust:
    """`tracks` has each mask's frame, label and detection. An animal that SAM 2 sees, and that has none, scores 0."""
    frames = {label: np.sort(tracks.frame[tracks.label == label].to_numpy()) for label in verdict.expected}
    visited = np.setdiff1d(segmentation.frames, segmentation.damaged_frames())
    checked = tracks[tracks.frame.isin([s.reference.frame for s in verdict.strata if s.reference])]
    sums, total = np.zeros(2), 0.0
    for stratum in verdict.strata:
        span = stratum.start_frame, stratum.stop_frame
        masks, steps = (int(np.diff(np.searchsorted(own, span))[0]) for own in (frames[stratum.label], visited))
        model = _tracked_scores(segmentation, stratum, checked, alone=verdict.expected[stratum.label] == 1)
        followed = min(stratum.followed, masks)
        sums += np.multiply(stratum.drawn, followed) + np.multiply(model, masks - followed)
        total += max(masks, stratum.animals * steps)
    share = verdict.by_sam / max(sum(map(len, frames.values())), 1)
    by = "SAM 2" if share > 0.95 else verdict.model + f", and SAM 2 for {max(share, 0.01):.0%}" * bool(share)
    if not total:
        return Trust(masks_by=by)
    iou, agreement = sums / total
    expected = {label: count or min(len(frames[label]), 1) for label, count in verdict.expected.items()}
    seen = sum(np.minimum(np.bincount(frames[label]), count).sum() for label, count in expected.items())
    unseen = 1 - seen / wanted if (wanted := len(visited) * sum(expected.values())) else 0
    warning = None
    if agreement < SOUND:
        warning = (
            f"{DISTRUST} these masks: they match the animals by only about {iou:.0%}. "
            "Correct some in Review, or allow more time, and track again."
        )
    elif unseen >= UNSEEN and not absences_checked:
        warning = (
            f"{DISTRUST} these tracks yet: animals have no mask {unseen:.0%} of the time. "
            "Check in Review that they really were hidden."
        )
    return Trust(masks_by=by, mask_iou=iou, masks_sound=not warning, masks_warning=warning)


def _tracked_scores(
    segmentation: Segmentation, stratum: Stratum, tracks: pd.DataFrame, alone: bool
) -> tuple[float, float]:
    """A tracker may have taken another mask than the one that was checked, and one animal can have only one."""
    if (reference := stratum.reference) is None:
        return stratum.model
    own = tracks.detection[(tracks.frame == reference.frame) & (tracks.label == stratum.label)].to_numpy()
    found = [scores(mask, reference.mask, reference.quality) for mask in segmentation.masks(np.sort(own))]
    return max(found) if found and (alone or max(found)[0]) else stratum.model
