"""Importing another tool's keypoint tracks as a recording's result."""

import math
from dataclasses import replace

import numpy as np

from octron_engine.exchange.import_request import ImportRequest, matching_video
from octron_engine.formats.poses import PoseFile
from octron_engine.trajectories.poses import store_poses
from octron_engine.video.absent import absent_video
from storage import results
from storage.errors import UserError
from storage.files import file_name
from storage.videos import Video

REPLACED = "They take the place of its earlier tracks."


def recording_for(
    request: ImportRequest,
    stated: str | None,
    frames: int,
    size: tuple[float, float],
    stated_fps: float | None = None,
    stated_frames: int = 0,
) -> Video:
    """The video that the user or the file names, or else a recording without a file, large enough for the tracks."""
    project, source = request.project, request.path.name
    name = file_name(request.video or stated or request.path.stem)
    video = request.named_video() if request.video else matching_video(project, stated or name)
    if video is None or video.location is None:
        if not (fps := request.fps or (video and video.fps) or stated_fps):
            raise UserError(
                f"{source} does not state a frame rate, and the project has no video {name}. "
                "Name the video (--video), or give the rate (--fps)."
            )
        return absent_video(project, video.name if video else name, max(frames, stated_frames), fps, size)
    if frames > video.frame_count:
        raise UserError(f"{source} reaches frame {frames - 1}, but {video.name} ends at {video.frame_count - 1}.")
    if request.fps and not math.isclose(request.fps, video.fps, rel_tol=2e-3):
        raise UserError(f"{video.name} has {video.fps:.6g} frames/s. To change that, add it again with the true rate.")
    return video


def import_poses(request: ImportRequest, file: PoseFile) -> str:
    if request.min_confidence:
        for pose in file.poses.values():
            pose.points[pose.confidence < request.min_confidence] = np.nan
    poses = {who: pose for who, pose in file.poses.items() if pose.seen.any()}
    if not poses:
        raise UserError(f"{request.path.name} holds no keypoints.")
    frames = max(len(pose.points) for pose in poses.values())
    width, height = np.max([np.nanmax(pose.points[..., :2], axis=(0, 1)) for pose in poses.values()], axis=0) + 1
    video = recording_for(request, file.video, frames, (width, height))
    if video.location and any(pose.is_3d for pose in poses.values()):
        # Its x and y are not that picture's.
        video = recording_for(replace(request, video=f"{video.name} 3D", fps=video.fps), None, frames, (width, height))
    earlier = results.current_run(request.project, video)
    request.progress(f"Storing {request.path.name}")
    store_poses(
        request.project,
        video,
        poses,
        f"imported ({file.tool})",
        {"file": request.path.name, "min_confidence": request.min_confidence},
    )
    keypoints = len({name for pose in poses.values() for name in pose.names})
    message = (
        f"{video.name}: {len(poses)} individual{'s' * (len(poses) > 1)} and {keypoints} keypoints in {frames} frames."
    )
    return " ".join(filter(None, (message, file.note, REPLACED if earlier else "")))
