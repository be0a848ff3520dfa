"""The PyAV details that indexing and reading share: opening, naming packets, decoding, and upright pixels."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video import VideoFrame, VideoStream
from numpy.typing import NDArray

from storage.errors import UserError

Image = NDArray[np.uint8]


def open_video(path: Path) -> tuple[InputContainer, VideoStream]:
    try:
        # The whitelist stops a playlist posing as a video from making FFmpeg fetch a URL.
        container = av.open(f"file:{path}", options={"protocol_whitelist": "file"}, metadata_errors="replace")
    except av.FFmpegError as error:
        raise UserError(f"{path.name} cannot be read as a video ({error.strerror}).") from error
    if not container.streams.video:
        container.close()
        raise UserError(f"{path.name} holds no video.")
    stream = container.streams.video[0]
    stream.thread_type = "AUTO"
    return container, stream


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


def decoded(stream: VideoStream, packets: Iterable[av.Packet]) -> Iterator[VideoFrame]:
    """Frames in presentation order. A damaged packet gives none, which readers see as a gap."""
    try:
        for packet in chain(packets, [None]):
            with suppress(av.InvalidDataError):
                yield from stream.decode(packet)
    except av.FFmpegError as error:
        raise UserError(f"{Path(stream.container.name).name} cannot be decoded ({error.strerror}).") from error


def upright_pixels(frame: VideoFrame, stream: VideoStream, colours: str = "rgb24") -> Image:
    """(height, width, 3) RGB as a player shows it: square pixels, turned as the file asks."""
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    pixels = frame.to_ndarray(format=colours, width=width)
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)), np.uint8)
