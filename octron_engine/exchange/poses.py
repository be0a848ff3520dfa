"""Tracks and keypoints from other tools, as a recording's result, and for them."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import JsonValue

from octron_engine.exchange.export_request import ExportRequest, seen
from octron_engine.exchange.import_request import (
    SAME_RATE,
    ImportRequest,
    ImportResult,
    matching_video,
    rate_option,
    video_option,
)
from octron_engine.formats import anipose, deeplabcut, long_table, mot, sleap
from octron_engine.formats.poses import MOST_POINTS, PoseFile
from octron_engine.track.adopt import store_poses
from octron_engine.trajectories.loader import Trajectories
from octron_engine.video.absent import absent_video
from octron_engine.video.file_pixels import SQUARE, from_file
from octron_engine.video.reader import frame_times
from storage import results
from storage.errors import UserError
from storage.files import file_name
from storage.keypoints import Pose
from storage.project import Project
from storage.videos import Video

log = logging.getLogger(__name__)
REPLACED = "They take the place of its earlier tracks, which the history keeps."


def recording_for(
    request: ImportRequest,
    stated: str | None,
    frames: int,
    size: tuple[float, float],
    stated_fps: float | None = None,
    stated_frames: int = 0,
    adds_to: Callable[[Video], object] = lambda video: False,
) -> Video:
    """The video that the user or the file names, or else a recording without a file, large enough for the tracks.

    The tracks need `frames` frames and a picture of `size`, (width, height) in pixels. The rest is from their file.
    `adds_to` says whether they would join the tracks that a video has, and so replace nothing.
    """
    project, source = request.project, request.path.name
    name = file_name(request.video or stated or request.path.stem)
    video = request.named_video() if request.video else matching_video(project, stated or name)
    if video is None or video.location is None:
        if not (fps := request.fps or (video and video.fps) or stated_fps):
            raise UserError(
                f"{source} does not state a frame rate, and the project has no video {name}. "
                f"Name the video ({video_option()}), or give the rate ({rate_option()})."
            )
        if video and not adds_to(video):  # Before its length or its rate changes.
            request.ask_before_replacing(video)
        log.info("%s has no video file at hand: it goes to the recording %s, at %g frames/s", source, name, fps)
        return absent_video(project, video.name if video else name, max(frames, stated_frames), fps, size)
    if frames > video.frame_count:
        raise UserError(f"{source} reaches frame {frames - 1}, but {video.name} ends at {video.frame_count - 1}.")
    if request.fps and not math.isclose(request.fps, video.fps, rel_tol=SAME_RATE):
        raise UserError(f"{video.name} has {video.fps:.6g} frames/s. To change that, add it again with the true rate.")
    return video


def _import(request: ImportRequest, file: PoseFile) -> ImportResult:
    if request.min_confidence:
        for pose in file.poses.values():
            pose.points[pose.confidence < request.min_confidence] = np.nan
    poses = {who: pose for who, pose in file.poses.items() if pose.seen.any()}
    if not poses:
        raise UserError(f"{request.path.name} holds no keypoints.")
    frames = max(len(pose.points) for pose in poses.values())
    width, height = np.max([np.nanmax(pose.points[..., :2], axis=(0, 1)) for pose in poses.values()], axis=0) + 1
    request.progress(f"Storing {request.path.name}")
    video = recording_for(request, file.video, frames, (width, height))
    if video.location and any(pose.is_3d for pose in poses.values()):
        # Its x and y are not that picture's.
        video = recording_for(replace(request, video=f"{video.name} 3D", fps=video.fps), None, frames, (width, height))
    if not file.square:
        stretch = from_file(request.project, video)
        poses = {who: stretch.pose(pose) for who, pose in poses.items()}
    request.ask_before_replacing(video)
    earlier = results.current_run(request.project, video)
    settings: dict[str, JsonValue] = {"file": request.path.name, "min_confidence": request.min_confidence}
    store_poses(request.project, video, poses, f"imported ({file.tool})", settings | {SQUARE: file.square})
    count, keypoints = len(poses), len({name for pose in poses.values() for name in pose.names})
    message = f"{video.name}: {count} individual{'s' * (count > 1)} and {keypoints} keypoints in {frames} frames."
    result = ImportResult(message, (video,), {"individuals": count, "keypoints": keypoints, "frames": frames})
    return result.noting(file.note, REPLACED if earlier else "")


def import_sleap(request: ImportRequest) -> ImportResult:
    return _import(request, sleap.read_sleap(request.path, request.video))


def import_deeplabcut(request: ImportRequest) -> ImportResult:
    return _import(request, deeplabcut.read_predictions(request.path))


def import_anipose(request: ImportRequest) -> ImportResult:
    return _import(request, anipose.read_anipose(request.path))


def import_table(request: ImportRequest) -> ImportResult:
    return _import(request, long_table.read_long_table(request.path))


def _animals(trajectories: Trajectories) -> pd.DataFrame:
    """The rows without scenery, unless there is nothing else."""
    animals = [label.name for label in trajectories.segmentation.run.labels if label.role != "scenery"]
    return rows if len(rows := trajectories.tracks[trajectories.tracks.label.isin(animals)]) else trajectories.tracks


def poses_of(project: Project, video: Video) -> dict[str, Pose]:
    """By individual: its keypoints, or without them its `centroid` or the centroid of each of its parts."""
    if (trajectories := seen(project, video)).keypoints:
        return trajectories.keypoints
    if len(names := sorted(_animals(trajectories).individual.unique())) * video.frame_count > MOST_POINTS:
        raise UserError(f"{video.name} has {len(names)} individuals, too many for this format. Use csv.")
    parts = {name: trajectories.parts(name) for name in names}
    return {name: pose if len(pose.names) > 1 else replace(pose, names=("centroid",)) for name, pose in parts.items()}


def _file_poses(project: Project, video: Video) -> dict[str, Pose]:
    """In the pixels of the video's file, for a tool that lays them over it."""
    stretch = from_file(project, video).back
    return {name: stretch.pose(pose) for name, pose in poses_of(project, video).items()}


def export_mot(request: ExportRequest, video: Video, path: Path) -> None:
    rows = from_file(request.project, video).back.measures(_animals(seen(request.project, video)))
    mot.write_boxes(path, rows.astype({"individual": str}))


def export_deeplabcut(request: ExportRequest, video: Video, path: Path) -> None:
    deeplabcut.write_predictions(path, _file_poses(request.project, video))


def export_sleap(request: ExportRequest, video: Video, path: Path) -> None:
    source = video.location.absolute if video.location else video.name
    sleap.write_slp(path, _file_poses(request.project, video), source, request.progress)


def export_nwb(request: ExportRequest, video: Video, path: Path) -> None:
    times = frame_times(request.project, video)
    sleap.write_nwb(path, _file_poses(request.project, video), video.name, times, request.progress)


def export_netcdf(request: ExportRequest, video: Video, path: Path) -> None:
    from octron_engine.formats.movement import dataset

    times = frame_times(request.project, video)
    dataset(poses_of(request.project, video), times, video.fps).to_netcdf(path, engine="scipy")
