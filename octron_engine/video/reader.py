"""Reading a recording's pictures by number, whatever holds them."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from octron_engine.video import pictures
from octron_engine.video.container import Image
from octron_engine.video.decoder import Decoder
from octron_engine.video.pixels import Planes, Upright, levelled
from storage import lake
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video, content_hash, files_of, locate


def frame_times(project: Project, video: Video) -> np.ndarray:
    """(frame_count,) seconds at which each frame is shown, the first at 0."""
    return lake.read(lake.part(project, "frames", video), ["time_s"])["time_s"].to_numpy()


def evenly_spaced(frame_count: int, wanted: int) -> list[int]:
    """Up to `wanted` frame numbers from the first to the last."""
    return list(np.unique(np.linspace(0, frame_count - 1, wanted).astype(int)).tolist())


class _State(NamedTuple):
    """What the system says of a recording's files. `touched_ns` moves even if a copy keeps the original's date."""

    size: int
    modified_ns: int
    touched_ns: int

    @classmethod
    def of(cls, path: Path) -> "_State":
        stats = [file.stat() for file in files_of(path)]
        modified, touched = (
            max((getattr(s, name) for s in stats), default=0) for name in ("st_mtime_ns", "st_ctime_ns")
        )
        return cls(sum(stat.st_size for stat in stats), modified, touched)


@lru_cache(maxsize=64)
def _hash_while(path: Path, state: _State) -> str:
    return content_hash(path)


class VideoReader(AbstractContextManager["VideoReader"]):
    """A frame is damaged only if it is so in the file as it was added. Any other failure to read it is a `UserError`.

    So is leaving the `with` block if the file was written to meanwhile: store what was read only after that.
    """

    def __init__(self, project: Project, video: Video) -> None:
        self._project, self.video = project, video
        self._upright = Upright((video.width, video.height), video.levels, video.interlaced)
        self._damaged, self._disturbed = set[int](), False
        self._source = self._open()

    def _open(self) -> pictures.PictureSequence | Decoder:
        try:
            self._path = locate(self._project, self.video)
            self._state = _State.of(self._path)
        except OSError as error:
            raise UserError(f"{self.video.name} cannot be reached ({error.strerror}).") from error
        if self.video.codec == pictures.CODEC:
            return pictures.PictureSequence(self._path)
        return Decoder(self._path, lake.read(lake.part(self._project, "frames", self.video), ["stamp", "seek"]))

    def decode(self, number: int) -> Any:
        """The frame as stored; None if it is damaged."""
        self.video.check_frame(number)
        if number in self._damaged:
            return None
        frame = self._source.read(number)
        return self._second_try(number) if frame is None else frame

    def _second_try(self, number: int) -> Any:
        """Open the file afresh. If the frame fails again and the file has its hash, note the whole damaged stretch."""
        before, failed = self._state, self._source
        try:
            self._source = self._open()
            failed.close()
            self._disturbed |= self._state != before
            if (frame := self._source.read(number)) is not None:
                return frame
            later = range(number + 1, self.video.frame_count)
            stretch = [number, *takewhile(lambda other: self._source.read(other) is None, later)]
            whole = _hash_while(self._path, self._state) == self.video.hash and _State.of(self._path) == self._state
        except (UserError, OSError) as error:
            raise self._lost() from error
        if not whole:
            raise self._lost()
        self._damaged.update(stretch)
        return None

    def _lost(self) -> UserError:
        return UserError(
            f"{self.video.name} was changed, cut short or out of reach while it was being read. "
            f"Put the original back at {self._path}, and try again."
        )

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

    def __exit__(self, failure: object, *_: object) -> None:
        self.close()
        with suppress(OSError):  # A file that is gone by now gave every frame that was asked for.
            self._disturbed |= _State.of(self._path)[:2] != self._state[:2]
        if self._disturbed and failure is None:
            raise self._lost()
