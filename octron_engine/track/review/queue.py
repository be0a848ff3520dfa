"""The review queue and the quality summary of a video, kept in the lake for its current tracks."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from octron_engine.track.embeddings import Embeddings
from octron_engine.track.observations import Observations, observations_by_kind
from octron_engine.track.review import moments
from storage import lake, results, schemas
from storage.detections import MAX_PER_FRAME, Segmentation
from storage.edits import Edit, in_force
from storage.project import Project
from storage.videos import Video

DOUBTFUL = 0.05
LISTED = 1e-4

Answer = tuple[set[str], int, int]


def review_queue(project: Project, video: Video) -> list[dict[str, Any]]:
    """The unanswered moments, worst first."""
    results.settle(project, video)
    if lake.note(lake.part(project, "moments", video), "tracks") != results.tracks_version(project, video):
        refresh_queue(project, video)
    return list(lake.read(lake.part(project, "moments", video)).to_pylist())


def quality(project: Project, video: Video) -> dict[str, Any]:
    review_queue(project, video)
    return dict(lake.read(lake.part(project, "quality", video)).to_pylist()[0])


def refresh_queue(project: Project, video: Video) -> None:
    with results.steady(project, video):
        results.settle(project, video)
        run = results.current_run(project, video)
        assert run
        segmentation = Segmentation.load(project, video, run.segmentation)
        edits = in_force(results.edit_log(project, video, run))
        links = results.read_links(project, video, run).select(["detection", "link_doubt"]).to_pandas()
        current = results.read_tracks(project, video, ["detection", "individual", "arena"]).to_pandas()
        observed = current.dropna(subset="detection").astype({"detection": "int64"})
        known = links.merge(observed, how="left").set_index("detection")
        rows, found, accuracies = list[dict[str, Any]](), list[moments.Track](), list[float]()
        for kind, (seen, *_) in observations_by_kind(segmentation, segmentation.measures()).items():
            if seen.label.role == "scenery":
                continue
            # Deleted detections are no longer anything; those that were never linked may be an animal left out.
            gone = known.index[known.individual.isna()].union([number for edit in edits for number in edit.dropped])
            if not len(seen := seen.take(np.flatnonzero(~np.isin(seen.column("detection"), gone)))):
                continue
            own = known.reindex(seen.column("detection"))
            key = run.appearance.get(kind)
            embeddings = Embeddings.load(segmentation.embeddings_path(key), own.index.to_numpy()) if key else None
            accuracies += [embeddings.reliability.accuracy] if embeddings and embeddings.reliability.tests else []
            groups = own.reset_index().groupby("individual").indices
            tracks = [
                moments.Track(name, own.arena.iloc[at[0]], at, seen.step[at], seen.xy[at])
                for name, at in groups.items()
            ]
            found += tracks
            rows += _rows(seen, tracks, own, embeddings, edits)
        rows.sort(key=lambda row: -row["score"])
        summary = {
            "tracker": run.tracker,
            "individuals": len(found),
            "expected": run.expected,
            "coverage": sum(len(t.rows) for t in found) / (run.expected or len(found) or 1) / len(segmentation.frames),
            "doubtful_crossings": sum(row["kind"] == "crossing" and row["score"] >= DOUBTFUL for row in rows),
            "doubtful_moments": sum(row["score"] >= DOUBTFUL for row in rows),
            "appearance_accuracy": min(accuracies, default=None),
            "edits": len(edits),
        }
        version = results.tracks_version(project, video) or ""
        for name, schema, content in (("quality", schemas.QUALITY, [summary]), ("moments", schemas.MOMENTS, rows)):
            table = pa.Table.from_pylist([{"video": video.name, **row} for row in content], schema)
            lake.write(lake.part(project, name, video), table, tracks=version)


def _rows(
    seen: Observations,
    tracks: Sequence[moments.Track],
    own: pd.DataFrame,
    embeddings: Embeddings | None,
    edits: Sequence[Edit],
) -> Iterator[dict[str, Any]]:
    candidates = [
        *moments.crossings(seen, tracks, own.link_doubt.to_numpy(float), embeddings),
        *(moment for track in tracks for moment in moments.lone_faults(seen, track)),
        *moments.comings_and_goings(seen, tracks, np.flatnonzero(own.individual.isna())),
    ]
    # Exchanging two animals also makes each jump; the crossing says it best.
    crossed = {(name, m.step) for m in candidates if m.kind == "crossing" and m.score > 0.5 for name in m.individuals}
    answers = [answer for edit in edits for answer in _vouched(own, edit)]
    for moment in candidates:
        first, frame, last = (seen.frames[step] for step in (moment.first, moment.step, moment.last))
        repeated = moment.kind == "jump" and (moment.individuals[0], moment.step) in crossed
        if moment.score >= LISTED and not repeated and not _answered(answers, set(moment.individuals), first, last):
            yield {
                "kind": moment.kind,
                "score": moment.score,
                **dict(zip(("individual", "partner"), moment.individuals, strict=False)),
                **{"frame": frame, "start_frame": first, "stop_frame": last, "question": moment.question},
                **{"x": moment.place[0], "y": moment.place[1], "body_length": seen.length},
            }


def _vouched(own: pd.DataFrame, edit: Edit) -> list[Answer]:
    """Whom an edit vouches for, as they are now named, and through which frames."""
    names = own.individual.reindex(list(edit.anchors)).dropna()
    frames = names.index.to_numpy() // MAX_PER_FRAME
    if edit.kind == "confirm":
        return [(set(names), edit.first, edit.last)]
    if edit.kind == "swap":
        return [(set(names), edit.first, edit.first)]
    return [(set(names[frames == frame]), frame, frame) for frame in np.unique(frames).tolist()]


def _answered(answers: list[Answer], individuals: set[str], first: int, last: int) -> bool:
    return any(
        start <= last and stop >= first and names >= individuals and bool(names) == bool(individuals)
        for names, start, stop in answers
    )
