"""How far a pose model's keypoints are from a person's, with and without a confidence cut-off."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from octron_engine.core import shapes
from octron_engine.models.protocol import CONFIDENT, Detection
from octron_engine.models.training import Sample
from storage.models import KeypointScore


def score_keypoints(
    sample: Sample, predicted: Sequence[Detection], names: Mapping[str, Sequence[str]]
) -> Iterator[KeypointScore]:
    """Animals are paired by their centres, up to a body length apart. Carried keypoints are no standard to judge by."""
    for label, own in names.items():
        truth = [instance for instance in sample.instances if instance.label.name == label]
        offers = [found for found in predicted if found.label == label and found.confidence >= CONFIDENT]
        apart = [[math.dist(i.mask.centroid, d.mask.centroid) / shapes.extent(i.mask) for d in offers] for i in truth]
        cost = np.minimum(np.reshape(apart, (len(truth), len(offers))), 1)
        pairs = {row: offers[at] for row, at in zip(*linear_sum_assignment(cost), strict=True) if cost[row, at] < 1}
        for row, instance in enumerate(truth):
            if not (marks := instance.marks):
                continue
            points = pairs[row].points if row in pairs else None
            for at in np.flatnonzero(marks.known & ~marks.carried).tolist():
                given = None if points is None or np.isnan(points[at, 0]) else points[at]
                yield KeypointScore(
                    label=label,
                    keypoint=own[at],
                    hidden=not marks.seen[at],
                    error=math.dist(given[:2], marks.xy[at]) if given is not None and marks.seen[at] else None,
                    confidence=None if given is None else given[2],
                )


def error_rows(scores: Sequence[KeypointScore]) -> pd.DataFrame:
    """A row for each score. `error` is in pixels, and NaN where the model gave no place."""
    table = pd.DataFrame([score.model_dump() for score in scores], columns=list(KeypointScore.model_fields))
    return table.astype({"error": float, "confidence": float, "hidden": bool})


def error_table(scores: Sequence[KeypointScore], cutoff: float) -> pd.DataFrame:
    """A row for each keypoint, and one for them all. Errors are distances in pixels."""
    table = error_rows(scores)
    rows = []
    for (label, keypoint), group in [*table.groupby(["label", "keypoint"], sort=False), (("", "(all)"), table)]:
        placed, sure = group[~group.hidden], group.confidence >= cutoff
        errors, kept = placed.error.dropna(), group.error[sure].dropna()
        rows.append(
            {"Label": label, "Keypoint": keypoint, "Placed": len(placed), "Found": len(errors)}
            | {"Mean": errors.mean(), "Median": errors.median(), "RMSE": np.sqrt((errors**2).mean())}
            | {"Confidence": placed.confidence.mean(), "Kept": len(kept), "Mean kept": kept.mean()}
            | {"RMSE kept": np.sqrt((kept**2).mean()), "Hidden": int(group.hidden.sum())}
            | {"Hidden, kept": int((group.hidden & sure).sum())}
        )
    return pd.DataFrame(rows)


def error_caption(cutoff: float) -> str:
    return f"Keypoint errors on held-out frames, in pixels. Kept means a confidence of {cutoff:g} or more."
