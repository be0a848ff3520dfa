"""Recordings whose video file is not at hand."""

import math
import secrets

import numpy as np

from octron_engine.video.index import FrameIndex, check_rate
from octron_engine.video.reader import frame_times
from octron_engine.video.store import storing
from storage.cameras import read_group
from storage.errors import UserError
from storage.files import now
from storage.project import Project
from storage.videos import Video, list_videos

MOST_FRAMES = 100_000_000


def absent_video(
    project: Project,
    name: str,
    frame_count: int,
    fps: float,
    size: tuple[float, float] = (1, 1),
    times: np.ndarray | None = None,
) -> Video:
    """Make the recording of this name, or enlarge it to this many frames and this width and height.

    `times` are those of its first frames, where they are not evenly spaced.
    """
    check_rate(fps)
    if frame_count > MOST_FRAMES or not 0 < len(name) <= 255:
        raise UserError(f"A recording needs a name of 1 to 255 characters, and at most {MOST_FRAMES:,} frames.")
    with project.lock("videos"):
        known = next((video for video in list_videos(project) if video.name == name), None)
        if known and known.location:
            raise UserError(f"The project already has a video called {name}.")
        count = max(frame_count, known.frame_count if known else 1)
        clock = np.arange(count) / fps
        if times is None and known and known.fps == fps and read_group(project, known):
            times = frame_times(project, known)  # A 3D recording stays on the clock of its first view.
        if times is not None:
            clock = np.concatenate([times, times[-1] + clock[1 : count - len(times) + 1] if count > len(times) else []])
        video = Video(
            hash=known.hash if known else secrets.token_hex(32),
            name=name,
            location=None,
            added=known.added if known else now(),
            frame_count=count,
            width=max(math.ceil(size[0]), known.width if known else 1),
            height=max(math.ceil(size[1]), known.height if known else 1),
            fps=fps,
            duration_s=count / fps if times is None else float(clock[-1]) + 1 / fps,
            codec="",
        )
        index = FrameIndex(clock, list(range(count)), [None] * count, *(1, 1), fps, "")
        with storing(project, video, known, index):
            return video
