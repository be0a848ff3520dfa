"""Animals that share one mask. The tracks give it to one of them, and the others have a gap."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from octron_engine.core.geometry import norms
from octron_engine.core.intervals import run_starts
from octron_engine.trajectories.stretches import by_animal

ADDED = 0.25  # A mask holds another animal if it is larger than usual by this share of that animal's usual area.
REACH = 0.5  # Of the two extents together: centres this near belong to bodies that can touch.


def with_merges(rows: pd.DataFrame, stride: int, frames: range, patience: int) -> pd.DataFrame:
    """Rows by individual and frame, with a row added for each animal that is inside another's mask.

    A missing animal is followed from either end of its gap, within `frames`, for as long as an enlarged mask is where
    it was; that may fail for `patience` tracked frames in a row. All who share a mask have its detection as `shared`.
    """
    who, frame, area = rows.individual.cat.codes.to_numpy(), rows.frame.to_numpy(), rows.area.to_numpy(float)
    rows["shared"] = np.nan
    same = np.append(who[1:] == who[:-1], False)[: len(who)]
    after = np.where(same, np.roll(frame, -1), frames.stop)
    before = np.where(np.roll(same, 1), np.roll(frame, 1), frames.start - stride)
    edges = np.flatnonzero((after - frame > stride) | (frame - before > stride))
    if not len(edges) or np.isnan(area).all() or who.min() == who.max():
        return rows
    # Masks are surest to be of one animal in the frames that show most animals.
    company = pd.Series(np.bincount(frame - frames.start)[frame - frames.start])
    fullest = company >= company.groupby(who).transform("max")
    usual = pd.Series(area).where(fullest).groupby(who).transform("median").to_numpy()
    large = np.flatnonzero(area - usual > ADDED * np.nanmin(usual))
    hosts = {at: large[own] for at, own in pd.Series(large).groupby(frame[large]).indices.items()}
    place, extent = rows[["x", "y"]].to_numpy(), rows.extent.to_numpy()
    arena, found = rows.arena.cat.codes.to_numpy(), {}
    # Most gaps have no enlarged mask anywhere near, in space or time, and need not be followed.
    reach = 2 * REACH * np.nanmax(extent[np.append(edges, large)], initial=1)
    moments = np.column_stack([place, frame * reach / ((patience + 1) * stride)])
    edges = edges[
        np.isfinite(KDTree(moments[large]).query(moments[edges], p=np.inf, distance_upper_bound=1.01 * reach)[0])
    ]
    ends = [(at, range(frame[at] + stride, after[at], stride)) for at in edges]
    for guest, gap in ends + [(at, range(frame[at] - stride, before[at], -stride)) for at in edges]:
        here, misses = guest, 0
        for number in gap:
            near = hosts.get(number, large[:0])
            near = near[(area[near] - usual[near] > ADDED * usual[guest]) & (arena[near] == arena[guest])]
            apart = norms(place[near] - place[here]) / (extent[near] + extent[here])
            if (who[guest], number) in found or (misses := 0 if (apart < REACH).any() else misses + 1) > patience:
                break
            if not misses:
                found[who[guest], number] = guest, (here := near[apart.argmin()])
    if not found:
        return rows
    guests, shared = np.transpose(list(found.values()))
    rows.loc[shared, "shared"] = rows.detection.to_numpy(float)[shared]
    added = rows.take(shared).assign(**{name: rows[name].take(guests).array for name in ("individual", "kind")})
    rows = by_animal(pd.concat([rows, added], ignore_index=True))
    rows.loc[rows.shared.notna(), ["area", "extent", "heading"]] = np.nan
    rows[["x", "y"]] = _own_places(rows, (patience + 1) * stride)
    return rows


def _own_places(rows: pd.DataFrame, longest: int) -> np.ndarray:
    """Each animal keeps its place within a shared mask, from where it joined to where it left, so that none jumps."""
    who, frame, place = (
        rows.individual.cat.codes.to_numpy(),
        rows.frame.to_numpy(),
        rows[["x", "y"]].to_numpy(copy=True),
    )
    merged = rows.shared.notna().to_numpy()
    starts = run_starts(who, merged)
    for first, last in zip(starts, np.append(starts[1:], len(rows)) - 1, strict=True):
        sides = [(first - 1, first), (last + 1, last)] if merged[first] else []
        sides = [
            (a, b) for a, b in sides if 0 <= a < len(who) and who[a] == who[b] and abs(frame[a] - frame[b]) <= longest
        ]
        if sides:
            offsets = np.array([place[outside] - place[inside] for outside, inside in sides])
            for axis in range(2):
                place[first : last + 1, axis] += np.interp(
                    frame[first : last + 1], frame[[a for a, _ in sides]], offsets[:, axis]
                )
    return place
