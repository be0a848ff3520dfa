"""Taking identities that were decided elsewhere as a video's result."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from pydantic import JsonValue

from octron_engine import __version__
from octron_engine.track.review.queue import refresh_queue
from storage import keypoints, results, schemas
from storage.detections import MAX_PER_FRAME, Segmentation, SegmentationRun
from storage.errors import UserError
from storage.files import new_id, now
from storage.keypoints import MOST_KEYPOINTS, Pose
from storage.labels import Label
from storage.project import Project
from storage.videos import Video

PART_ROWS = 20_000  # Detections in one file: few files, each quick to read.


def adopt(segmentation: Segmentation, detections: np.ndarray, individuals: pa.Array, source: str) -> None:
    """Earlier results and their edits stay on disk, as they do after tracking again."""
    project, video = segmentation.project, segmentation.video
    rest = [pa.nulls(len(detections), field.type) for field in list(schemas.LINKS)[2:]]
    links = pa.table([detections, individuals, *rest], schema=schemas.LINKS)
    run = results.LinkRun(
        id=new_id(), created=now(), segmentation=segmentation.run.id, tracker=source, settings={}, version=__version__
    )
    with results.steady(project, video):
        results.save_links(project, video, run, links, [], replacing=results.tracks_version(project, video))
    refresh_queue(project, video)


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
    run = SegmentationRun(
        id=new_id(),
        created=now(),
        model=source,
        labels=tuple(Label(name=name) for name in names),
        stride=1,
        settings=dict(settings or {}),
        version=__version__,
        keypoints=names,
        masks=False,
        part_frames=max(256, PART_ROWS // len(poses)),
    )
    segmentation, numbers = Segmentation(project, video, run), []
    for part in range(segmentation.part_count):
        frames, tables = segmentation.part_frames(part), []
        span = slice(frames.start, frames.stop)
        for rank, pose in enumerate(poses.values()):
            points = np.concatenate([pose.points[span], pose.confidence[span, :, None]], axis=2)
            seen = np.flatnonzero(~np.isnan(points[..., 0]).all(axis=1))
            tables.append(keypoints.detection_table(seen + frames.start, np.array(rank), pose.label, points[seen]))
        table = pa.concat_tables(tables).sort_by("detection")
        segmentation.write_part(part, table, [])
        numbers.append(table["detection"].to_numpy())
    segmentation.save()
    detections = np.concatenate(numbers)
    adopt(segmentation, detections, pa.array(list(poses)).take(detections % MAX_PER_FRAME), source)
