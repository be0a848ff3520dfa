"""Giving a model's masks in one frame to the video's objects."""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment

from octron_engine.models.metrics import CONFIDENT
from octron_engine.models.protocol import detect
from octron_engine.segment.inference import ModelChoice
from octron_engine.video.stills import stills_of
from storage import results
from storage.annotations import Annotations
from storage.labels import ObjectKey
from storage.masks import Mask


def predicted_masks(annotations: Annotations, frame: int, choice: ModelChoice) -> tuple[dict[ObjectKey, Mask], int]:
    """The masks by object, and how many were left over.

    An object is expected where its track is, or else where it was last annotated.
    """
    project, video = annotations.project, annotations.video
    found = [d for d in detect(choice.segmenter, stills_of(project, video).image(frame)) if d.confidence >= CONFIDENT]
    nearest = {e.key: e for e in sorted(annotations.entries(), key=lambda e: -abs(e.frame - frame)) if e.mask}
    places = {key: mask.centroid for key, entry in nearest.items() if (mask := annotations.mask(entry))}
    tracked = results.read_tracks(project, video, ["label", "individual", "x", "y"], (frame, frame)).to_pylist()
    places |= {ObjectKey(row["label"], row["individual"]): (row["x"], row["y"]) for row in tracked}
    done = {key: annotations.mask(entry) for key, entry in annotations.at(frame).items() if entry.source == "prompted"}
    masks, spare = dict[ObjectKey, Mask](), 0
    for label in {detection.label for detection in found}:
        taken = [mask for key, mask in done.items() if mask and key.label == label]
        offers = [d.mask for d in found if d.label == label and all(d.mask.iou(mask) < 0.3 for mask in taken)]
        keys = [key for key in annotations.objects if key.label == label and key not in done]
        cost = np.array(
            [[math.dist(places[key], m.centroid) if key in places else 1e6 for m in offers] for key in keys]
        )
        pairs = linear_sum_assignment(cost.reshape(len(keys), len(offers)))
        masks |= {keys[row]: offers[column] for row, column in zip(*pairs, strict=True)}
        spare += max(0, len(offers) - len(keys))
    return masks, spare
