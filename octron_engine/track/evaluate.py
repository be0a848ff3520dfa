"""Use cases: score tracks against a reference with TrackEval, and compare trackers on the same detections."""

import time
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from octron_engine.core.progress import Progress, prefixed, silent
from octron_engine.settings import LinkSettings
from octron_engine.track.link import compute_links
from octron_engine.track.observations import animals_by_kind, current_result
from octron_engine.track.trackers import TRACKERS
from storage import results
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video

COMPARED = [name for name in TRACKERS if name != "single"]


def score(truth: pd.DataFrame, tracks: pd.DataFrame, radius: float) -> dict[str, float]:
    """Both tables have frame, individual, x, y. Only frames that the reference has are scored.

    Similarity falls from 1 to 0 over twice the radius, so IDF1, MOTA and switches match points within the radius.
    """
    from trackeval.metrics import CLEAR, HOTA, Identity

    frames, tracks = np.unique(truth.frame), tracks[tracks.frame.isin(truth.frame)]
    data: dict[str, object] = {"num_timesteps": len(frames)}
    points = []
    for side, table in (("gt", truth.sort_values("frame")), ("tracker", tracks.sort_values("frame"))):
        numbers, names = pd.factorize(table.individual)
        cuts = np.searchsorted(table.frame, frames[1:])
        data |= {f"{side}_ids": np.split(numbers, cuts), f"num_{side}_ids": len(names), f"num_{side}_dets": len(table)}
        points.append(np.split(table[["x", "y"]].to_numpy(float), cuts))
    data["similarity_scores"] = [np.maximum(1 - cdist(a, b) / (2 * radius), 0) for a, b in zip(*points, strict=True)]
    clear, identity = (metric({"PRINT_CONFIG": False}).eval_sequence(data) for metric in (CLEAR, Identity))
    return {
        "HOTA": float(np.mean(HOTA().eval_sequence(data)["HOTA"])),
        "IDF1": float(identity["IDF1"]),
        "MOTA": float(clear["MOTA"]),
        "switches": int(clear["IDSW"]),
        "individuals": tracks.individual.nunique(),
    }


def evaluate_tracks(
    project: Project,
    video: Video,
    truth: pd.DataFrame | None = None,
    radius: float | None = None,
    trackers: Sequence[str] = (),
    progress: Progress = silent,
) -> pd.DataFrame:
    """A row for the current tracks, and one for each of `trackers`, run afresh with no edits and stored nowhere.

    With no `truth`, the current, proofread tracks are the reference. `radius` is by default half a body length.
    """
    run, segmentation = current_result(project, video)
    if radius is not None and not radius > 0:
        raise UserError(f"The radius must be above 0, got {radius}.")
    measures = segmentation.measures()
    if not (bodies := animals_by_kind(segmentation, measures).values()):
        raise UserError(f"No animal was found in {video.name}.")
    radius, labels = radius or min(seen.length for seen in bodies) / 2, [seen.label.name for seen in bodies]
    current = results.read_tracks(project, video).to_pandas().query("label in @labels")
    reference = current[~current.interpolated] if truth is None else truth[truth.frame.isin(segmentation.frames)]
    if reference.empty:
        raise UserError(f"The reference has none of the frames of {video.name} that were tracked.")
    rows = [] if truth is None else [{"tracker": "current result", **score(reference, current, radius)}]
    positions = measures.select(["detection", "frame", "label", "x", "y"]).to_pandas()
    for name in trackers or ([run.tracker] if truth is None else []):
        started = time.monotonic()
        settings = LinkSettings(**run.settings | {"tracker": name} | ({} if name == run.tracker else {"options": {}}))
        links = compute_links(segmentation, settings, prefixed(progress, name))[1].to_pandas()
        seconds = time.monotonic() - started
        found = links.merge(positions[positions.label.isin(labels)], on="detection")
        rows.append({"tracker": name, **score(reference, found, radius), "seconds": seconds})
    return pd.DataFrame(rows)
