"""The PyAV details that indexing and reading share: opening, naming packets and decoding."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video import VideoFrame, VideoStream
from numpy.typing import NDArray

from storage.errors import UserError

Image = NDArray[np.uint8]
NO_RATE = Fraction(7, 11)  # Stands in for the 25 frames/s that FFmpeg makes up for a raw stream.


def open_video(path: Path, by_index: bool = True) -> tuple[InputContainer, VideoStream]:
    by_index = by_index and path.suffix.lower() == ".avi"
    try:
        # The whitelist stops a playlist posing as a video from making FFmpeg fetch a URL.
        options = {"protocol_whitelist": "file", "framerate": str(NO_RATE)}
        if by_index:  # Counting an AVI file's chunks loses step at a damaged one.
            options["fflags"] = "+sortdts"
        container = av.open(f"file:{path}", options=options, metadata_errors="replace")
    except av.FFmpegError as error:
        raise UserError(f"{path.name} cannot be read as a video ({error.strerror}).") from error
    if not container.streams.video:
        container.close()
        raise UserError(f"{path.name} holds no video.")
    stream = container.streams.video[0]
    if by_index and len(stream.index_entries) and _unindexed(path, stream) > 0.01:  # Its recorder crashed.
        container.close()
        return open_video(path, by_index=False)
    stream.thread_type = "AUTO"
    return container, stream


def _unindexed(path: Path, stream: VideoStream) -> float:
    """The share of an AVI file that lies past its last indexed frame, not counting the index itself."""
    last, size = stream.index_entries[-1], path.stat().st_size
    return (size - last.pos - last.size - 64 * len(stream.index_entries) - 4096) / size


def has_timestamps(container: InputContainer) -> bool:
    return av.format.Flags.no_timestamps not in av.format.Flags(container.format.flags)


def stamped_packets(container: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
    """Packets whose `pts` is the same whichever way they are reached, so a decoded frame says which it is."""
    timed = has_timestamps(container)
    for packet in container.demux(stream):
        if not packet.size:
            continue
        if not timed:
            packet.pts = packet.dts = packet.pos
        elif container.format.name == "avi" or packet.pts is None:
            packet.pts = packet.dts  # AVI stores no presentation times; FFmpeg's guesses change after a seek.
        yield packet


def decoded(stream: VideoStream, packets: Iterable[av.Packet]) -> Iterator[tuple[VideoFrame, bool]]:
    """Frames in presentation order, and whether each is sound.

    After damage the decoder goes on, but paints the pictures from guesses until the next keyframe.
    """
    sound = True
    try:
        for packet in chain(packets, [None]):
            try:
                frames = stream.decode(packet)
            except av.InvalidDataError:
                frames, sound = [], False
            for frame in frames:
                sound = (sound or frame.key_frame) and not frame.is_corrupt
                yield frame, sound
    except av.FFmpegError as error:
        raise UserError(f"{Path(stream.container.name).name} cannot be decoded ({error.strerror}).") from error
