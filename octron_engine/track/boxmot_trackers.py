"""BoxMOT's six trackers, with defaults for animals rather than pedestrians."""

import inspect
import logging
import re
from typing import Any

import boxmot
import numpy as np
import torch
from boxmot.structures import Boxes, Detections

from octron_engine.track.groups import Group
from octron_engine.track.observations import Identities
from storage.errors import UserError

# Report an animal from its first frame, and never match on camera motion: the camera is fixed.
_SHARED = {"min_hits": 1, "det_thresh": 0.3, "iou_threshold": 0.1}
DEFAULTS: dict[str, dict[str, Any]] = {
    "ByteTrack": {"track_thresh": 0.35, "match_thresh": 0.95},
    "OcSort": {"use_byte": True},
    "BotSort": {"use_cmc": False, "track_high_thresh": 0.35, "new_track_thresh": 0.45, "match_thresh": 0.9},
    "DeepOcSort": {"cmc_off": True},
    "HybridSort": {"cmc_method": None, "track_thresh": 0.35},
    "BoostTrack": {"use_cmc": False, "aspect_ratio_thresh": 1e9, "min_box_area": 0},
}
BOX_SCALE = 1.3  # The side of an animal's square, in diagonals of its box. Larger overlaps more, with neighbours too.
MEMORY_S = 2.0  # How long a lost track waits for its animal.
_NOT_TUNABLE = re.compile("self|reid|device|half|cmc|use_cmc|is_obb|class_|per_class|variable_dt|kf_")


def tunable(name: str) -> dict[str, Any]:
    """The tracker's settings and their defaults. `box_scale` is ours; 0 gives the tracker the masks' own boxes."""
    found: dict[str, Any] = {"box_scale": BOX_SCALE}
    for kind in getattr(boxmot, name).__mro__[:-1]:
        for parameter in inspect.signature(kind.__init__).parameters.values():
            if isinstance(parameter.default, bool | int | float | str) and not _NOT_TUNABLE.match(parameter.name):
                found.setdefault(parameter.name, (_SHARED | DEFAULTS[name]).get(parameter.name, parameter.default))
    return {key: value for key, value in found.items() if (name, key) != ("ByteTrack", "det_thresh")}


def link(group: Group, name: str) -> Identities:
    """Run the BoxMOT class of this name over every step of the group."""
    logging.getLogger("boxmot").disabled = True
    seen, options, known = group.seen, group.options, tunable(name)
    memory = max(30, round(MEMORY_S * seen.rate))
    shared = _SHARED | {"max_age": memory, "track_buffer": memory}
    values = {key: value for key, value in shared.items() if key in known} | DEFAULTS[name]
    values |= {"max_obs": max(memory, options.get("max_age", 0)) + 5} | dict(options)
    if "use_embeddings" in known:
        values["use_embeddings"] = group.vectors is not None
    edges = seen.column("x0", "y0", "x1", "y1") + np.array([0.0, 0.0, 1.0, 1.0])
    if scale := values.pop("box_scale", BOX_SCALE):
        # A thin animal's box barely overlaps its next one, and changes shape as it turns. A square does neither.
        half = scale * np.hypot(*(edges[:, 2:] - edges[:, :2]).T)[:, None] / 2
        edges = np.hstack([seen.xy - half, seen.xy + half]) + 2 * half.max()
    try:
        tracker = getattr(boxmot, name)(**values)
    except (TypeError, ValueError) as error:
        raise UserError(f"{name} does not accept these settings: {error}") from error
    boxes, scores = torch.tensor(edges, dtype=torch.float32), torch.tensor(seen.confidence, dtype=torch.float32)
    number = np.full(len(seen), -1)
    for step, rows in enumerate(seen.by_step()):
        own = None if group.vectors is None else torch.tensor(group.vectors[rows], dtype=torch.float32)
        classes = torch.zeros(len(rows), dtype=torch.int64)
        tracks = tracker.update(Detections(Boxes(boxes[rows]), scores[rows], classes, str(step), embeddings=own))
        matched = tracks.detection_indices.numpy()
        number[rows[matched[matched >= 0]]] = tracks.track_ids.numpy()[matched >= 0]
    return Identities(number)
