"""The frame index: every frame's true time, and how to get back to it."""

import logging
import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import av
import numpy as np
import pyarrow as pa

from octron_engine.core.progress import Progress, silent
from octron_engine.video import pictures
from octron_engine.video.container import NO_RATE, decoded, has_timestamps, open_video, stamped_packets
from octron_engine.video.decoder import Decoder
from octron_engine.video.pixels import SAMPLED, Levels, deep_pixels, is_deep, levels_of, own_size, upright_size
from octron_engine.video.reader import evenly_spaced
from storage import schemas
from storage.errors import UserError
from storage.wording import worded

log = logging.getLogger(__name__)
MAX_SIDE = 16_384


@dataclass(frozen=True)
class FrameIndex:
    """One element a frame, in presentation order."""

    times: np.ndarray
    stamps: list[int]
    seeks: list[int | None]
    width: int
    height: int
    fps: float
    codec: str
    levels: Levels | None = None
    interlaced: bool = False
    own_size: tuple[int, int] | None = None  # Before the pixels are made square.

    def table(self, name: str) -> pa.Table:
        count = len(self.times)
        columns = [pa.repeat(name, count), np.arange(count), self.times, self.stamps, self.seeks]
        return pa.table(columns, schema=schemas.FRAME_INDEX)


def check_rate(fps: float | None) -> None:
    """Refuse a frame rate that is given, but is not a finite number above 0."""
    if fps is not None and not (math.isfinite(fps) and fps > 0):
        raise UserError(f"The frame rate must be above 0, got {fps}.")


def build_index(path: Path, fps: float | None = None, progress: Progress = silent) -> FrameIndex:
    """Count and time the frames, whatever the header claims. `fps` replaces the file's rate."""
    stills = path.is_dir() or path.suffix.lower() in pictures.TIFF
    return _index_pictures(path, fps) if stills else _index_video(path, fps, progress)


def _check_size(path: Path, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise UserError(f"{path.name} is {width}×{height}; the limit is {MAX_SIDE} pixels a side.")


def _even_times(path: Path, count: int, fps: float | None) -> tuple[np.ndarray, float]:
    if not fps:
        where = worded("--fps", "“True frame rate”, under Advanced")
        raise UserError(f"{path.name} does not state its frame rate. Add it again and give the rate ({where}).")
    return np.arange(count) / fps, fps


def _index_pictures(path: Path, fps: float | None) -> FrameIndex:
    with closing(pictures.PictureSequence(path)) as source:
        times, rate = _even_times(path, source.count, fps or source.fps)
        kinds, sampled = dict[tuple[int, int, bool], int](), []
        for number in evenly_spaced(source.count, SAMPLED):
            if (picture := source.read(number)) is not None:
                _check_size(path, *picture.shape[1::-1])
                kinds.setdefault((picture.shape[1], picture.shape[0], picture.dtype != np.uint8), number)
                sampled += [levels_of([picture])] if picture.dtype != np.uint8 else []
        if not kinds:
            raise UserError(f"{path.name} has no picture that can be read.")
        if len(kinds) > 1:
            unlike = " and ".join(map(source.name, kinds.values()))
            raise UserError(f"In {path.name}, {unlike} differ in size or depth.")
    levels = (min(low for low, _ in sampled), max(high for _, high in sampled)) if sampled else None
    numbers = list(range(source.count))
    return FrameIndex(times, numbers, [*numbers], *next(iter(kinds))[:2], rate, pictures.CODEC, levels)


def _index_video(path: Path, fps: float | None, progress: Progress) -> FrameIndex:
    container, stream = open_video(path)
    with container:
        _check_size(path, stream.width, stream.height)
        first, _ = next(decoded(stream, stamped_packets(container, stream)), (None, False))
        if first is None:
            raise UserError(f"{path.name} has no frame that can be decoded.")
        (width, height), deep, interlaced = upright_size(first, stream), is_deep(first), bool(first.interlaced_frame)
        _check_size(path, width, height)
        first_stamp, timed = first.pts, has_timestamps(container)
        # A packet may be one field, or in VP8 a reference that is never shown; AVI does not say the order.
        reordered = interlaced or stream.codec_context.name == "vp8"
        reordered |= bool(stream.codec_context.has_b_frames) and container.format.name == "avi"
        codec, time_base = stream.codec_context.name, float(stream.time_base or 0)
        stated_fps = (stream.guessed_rate if timed else stream.codec_context.framerate) or NO_RATE

    seeks: dict[int, int | None] = {}
    size = path.stat().st_size

    def noted(packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        for number, packet in enumerate(packets):
            if packet.pts is not None and not packet.is_discard:
                start = packet.pts if packet.dts is None else min(packet.pts, packet.dts)
                seeks[packet.pts] = start if packet.is_keyframe else None
            if number % 200 == 0:
                progress(f"Indexing {path.name}", packet.pos or 0, size)
            yield packet

    container, stream = open_video(path)
    with container:
        packets = noted(stamped_packets(container, stream))
        if timed and not reordered:
            for _ in packets:
                pass
            # A recording cut between keyframes starts with packets that give no picture.
            stamps = sorted(stamp for stamp in seeks if first_stamp is None or stamp >= first_stamp)
        else:  # Only the decoder knows the order.
            stamps = list(dict.fromkeys(frame.pts for frame, _ in decoded(stream, packets) if frame.pts in seeks))
    if not stamps:
        raise UserError(f"{path.name} has no frame that can be decoded.")

    if timed and len(stamps) > 1:
        times = (np.sort(stamps) - min(stamps)) * time_base
        if fps:  # Resizing the clock, so that dropped frames stay gaps.
            times = _at_rate(times, fps)
        rate = (len(times) - 1) / times[-1]
    else:
        times, rate = _even_times(path, len(stamps), fps or (None if stated_fps == NO_RATE else float(stated_fps)))
    log.info("%s: %d frames, timed by %s", path.name, len(stamps), "their stamps" if timed else "the frame rate")
    index = FrameIndex(times, stamps, [*map(seeks.get, stamps)], width, height, float(rate), codec, None, interlaced)
    index = replace(index, own_size=own_size(first))
    if not deep:
        return index
    with closing(Decoder(path, index.table(""))) as decoder:
        sampled = map(decoder.read, evenly_spaced(len(stamps), SAMPLED))
        return replace(index, levels=levels_of(deep_pixels(frame) for frame in sampled if frame))


def _at_rate(times: np.ndarray, fps: float) -> np.ndarray:
    """Rescale times so that the usual interval is 1 / fps; exactly so if the file is on a regular grid."""
    intervals = np.diff(times)
    usual = intervals[intervals < 1.5 * np.median(intervals)].mean()
    steps = intervals / usual
    if np.abs(steps - np.round(steps)).max() < 0.25:
        steps = np.round(steps)
    return np.concatenate([[0.0], np.cumsum(steps)]) / fps
