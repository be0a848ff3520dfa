"""A mask that a person made stands in the tracks, even where the tracker would have left it out."""

from dataclasses import replace

import numpy as np

from octron_engine.track.observations import Identities, Observations
from storage.annotations import Annotations


def with_given(annotations: Annotations, seen: Observations, found: Identities, arenas: np.ndarray) -> Identities:
    """Each goes to the track that passes nearest, of those in its arena that lack a mask then; or else starts one.

    `arenas` names each row's arena, and is None outside them all if any are drawn.
    """
    number, drawn = found.number.copy(), any(arenas)
    for entry in annotations.entries():
        if entry.source != "prompted" or entry.label != seen.label.name or entry.frame not in seen.frames:
            continue
        step, mask = seen.frames.index(entry.frame), annotations.mask(entry)
        rows = np.arange(*seen.bounds[step : step + 2])
        for row in rows[(number[rows] < 0) & np.isclose(seen.xy[rows], mask.centroid).all(axis=1)] if mask else ():
            if arenas[row] or not drawn:
                free = np.flatnonzero((number >= 0) & ~np.isin(number, number[rows]) & (arenas == arenas[row]))
                away = np.hypot(*(seen.xy[free] - seen.xy[row]).T) + seen.length * np.abs(seen.step[free] - step)
                number[row] = number[free[away.argmin()]] if len(free) else number.max() + 1
    return replace(found, number=number)
