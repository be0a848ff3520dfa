"""The review queue and the quality summary of a video, kept in the lake for its current tracks."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from octron_engine.track.embeddings import Embeddings
from octron_engine.track.observations import Observations, animals_by_kind, current_result
from octron_engine.track.review import moments
from octron_engine.track.review.moments import Moment
from octron_engine.track.review.trust import Trust, trust
from storage import lake, results
from storage.derived import Tables, ensure
from storage.detections import MAX_PER_FRAME
from storage.edits import Edit, in_force
from storage.project import Project
from storage.tracked import REVIEW
from storage.verdicts import Doubt, read_verdict
from storage.videos import Video

LISTED = 1e-4  # Moments that score less are not stored.

Answer = tuple[set[str], int, int]


class Quality(Trust):
    """A row of the `quality` view, which describes the fields."""

    tracker: str
    individuals: int
    expected: int | None
    coverage: float
    doubtful_crossings: int
    doubtful_moments: int
    appearance_accuracy: float | None
    edits: int


def review_queue(project: Project, video: Video) -> list[Moment]:
    """The unanswered moments, worst first."""
    refresh_queue(project, video)
    return [Moment(**row) for row in lake.read(lake.part(project, "moments", video)).to_pylist()]


def quality(project: Project, video: Video) -> Quality:
    """How complete a video's current tracks are, and how much of them is in doubt."""
    refresh_queue(project, video)
    return Quality(**lake.read(lake.part(project, "quality", video)).to_pylist()[0])


def refresh_queue(project: Project, video: Video) -> None:
    """Bring the moments and the quality of a video's tracks up to date."""
    with results.steady(project, video):
        ensure(project, video, REVIEW, lambda _: _tables(project, video))


def _tables(project: Project, video: Video) -> Tables:
    run, segmentation = current_result(project, video)
    edits = in_force(results.edit_log(project, video, run))
    links = results.read_links(project, video, run).select(["detection", "link_doubt"]).to_pandas()
    current = results.read_tracks(project, video, ["detection", "individual", "arena", "frame", "label"]).to_pandas()
    tracked = current.dropna(subset="detection").astype({"detection": "int64"})
    known = links.merge(tracked[["detection", "individual", "arena"]], how="left").set_index("detection")
    verdict, kinds = read_verdict(segmentation), {label.name: label.kind for label in segmentation.run.labels}
    queue, found, accuracies = list[Moment](), list[moments.Track](), list[float]()
    # Deleted detections are no longer anything; those that were never linked may be an animal left out.
    gone = known.index[known.individual.isna()].union([number for edit in edits for number in edit.dropped])
    for kind, seen in animals_by_kind(segmentation, segmentation.measures()).items():
        if not len(seen := seen.take(np.flatnonzero(~np.isin(seen.column("detection"), gone)))):
            continue
        own = known.reindex(seen.column("detection"))
        key = run.appearance.get(kind)
        embeddings = Embeddings.load(segmentation.embeddings_path(key), own.index.to_numpy()) if key else None
        accuracies += [embeddings.reliability.accuracy] if embeddings and embeddings.reliability.tests else []
        tracks = [
            moments.Track(name, own.arena.iloc[at[0]], at, seen.step[at], seen.xy[at])
            for name, at in own.groupby("individual").indices.items()
        ]
        found += tracks
        doubts = [doubt for doubt in verdict.doubts if kinds[doubt.label] == kind] if verdict else []
        queue += _unanswered(seen, tracks, own, embeddings, edits, doubts)
    judged = Quality(
        tracker=run.tracker,
        individuals=len(found),
        expected=run.expected,
        coverage=sum(len(t.rows) for t in found) / (run.expected or len(found) or 1) / len(segmentation.frames),
        doubtful_crossings=sum(moment.doubtful and moment.kind == "crossing" for moment in queue),
        doubtful_moments=sum(moment.doubtful for moment in queue),
        appearance_accuracy=min(accuracies, default=None),
        edits=len(edits),
    )
    if verdict:
        unanswered = any(moment.doubtful and moment.kind in ("missing", "extra") for moment in queue)
        checked = not unanswered and len(found) >= (run.expected or 0) and any(edit.kind == "confirm" for edit in edits)
        judged = judged.model_copy(update=dict(trust(segmentation, verdict, tracked, checked)))
    rows = {"quality": [vars(judged)], "moments": map(vars, sorted(queue, key=lambda moment: -moment.score))}
    return {n: pa.Table.from_pylist([{"video": video.name, **row} for row in rows[n]], REVIEW.tables[n]) for n in rows}


def _unanswered(
    seen: Observations,
    tracks: list[moments.Track],
    own: pd.DataFrame,
    learnt: Embeddings | None,
    edits: list[Edit],
    doubts: list[Doubt],
) -> Iterator[Moment]:
    candidates = [
        *moments.crossings(seen, tracks, own.link_doubt.to_numpy(float), learnt),
        *(moment for track in tracks for moment in moments.lone_faults(seen, track)),
        *moments.comings_and_goings(seen, tracks, np.flatnonzero(own.individual.isna())),
        *moments.doubtful_masks(seen, tracks, doubts),
    ]
    # Exchanging two animals also makes each jump; the crossing says it best.
    crossed = {(name, m.frame) for m in candidates if m.kind == "crossing" and m.score > 0.5 for name in m.individuals}
    answers = [answer for edit in edits for answer in _vouched(own, edit)]
    for moment in candidates:
        repeated = moment.kind == "jump" and (moment.individual, moment.frame) in crossed
        if moment.score >= LISTED and not repeated and not any(_settles(answer, moment) for answer in answers):
            yield moment


def _vouched(own: pd.DataFrame, edit: Edit) -> list[Answer]:
    """Whom an edit vouches for, as they are now named, and through which frames."""
    names = own.individual.reindex(list(edit.anchors)).dropna()
    frames = names.index.to_numpy() // MAX_PER_FRAME
    if edit.kind in ("confirm", "swap"):
        return [(set(names), edit.first, edit.last if edit.kind == "confirm" else edit.first)]
    return [(set(names[frames == frame]), frame, frame) for frame in np.unique(frames).tolist()]


def _settles(answer: Answer, moment: Moment) -> bool:
    names, first, last = answer
    overlapping = first <= moment.stop_frame and last >= moment.start_frame
    return overlapping and names.issuperset(moment.individuals) and bool(names) == bool(moment.individuals)


def mask_warnings(project: Project, videos: Iterable[Video]) -> list[str]:
    """For each of these videos whose masks are not to be trusted, why."""
    judged = (
        video for video in videos if (masks := results.current_segmentation(project, video)) and read_verdict(masks)
    )
    return [f"{video.name}: {warning}" for video in judged if (warning := quality(project, video).masks_warning)]
