"""From a frame as it is stored to the picture that everything else sees: upright, square pixels, 8 bits."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import av
import cv2
import numpy as np
from av.video import VideoFrame, VideoStream

from octron_engine.video.container import Image

Levels = tuple[float, float]
SAMPLED = 24  # Frames from across a video that set its levels.


def is_deep(frame: VideoFrame) -> bool:
    """Scientific cameras fill only part of their range. Ten-bit YUV from a phone is already graded."""
    return frame.format.components[0].bits > 8 and (frame.format.is_rgb or len(frame.format.components) == 1)


def levels_of(pictures: Iterable[np.ndarray]) -> Levels:
    """One black and one white for a whole video. A median filter keeps hot pixels from setting them."""
    smooth = (cv2.medianBlur(np.nan_to_num(picture.astype(np.float32)), 3) for picture in pictures)
    ranges = np.array([(picture.min(), picture.max()) for picture in smooth])
    low, high = float(ranges[:, 0].min()), float(ranges[:, 1].max())
    spare = 0.05 * (high - low) or 1  # For frames that were not sampled.
    return max(low - spare, min(low, 0)), high + spare


def levelled(picture: np.ndarray, levels: Levels | None, colours: str) -> Image:
    """A grey or RGB array of any depth as 8-bit `rgb24` or `gray`."""
    if levels:
        scaled = (np.nan_to_num(picture.astype(np.float32)) - levels[0]) * (255 / (levels[1] - levels[0]))
        picture = np.clip(scaled + 0.5, 0, 255).astype(np.uint8)
    if (picture.ndim == 2) != (colours == "gray"):
        picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB if picture.ndim == 2 else cv2.COLOR_RGB2GRAY)
    return np.ascontiguousarray(picture, np.uint8)


def deep_pixels(frame: VideoFrame, **size: Any) -> np.ndarray:
    return frame.to_ndarray(format="rgb48le" if frame.format.is_rgb else "gray16le", **size)


def _turn(frame: VideoFrame) -> tuple[bool, int, int]:
    """What the file's display matrix asks: whether to transpose, and then the direction of the rows and columns."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False, 1, 1
    (a, b, _), (c, d, _), _ = np.frombuffer(matrix, np.int32).reshape(3, 3).tolist()
    transposed = abs(b) > abs(a)
    down, right = (b, c) if transposed else (d, a)
    return transposed, -1 if down < 0 else 1, -1 if right < 0 else 1


def own_size(frame: VideoFrame) -> tuple[int, int]:
    """Upright, but in the file's own pixels, as OpenCV reads it."""
    return (frame.height, frame.width) if _turn(frame)[0] else (frame.width, frame.height)


def upright_size(frame: VideoFrame, stream: VideoStream) -> tuple[int, int]:
    size = round(frame.width * (stream.sample_aspect_ratio or 1)), frame.height
    return size[::-1] if _turn(frame)[0] else size


@dataclass(frozen=True)
class Planes:
    """A frame as it was decoded: Y, then U and V at half the size. RGB is `matrix` times (Y, U, V, 1)."""

    bytes: np.ndarray
    size: tuple[int, int]
    matrix: np.ndarray


@cache
def _to_rgb(colorspace: int, full_range: bool) -> np.ndarray:
    red, blue = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}.get(colorspace, (0.299, 0.114))  # BT.709, 2020 and 601.
    luma = np.array([red, 1 - red - blue, blue])
    forward = np.stack([luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)])
    back = np.linalg.inv(forward if full_range else forward * np.array([[219], [224], [224]]) / 255)
    return np.column_stack([back, -back @ (0 if full_range else 16, 128, 128)]).astype(np.float32)


class Upright:
    """Makes one video's pictures. `size` is their width and height, even if the stream changes its own midway."""

    def __init__(self, size: tuple[int, int], levels: Levels | None, interlaced: bool) -> None:
        self._size, self._levels, self._interlaced = size, levels, interlaced
        self._reformatter = av.video.reformatter.VideoReformatter()
        self._turn: tuple[bool, int, int] | None = None

    def planes(self, frame: VideoFrame) -> Planes | None:
        """None if the picture needs more than a change of colours."""
        plain = self._size == (frame.width, frame.height) and _turn(frame) == (False, 1, 1) and not self._interlaced
        if not plain or frame.format.name not in ("yuv420p", "yuvj420p") or frame.width % 2 or frame.height % 2:
            return None
        full_range = frame.format.name == "yuvj420p" or frame.color_range == 2
        return Planes(np.asarray(frame.to_ndarray()), self._size, _to_rgb(frame.colorspace, full_range))

    def __call__(self, frame: VideoFrame, colours: str = "rgb24") -> Image:
        transposed, down, right = self._turn = self._turn or _turn(frame)
        width, height = self._size[::-1] if transposed else self._size
        size = {"width": width, "height": (height + 1) // 2 if self._interlaced else height}
        if self._interlaced:
            frame = _top_field(frame)
        if self._levels:
            pixels: np.ndarray = levelled(deep_pixels(frame, **size), self._levels, colours)
        else:
            pixels = self._reformatter.reformat(frame, format=colours, **size).to_ndarray()
        if self._interlaced:
            pixels = _both_fields(pixels)[:height]
        return np.ascontiguousarray((pixels.swapaxes(0, 1) if transposed else pixels)[::down, ::right], np.uint8)


def _top_field(frame: VideoFrame) -> VideoFrame:
    """The two fields were filmed at different times, so together they smear whatever moves."""
    graph = av.filter.Graph()
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=frame.time_base)
    graph.link_nodes(source, graph.add("field", "top"), graph.add("buffersink")).configure()
    graph.vpush(frame)
    return graph.vpull()


def _both_fields(field: np.ndarray) -> np.ndarray:
    whole = np.repeat(field, 2, axis=0)
    whole[1:-1:2] = cv2.addWeighted(field[:-1], 0.5, field[1:], 0.5, 0)
    return whole
