"""Decoding a video file's frames by number. Any order of reads gives the frames that sequential reading gives."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
from av.video import VideoFrame

from octron_engine.video.container import decoded, has_timestamps, open_video, stamped_packets

SEEK_COST = 8  # Decoding this many frames is about as quick as a seek.


class Decoder:
    """Frames are recognised by their own packet's stamp, never by counting, so a damaged one cannot shift the rest."""

    def __init__(self, path: Path, index: pa.Table) -> None:
        self._path, stamps = path, index["stamp"].to_numpy()
        self._by_stamp = np.argsort(stamps)
        self._stamps = stamps[self._by_stamp]
        self._is_keyframe = index["seek"].is_valid().to_numpy()
        self._keyframes = np.flatnonzero(self._is_keyframe)
        # Some containers seek by when a frame is shown, and would go a whole keyframe too far back by the other.
        self._seeks = np.column_stack([stamps[self._keyframes], index["seek"].drop_null().to_numpy()])
        self._open()

    def _open(self) -> None:
        self._container, self._stream = open_video(self._path)
        self._start()

    def _start(self) -> None:
        self._decoder = self._numbered()
        self._current: tuple[int, VideoFrame | None] = (-1, None)

    def _numbered(self) -> Iterator[tuple[int, VideoFrame | None]]:
        for frame, sound in decoded(self._stream, stamped_packets(self._container, self._stream)):
            if frame.pts is not None:
                at = min(int(np.searchsorted(self._stamps, frame.pts)), len(self._stamps) - 1)
                if self._stamps[at] == frame.pts:
                    yield int(self._by_stamp[at]), frame if sound else None

    def _advance(self) -> None:
        self._current = next(self._decoder, (len(self._stamps), None))

    def _seek(self, keyframe: int) -> None:
        """Restart decoding at or before a keyframe. Containers can overshoot, so check and back off."""
        target, back = self._keyframes[keyframe] if keyframe >= 0 else 0, 1
        while keyframe > 0:
            if any(self._lands(place, target) for place in dict.fromkeys(self._seeks[keyframe].tolist())):
                return
            keyframe, back = keyframe - back, back * 2
        old = self._container
        self._open()  # First, so that a file which is out of reach leaves this usable.
        old.close()

    def _lands(self, place: int, target: int) -> bool:
        """Seek, and say whether decoding then starts from a keyframe at or before frame `target`."""
        try:
            by_byte = not has_timestamps(self._container)
            self._container.seek(place, stream=self._stream, unsupported_byte_offset=by_byte)
        except av.FFmpegError:
            return False
        self._start()
        self._advance()
        while self._current[0] <= target and not self._is_keyframe[self._current[0]]:
            self._advance()
        return self._current[0] <= target

    def read(self, number: int) -> VideoFrame | None:
        """The frame as stored; None if it is damaged."""
        keyframe = int(np.searchsorted(self._keyframes, number, side="right")) - 1
        far_ahead = keyframe > 0 and self._keyframes[keyframe] > self._current[0] + SEEK_COST
        if number < self._current[0] or far_ahead:
            self._seek(keyframe)
        while self._current[0] < number:
            self._advance()
        return self._current[1] if self._current[0] == number else None

    def close(self) -> None:
        self._container.close()
