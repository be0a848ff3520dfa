"""Taking identities that were decided elsewhere as a video's result."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import JsonValue

from octron_engine import __version__
from storage import keypoints, results, schemas
from storage.detections import MAX_PER_FRAME, Segmentation, SegmentationRun
from storage.edits import Edit
from storage.errors import UserError
from storage.files import new_id, now
from storage.keypoints import MOST_KEYPOINTS, Pose
from storage.labels import Label
from storage.project import Project
from storage.videos import Video

PART_ROWS = 20_000  # Detections in one file: few files, each quick to read.


def adopt(
    segmentation: Segmentation, detections: np.ndarray, individuals: pa.Array, source: str, edits: Sequence[Edit] = ()
) -> None:
    """Earlier results and their edits stay on disk, as they do after tracking again."""
    from octron_engine.track.review.queue import refresh_queue  # It loads SciPy, which exports can do without.

    project, video = segmentation.project, segmentation.video
    rest = [pa.nulls(len(detections), field.type) for field in list(schemas.LINKS)[2:]]
    links = pa.table([detections, individuals, *rest], schema=schemas.LINKS)
    run = results.LinkRun(
        id=new_id(), created=now(), segmentation=segmentation.run.id, tracker=source, settings={}, version=__version__
    )
    with results.steady(project, video):
        results.save_links(project, video, run, links, edits, replacing=results.tracks_version(project, video))
    refresh_queue(project, video)


def store_tracks(
    project: Project, video: Video, rows_in: Callable[[slice], pa.Table], edits: Sequence[Edit] = (), **about: Any
) -> None:
    """Make detections the video's current result. `about` is the fields that describe their `SegmentationRun`.

    `rows_in` gives the detections in a span of frames, in order of number and with an `individual` column.
    `edits` are replayed over them.
    """
    run = SegmentationRun(id=new_id(), created=now(), version=__version__, **about)
    segmentation, owners = Segmentation(project, video, run), []
    for part in range(segmentation.part_count):
        frames = segmentation.part_frames(part)
        rows = rows_in(slice(frames.start, frames.stop))
        segmentation.write_part(part, rows.drop_columns("individual"), [])
        owners.append(rows.select(["detection", "individual"]))
    segmentation.save()
    detections, individuals = pa.concat_tables(owners).columns
    adopt(segmentation, detections.to_numpy(), individuals, run.model, edits)


def store_poses(
    project: Project,
    video: Video,
    poses: Mapping[str, Pose],
    source: str,
    settings: Mapping[str, JsonValue] | None = None,
) -> None:
    """Make poses, by individual, the video's current result. Individuals with one label have the same keypoints."""
    names = {pose.label: pose.names for pose in poses.values()}
    if len(poses) > MAX_PER_FRAME or max(map(len, names.values())) > MOST_KEYPOINTS:
        raise UserError(f"The limits are {MAX_PER_FRAME} individuals, and {MOST_KEYPOINTS} keypoints for each.")

    def rows_in(span: slice) -> pa.Table:
        tables = []
        for rank, (who, pose) in enumerate(poses.items()):
            points = np.concatenate([pose.points[span], pose.confidence[span, :, None]], axis=2)
            seen = np.flatnonzero(~np.isnan(points[..., 0]).all(axis=1))
            table = keypoints.detection_table(seen + span.start, np.array(rank), pose.label, points[seen])
            tables.append(table.append_column("individual", pa.repeat(who, len(table))))
        return pa.concat_tables(tables).sort_by("detection")

    labels = tuple(Label(name=name) for name in names)
    layout: dict[str, Any] = {
        "stride": 1,
        "masks": False,
        "keypoints": names,
        "part_frames": max(256, PART_ROWS // len(poses)),
    }
    store_tracks(project, video, rows_in, model=source, labels=labels, settings=dict(settings or {}), **layout)
