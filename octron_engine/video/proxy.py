"""A file that a browser can play with the same timestamps as the frame index: the video itself, or a copy."""

from functools import lru_cache
from pathlib import Path

import cv2

from octron_engine.core.progress import Progress, silent
from octron_engine.video.container import open_video
from octron_engine.video.reader import VideoReader, frame_times
from octron_engine.video.writer import timed_video
from storage import lake
from storage.project import Project
from storage.videos import Video, locate

LONGEST_SIDE = 1280  # Of a copy, in pixels. Larger is sharper when zoomed, and slower to make.


def _proxy_path(project: Project, video: Video) -> Path:
    return project.cached(f"proxies/{video.id}-{video.fps:.6g}.mp4")


@lru_cache(maxsize=64)
def _plays_as_it_is(project: Project, video: Video) -> bool:
    if video.location is None or video.codec != "h264" or video.fps_override or video.interlaced:
        return False
    container, stream = open_video(locate(project, video))
    with container:
        ordinary = "mp4" in container.format.name and stream.codec_context.pix_fmt in ("yuv420p", "yuvj420p")
    # Browsers disagree on what time a file starts at when its first timestamp is not zero.
    return ordinary and lake.read(lake.part(project, "frames", video), ["stamp"])["stamp"][0].as_py() == 0


def playable_file(project: Project, video: Video) -> Path | None:
    """None until `make_proxy` has run, for a video that needs it."""
    if _plays_as_it_is(project, video):
        return locate(project, video)
    return path if (path := _proxy_path(project, video)).is_file() else None


def make_proxy(project: Project, video: Video, progress: Progress = silent) -> Path:
    """Write the copy that a browser can play, unless it is there already. Returns its path."""
    path, times = _proxy_path(project, video), frame_times(project, video)
    scale = min(1.0, LONGEST_SIDE / max(video.width, video.height))
    size = max(2, 2 * round(video.width * scale / 2)), max(2, 2 * round(video.height * scale / 2))
    with project.lock(f"proxy-{video.id}"), VideoReader(project, video) as reader:
        if not path.is_file():
            with timed_video(path, video.fps, quality=23, preset="superfast") as write:
                for number, image in reader.frames():
                    progress("Preparing playback", number, video.frame_count)
                    write(times[number], cv2.resize(image, size))  # type: ignore[arg-type]
    return path
