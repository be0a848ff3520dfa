"""Reading a recording's pictures by number, whatever holds them."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import cv2
import numpy as np

from octron_engine.video import pictures
from octron_engine.video.container import Image
from octron_engine.video.decoder import Decoder
from octron_engine.video.pixels import Planes, Upright, levelled
from storage import lake
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video, locate


def frame_times(project: Project, video: Video) -> np.ndarray:
    """(frame_count,) seconds at which each frame is shown, the first at 0."""
    return lake.read(lake.part(project, "frames", video), ["time_s"])["time_s"].to_numpy()


def evenly_spaced(frame_count: int, wanted: int) -> list[int]:
    """Up to `wanted` frame numbers from the first to the last."""
    return list(np.unique(np.linspace(0, frame_count - 1, wanted).astype(int)).tolist())


class VideoReader(AbstractContextManager["VideoReader"]):
    def __init__(self, project: Project, video: Video) -> None:
        self.video, path = video, locate(project, video)
        self._upright = Upright((video.width, video.height), video.levels, video.interlaced)
        self._source: pictures.PictureSequence | Decoder
        if video.codec == pictures.CODEC:
            self._source = pictures.PictureSequence(path)
        else:
            self._source = Decoder(path, lake.read(lake.part(project, "frames", video), ["stamp", "seek"]))

    def decode(self, number: int) -> Any:
        """The frame as stored; None if it is damaged."""
        self.video.check_frame(number)
        return self._source.read(number)

    def _pixels(self, number: int, frame: Any, colours: str) -> Image:
        if isinstance(self._source, Decoder):
            return self._upright(frame, colours)
        deep, name = frame.dtype != np.uint8, self._source.name(number)
        if frame.shape[:2] != (self.video.height, self.video.width) or deep != bool(self.video.levels):
            raise UserError(f"In {self.video.name}, {name} differs from the rest in size or depth.")
        return levelled(frame, self.video.levels, colours)

    def read(self, number: int, colours: str = "rgb24") -> Image:
        """(height, width, 3) RGB, or (height, width) with `colours="gray"`."""
        if (frame := self.decode(number)) is None:
            raise UserError(f"Frame {number} of {self.video.name} is damaged and cannot be decoded.")
        return self._pixels(number, frame, colours)

    def frames(self, numbers: Iterable[int] | None = None) -> Iterator[tuple[int, Image]]:
        """Yield (number, pixels), by default for the whole video. Damaged frames are left out."""
        for number in range(self.video.frame_count) if numbers is None else map(int, numbers):
            if (frame := self.decode(number)) is not None:
                yield number, self._pixels(number, frame, "rgb24")

    def reduced(self, numbers: Iterable[int], side: int) -> list[np.ndarray]:
        """These frames, with neither side longer than `side`."""
        scale = min(1.0, side / max(self.video.width, self.video.height))
        images = (image for _, image in self.frames(numbers))
        return [cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for image in images]

    def planes(self, numbers: Iterable[int]) -> Iterator[tuple[int, Planes | Image]]:
        """Like `frames`, but unconverted where the video allows, for a GPU to convert."""
        for number in map(int, numbers):
            if (frame := self.decode(number)) is not None:
                planes = self._upright.planes(frame) if isinstance(self._source, Decoder) else None
                yield number, planes or self._pixels(number, frame, "rgb24")

    def close(self) -> None:
        self._source.close()

    def __exit__(self, *_: object) -> None:
        self.close()
