"""Poses as a video's result, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from octron_engine import __version__
from octron_engine.track.adopt import adopt
from storage import keypoints, lake, results
from storage.detections import MAX_PER_FRAME, Segmentation, SegmentationRun
from storage.errors import UserError
from storage.files import new_id, now
from storage.keypoints import MOST_KEYPOINTS, Pose
from storage.labels import Label
from storage.project import Project
from storage.videos import Video

PART_ROWS = 20_000


def store_poses(
    project: Project, video: Video, poses: Mapping[str, Pose], source: str, settings: Mapping[str, Any] | None = None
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


def read_poses(project: Project, video: Video, filled: bool = True) -> dict[str, Pose]:
    """Each individual's keypoints with the edits applied, and with the gaps filled if the user has asked for that."""
    from octron_engine.trajectories.gaps import filled_part

    with results.steady(project, video):
        results.settle(project, video)
        segmentation = results.current_segmentation(project, video)
        if segmentation is None or not segmentation.run.keypoints:
            return {}
        paths = [lake.part(project, "keypoints", video), filled_part(project, video) if filled else None]
        words = ds.ParquetFileFormat(dictionary_columns=["label", "individual", "keypoint"])
        table = ds.dataset([str(path) for path in paths if path], format=words).to_table(
            ["frame", "label", "individual", "keypoint", "x", "y", "z", "confidence"]
        )
    table = table.unify_dictionaries().combine_chunks()
    if not len(table):
        return {}
    who, label, keypoint = (table[name].chunk(0) for name in ("individual", "label", "keypoint"))
    values = np.stack([table[name].to_numpy() for name in ("x", "y", "z", "confidence")], axis=1)
    frames, codes, poses = table["frame"].to_numpy(), who.indices.to_numpy(), {}
    order = np.argsort(codes, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        labels = pc.unique(label.take(rows).indices).to_numpy()
        own = [name for name in segmentation.run.keypoints if name in label.dictionary.take(labels).to_pylist()]
        names = tuple(dict.fromkeys(name for each in own for name in segmentation.run.keypoints[each]))
        column = np.array([names.index(n) if n in names else -1 for n in keypoint.dictionary.to_pylist()])
        dense = np.full((video.frame_count, len(names), 4), np.nan)
        dense[frames[rows], column[keypoint.indices.to_numpy()[rows]]] = values[rows]
        poses[who[int(rows[0])].as_py()] = Pose(own[0], names, dense[..., :3], dense[..., 3])
    return dict(sorted(poses.items()))
