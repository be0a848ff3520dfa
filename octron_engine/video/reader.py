"""Reading frames by number. Any order of reads gives the pixels that sequential reading gives."""

from collections.abc import Iterable, Iterator
from typing import Self

import av
import numpy as np
from av.video import VideoFrame

from octron_engine.video.container import Image, decoded, has_timestamps, open_video, stamped_packets, upright_pixels
from storage import lake
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video, locate

SEEK_COST = 8  # Decoding this many frames is about as quick as a seek.


def frame_times(project: Project, video: Video) -> np.ndarray:
    return lake.read(lake.part(project, "frames", video), ["time_s"])["time_s"].to_numpy()


class VideoReader:
    """Frames are recognised by their own packet's stamp, never by counting, so a damaged one cannot shift the rest."""

    def __init__(self, project: Project, video: Video) -> None:
        self.video = video
        self._path = locate(project, video)
        index = lake.read(lake.part(project, "frames", video), ["stamp", "seek"])
        stamps = index["stamp"].to_numpy()
        self._by_stamp = np.argsort(stamps)
        self._stamps = stamps[self._by_stamp]
        self._keyframes = np.flatnonzero(index["seek"].is_valid().to_numpy())
        self._seeks = index["seek"].drop_null().to_numpy()
        self._open()

    def _open(self) -> None:
        self._container, self._stream = open_video(self._path)
        self._start()

    def _start(self) -> None:
        self._decoder = self._numbered()
        self._current: tuple[int, VideoFrame | None] = (-1, None)

    def _numbered(self) -> Iterator[tuple[int, VideoFrame]]:
        for frame in decoded(self._stream, stamped_packets(self._container, self._stream)):
            if frame.pts is not None:
                at = min(int(np.searchsorted(self._stamps, frame.pts)), len(self._stamps) - 1)
                if self._stamps[at] == frame.pts:
                    yield int(self._by_stamp[at]), frame

    def _advance(self) -> None:
        self._current = next(self._decoder, (self.video.frame_count, None))

    def _seek(self, keyframe: int) -> None:
        """Restart decoding at or before a keyframe. Containers can overshoot, so check and back off."""
        target, back = self._keyframes[keyframe] if keyframe >= 0 else 0, 1
        while keyframe > 0:
            try:
                by_byte = not has_timestamps(self._container)
                self._container.seek(int(self._seeks[keyframe]), stream=self._stream, unsupported_byte_offset=by_byte)
            except av.FFmpegError:
                break
            self._start()
            self._advance()
            while self._current[1] is not None and self._current[0] <= target and not self._on_keyframe():
                self._advance()
            if self._current[0] <= target:
                return
            keyframe, back = keyframe - back, back * 2
        self._container.close()
        self._open()

    def _on_keyframe(self) -> bool:
        at = np.searchsorted(self._keyframes, self._current[0])
        return bool(at < len(self._keyframes) and self._keyframes[at] == self._current[0])

    def decode(self, number: int) -> VideoFrame | None:
        """The frame as stored; None if it is damaged."""
        self.video.check_frame(number)
        keyframe = int(np.searchsorted(self._keyframes, number, side="right")) - 1
        far_ahead = keyframe > 0 and self._keyframes[keyframe] > self._current[0] + SEEK_COST
        if number < self._current[0] or far_ahead:
            self._seek(keyframe)
        while self._current[0] < number:
            self._advance()
        return self._current[1] if self._current[0] == number else None

    def read(self, number: int, colours: str = "rgb24") -> Image:
        """(height, width, 3) RGB, or (height, width) with `colours="gray"`."""
        if (frame := self.decode(number)) is None:
            raise UserError(f"Frame {number} of {self.video.name} is damaged and cannot be decoded.")
        return upright_pixels(frame, self._stream, colours)

    def frames(self, numbers: Iterable[int] | None = None) -> Iterator[tuple[int, Image]]:
        """Yield (number, pixels), by default for the whole video. Damaged frames are left out."""
        for number in range(self.video.frame_count) if numbers is None else numbers:
            if (frame := self.decode(int(number))) is not None:
                yield int(number), upright_pixels(frame, self._stream)

    def close(self) -> None:
        self._container.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
