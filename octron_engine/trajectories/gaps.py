"""Filling in keypoints that were not seen. Filled points are kept apart from seen ones, and flagged."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from octron_engine.core.progress import Progress, silent
from storage import lake, results, schemas
from storage.keypoints import Pose
from storage.project import Project
from storage.setups import Gaps, read_setup, update_setup
from storage.videos import Video

KNN_BLOCK = 2000  # Frames among which neighbours are sought, so that the work grows in step with the video.


def by_time(points: np.ndarray, times: np.ndarray, longest_s: float) -> np.ndarray:
    """Straight lines across gaps, in (frames, keypoints, 3), whose missing frames last no more than `longest_s`."""
    filled = points.copy()
    for keypoint in range(points.shape[1]):
        absent = np.isnan(points[:, keypoint, 0])
        seen, gaps = np.flatnonzero(~absent), np.flatnonzero(absent)
        gaps = gaps[(gaps > seen[0]) & (gaps < seen[-1])] if len(seen) else gaps[:0]
        after = np.searchsorted(seen, gaps)
        gaps = gaps[times[seen[after]] - times[seen[after - 1] + 1] <= longest_s + 1e-9]
        for axis in range(3 if len(gaps) else 0):
            filled[gaps, keypoint, axis] = np.interp(times[gaps], times[seen], points[seen, keypoint, axis])
    return filled


def by_neighbours(points: np.ndarray, neighbours: int) -> np.ndarray:
    """From the frames whose other keypoints lie closest. A frame with no keypoint at all has no such frames."""
    from sklearn.impute import KNNImputer

    rows = points.reshape(len(points), -1).copy()
    present = np.flatnonzero(~np.isnan(rows).all(axis=1))
    for block in np.array_split(present, max(1, round(len(present) / KNN_BLOCK))):
        known = np.ix_(block, np.flatnonzero(~np.isnan(rows[block]).all(axis=0)))
        if np.isnan(rows[known]).any():
            rows[known] = KNNImputer(n_neighbors=neighbours).fit_transform(rows[known])
    return rows.reshape(points.shape)


def _filled(pose: Pose, gaps: Gaps, times: np.ndarray, stride: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The frame, keypoint and place of each new point."""
    points = pose.points[::stride]
    whole = (
        by_time(points, times[::stride], gaps.longest_s)
        if gaps.method == "time"
        else by_neighbours(points, gaps.neighbours)
    )
    step, keypoint = np.nonzero(np.isnan(points[..., 0]) & ~np.isnan(whole[..., 0]))
    return step * stride, keypoint, whole[step, keypoint]


def filled_part(project: Project, video: Video, progress: Progress = silent) -> Path | None:
    """The file of the video's filled points, brought up to date; None if its gaps are left as they are."""
    from octron_engine.trajectories.poses import read_poses
    from octron_engine.video.reader import frame_times

    path = lake.part(project, "filled_keypoints", video)
    with results.steady(project, video):
        results.settle(project, video)
        gaps, segmentation = read_setup(project, video).gaps, results.current_segmentation(project, video)
        if gaps is None or segmentation is None:
            path.unlink(missing_ok=True)
            return None
        notes = {"tracks": results.tracks_version(project, video) or "", "settings": gaps.model_dump_json()}
        if any(lake.note(path, name) != value for name, value in notes.items()):
            times, poses = frame_times(project, video), read_poses(project, video, filled=False)
            with lake.writer(path, schemas.KEYPOINTS, **notes) as out:
                for done, (who, pose) in enumerate(poses.items()):
                    progress(f"Filling gaps in {video.name}", done, len(poses))
                    frames, keypoints, places = _filled(pose, gaps, times, segmentation.run.stride)
                    name, label, individual, flag = (
                        pa.repeat(v, len(frames)) for v in (video.name, pose.label, who, True)
                    )
                    columns = [name, frames, times[frames], label, individual, pa.array(pose.names).take(keypoints)]
                    columns += [pa.array(axis, from_pandas=True) for axis in places.T]
                    out.write_table(
                        pa.table([*columns, pa.nulls(len(frames), "double"), flag], schema=schemas.KEYPOINTS)
                    )
    return path


def ensure_filled(project: Project, videos: Sequence[Video]) -> None:
    for video in videos:
        if read_setup(project, video).gaps or lake.part(project, "filled_keypoints", video).exists():
            filled_part(project, video)


def set_filling(project: Project, video: Video, gaps: Mapping[str, Any] | None, progress: Progress = silent) -> None:
    """Choose how a video's gaps are filled from now on, or with None that they are not."""
    update_setup(project, video, gaps=gaps)
    filled_part(project, video, progress)
