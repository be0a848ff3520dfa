"""The trackers by name. A tracker is a function from one label's detections to their identities."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from octron_engine.track import boxmot_trackers
from octron_engine.track.observations import Identities, Observations
from octron_engine.track.paths import PathFinder, fill_gaps, split_by
from octron_engine.track.pieces import cut_pieces
from storage.errors import UserError


@dataclass(frozen=True)
class Job:
    """All that a tracker may draw on. `count` is the number of animals, if known."""

    seen: Observations
    count: int | None
    options: Mapping[str, Any]


@dataclass(frozen=True)
class Tracker:
    title: str
    link: Callable[[Job], Identities]
    tunable: Callable[[], dict[str, Any]] = dict


def _motion(job: Job) -> Identities:
    pieces = cut_pieces(job.seen)
    return Identities(fill_gaps(job.seen, PathFinder(job.seen, pieces).solve(job.count)[pieces.piece]))


def _single(job: Job) -> Identities:
    number = np.full(len(job.seen), -1)
    number[[rows[job.seen.confidence[rows].argmax()] for rows in split_by(job.seen.step)]] = 0
    return Identities(number)


def _boxmot(name: str, job: Job) -> Identities:
    return boxmot_trackers.link(name, job.seen, job.options)


TRACKERS = {
    "motion": Tracker("Distance, motion and mask overlap", _motion),
    "single": Tracker("Single subject: the surest mask of each label", _single),
    **{
        name.lower(): Tracker(f"{name} (BoxMOT)", partial(_boxmot, name), partial(boxmot_trackers.tunable, name))
        for name in boxmot_trackers.DEFAULTS
    },
}
DEFAULT = "motion"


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
