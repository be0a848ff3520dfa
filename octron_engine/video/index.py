"""The frame index: every frame's true time, and how to get back to it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import pyarrow as pa

from octron_engine.progress import Progress, silent
from octron_engine.video.container import decoded, has_timestamps, open_video, stamped_packets, upright_pixels
from storage import schemas
from storage.errors import UserError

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

    def table(self, name: str) -> pa.Table:
        count = len(self.times)
        columns = [pa.repeat(name, count), np.arange(count), self.times, self.stamps, self.seeks]
        return pa.table(columns, schema=schemas.FRAME_INDEX)


def check_rate(fps: float | None) -> None:
    if fps is not None and not (math.isfinite(fps) and fps > 0):
        raise UserError(f"The frame rate must be above 0, got {fps}.")


def build_index(path: Path, fps: float | None = None, progress: Progress = silent) -> FrameIndex:
    """Count and time the frames, whatever the header claims. `fps` replaces the file's rate."""
    container, stream = open_video(path)
    with container:
        first = next(decoded(stream, stamped_packets(container, stream)), None)
        if first is None:
            raise UserError(f"{path.name} has no frame that can be decoded.")
        if max(first.width, first.height) > MAX_SIDE:
            raise UserError(f"{path.name} is {first.width}×{first.height}; the limit is {MAX_SIDE} pixels a side.")
        height, width, _ = upright_pixels(first, stream).shape
        first_stamp, timed = first.pts, has_timestamps(container)
        reordered = stream.codec_context.has_b_frames and container.format.name == "avi"
        codec, time_base = stream.codec_context.name, float(stream.time_base or 0)
        stated_fps = float(stream.guessed_rate or 0) if timed else float(stream.codec_context.framerate or 0)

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
            stamps = list(dict.fromkeys(frame.pts for frame in decoded(stream, packets) if frame.pts in seeks))
    if not stamps:
        raise UserError(f"{path.name} has no frame that can be decoded.")

    if timed and len(stamps) > 1:
        times = (np.sort(stamps) - min(stamps)) * time_base
        if fps:  # Stretch the clock, so that dropped frames stay gaps.
            times = _at_rate(times, fps)
        rate = (len(times) - 1) / times[-1]
    else:
        rate = fps or stated_fps
        if not rate:
            raise UserError(f"{path.name} does not state its frame rate. Add it again and give the rate (--fps).")
        times = np.arange(len(stamps)) / rate
    return FrameIndex(times, stamps, [seeks[stamp] for stamp in stamps], width, height, float(rate), codec)


def _at_rate(times: np.ndarray, fps: float) -> np.ndarray:
    """Rescale times so that the usual interval is 1 / fps; exactly so if the file is on a regular grid."""
    intervals = np.diff(times)
    usual = intervals[intervals < 1.5 * np.median(intervals)].mean()
    steps = intervals / usual
    if np.abs(steps - np.round(steps)).max() < 0.25:
        steps = np.round(steps)
    return np.concatenate([[0.0], np.cumsum(steps)]) / fps
