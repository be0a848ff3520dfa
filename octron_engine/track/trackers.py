"""The trackers by name. A tracker is a function from a group of detections to their identities."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from octron_engine.core.intervals import split_by
from octron_engine.track import boxmot_trackers
from octron_engine.track.groups import Group
from octron_engine.track.identity import solver
from octron_engine.track.observations import Identities
from storage.errors import UserError


@dataclass(frozen=True)
class Tracker:
    title: str
    link: Callable[[Group], Identities]
    tunable: Callable[[], dict[str, Any]] = dict


def _single(group: Group) -> Identities:
    number = np.full(len(group.seen), -1)
    number[[rows[group.seen.confidence[rows].argmax()] for rows in split_by(group.seen.step)]] = 0
    return Identities(number)


def _boxmot(name: str, group: Group) -> Identities:
    embeddings = group.embeddings if name in boxmot_trackers.WITH_APPEARANCE else None
    return boxmot_trackers.link(name, group.seen, group.options, embeddings)


TRACKERS = {
    "identity": Tracker("Motion and learnt appearance (recommended)", solver.by_motion_and_looks),
    "motion": Tracker("Motion and mask overlap only", solver.by_motion),
    "single": Tracker("Single subject: the surest mask of each label", _single),
    **{
        name.lower(): Tracker(f"{name} (BoxMOT)", partial(_boxmot, name), partial(boxmot_trackers.tunable, name))
        for name in boxmot_trackers.DEFAULTS
    },
}
DEFAULT = "identity"


def tracker_name(wanted: str, options: Mapping[str, Any]) -> str:
    """The tracker's own name, having checked that it exists and has these settings."""
    name = DEFAULT if wanted == "auto" else wanted.lower().replace("-", "").replace("_", "")
    if name not in TRACKERS:
        raise UserError(f"There is no tracker {wanted}. Choose from: {', '.join(TRACKERS)}.")
    known = TRACKERS[name].tunable() if options else {}
    for key, value in options.items():
        if key not in known:
            raise UserError(f"The {name} tracker has no setting {key}. It has: {', '.join(known) or 'none'}.")
        if isinstance(value, str) != isinstance(known[key], str):
            raise UserError(f"The {name} tracker's {key} takes a value like {known[key]}, got {value}.")
    return name
