"""Undoing an edit that others came after. They go by names, which must still mean the animals that they meant."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from octron_engine.track.observations import current_result
from storage import results
from storage.edits import RENAMING, Edit, relabel
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video

_ONCE = ["frame", "label", "individual"]  # No two rows have all of these in common.


def without(project: Project, video: Video, edits: Sequence[Edit], undone: Edit) -> list[Edit]:
    """The later edits that need other names once `undone` is gone. One that cannot stand without it is an error."""
    at = edits.index(undone)
    if undone.kind not in RENAMING or not edits[at + 1 :]:
        return []
    run, segmentation = current_result(project, video)
    links = results.read_links(project, video, run).select(["detection", "individual"]).to_pandas()
    rows = links.merge(segmentation.measures().select(["detection", "frame", "label"]).to_pandas())
    frames, numbers = rows.frame.to_numpy(), rows.detection.to_numpy()
    old, found = pd.factorize(rows.individual)
    codes = {name: code for code, name in enumerate(found)}
    for edit in edits[:at]:
        relabel(old, frames, codes, edit)
    new, rewritten = old.copy(), []
    relabel(old, frames, codes, undone)
    for edit in edits[at + 1 :]:
        anchors, names = np.flatnonzero(np.isin(numbers, edit.anchors)), list(codes)
        # A name means the animal that had it where the person looked.
        looked = np.concatenate([anchors[frames[anchors] >= edit.first], np.flatnonzero(frames >= edit.first)])
        now = {}
        for name in (name for name in (edit.individual, edit.other) if name in codes):
            if len(own := looked[old[looked] == codes[name]]):
                now[name] = names[new[own[0]]]
        changed = _renamed(edit, now)
        taken = edit.other in codes and not (old == codes[edit.other]).any() and (new == codes[edit.other]).any()
        gone = old < 0, new < 0
        relabel(old, frames, codes, edit)
        relabel(new, frames, codes, changed)
        anchors = anchors[old[anchors] >= 0]
        if (
            taken
            or changed.individual == changed.other != ""
            or not np.array_equal((old < 0) & ~gone[0], (new < 0) & ~gone[1])
            or not np.array_equal(pd.factorize(old[anchors])[0], pd.factorize(new[anchors])[0])
            or (edit.kind == "rename" and rows.assign(individual=new)[new >= 0].duplicated(_ONCE).any())
        ):
            raise UserError(f'That cannot be undone yet, because "{edit}" builds on it. Undo that first, under Edits.')
        rewritten += [changed] * (changed != edit)
    return rewritten


def _renamed(edit: Edit, now: dict[str, str]) -> Edit:
    if not now or (edit.kind == "swap" and set(now.values()) == {edit.individual, edit.other}):
        return edit
    pattern = "|".join(rf"(?<= ){re.escape(name)}(?=[ ']|$)" for name in sorted(now, key=len, reverse=True))
    names = {field: now.get(name, name) for field, name in (("individual", edit.individual), ("other", edit.other))}
    return edit.model_copy(update=names | {"description": re.sub(pattern, lambda hit: now[hit[0]], edit.description)})
