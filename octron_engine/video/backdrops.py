"""Small pictures to draw figures on. They are kept, so that figures have them even without the video."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from octron_engine.video.reader import VideoReader, evenly_spaced
from storage.errors import UserError
from storage.files import atomic
from storage.folders import Unwritable
from storage.project import Project
from storage.videos import Video

Background = Literal["frame", "mean", "none"]
SIDE, MEAN_OF = 900, 50


def backdrop(project: Project, video: Video, kind: Background, frame: int = 0) -> Path | None:
    """A JPEG of one frame, or of the mean of 50 from across the video; None if it cannot be had."""
    path = project.cached(f"backdrops/{video.id}-{frame if kind == 'frame' else kind}.jpg")
    if kind != "none" and not path.is_file():
        numbers = [frame] if kind == "frame" else evenly_spaced(video.frame_count, MEAN_OF)
        try:
            with VideoReader(project, video) as reader:
                small = reader.reduced(numbers, SIDE)
        except UserError:
            return None
        if small:
            with suppress(Unwritable), atomic(path) as temporary:
                cv2.imencode(".jpg", np.mean(small, axis=0)[..., ::-1].astype(np.uint8))[1].tofile(temporary)
    return path if path.is_file() else None
