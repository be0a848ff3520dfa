"""Writing H.264 video that any browser plays."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2

from octron_engine.video.container import Image
from storage.files import atomic

TICK = Fraction(1, 90_000)


def write_video(path: Path, images: Iterable[Image], fps: float) -> None:
    """An MP4 of (height, width, 3) RGB pictures, evenly spaced in time."""
    write_timed_video(path, ((number / fps, image) for number, image in enumerate(images)), fps)


def write_timed_video(
    path: Path, frames: Iterable[tuple[float, Image]], fps: float, quality: int = 18, preset: str = "veryfast"
) -> None:
    with timed_video(path, fps, quality, preset) as write:
        for seconds, image in frames:
            write(seconds, image)


@contextmanager
def timed_video(
    path: Path, fps: float, quality: int = 18, preset: str = "veryfast"
) -> Iterator[Callable[[float, Image], None]]:
    """An MP4 to give (seconds, picture) to. An odd side gains one pixel, as H.264 needs. `quality` is x264's CRF."""
    with atomic(path) as temporary, av.open(f"file:{temporary}", "w", "mp4", options={"movflags": "faststart"}) as out:
        options = {"crf": str(quality), "preset": preset, "g": "30", "bf": "0"}
        stream = out.add_stream("libx264", Fraction(fps).limit_denominator(1001), options, time_base=TICK)
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", TICK
        tick = -1

        def write(seconds: float, image: Image) -> None:
            nonlocal tick
            even = cv2.copyMakeBorder(image, 0, image.shape[0] % 2, 0, image.shape[1] % 2, cv2.BORDER_REPLICATE)
            if tick < 0:
                stream.height, stream.width = even.shape[:2]
            frame = av.VideoFrame.from_ndarray(even, format="rgb24")  # type: ignore[arg-type]
            frame.pts = tick = max(tick + 1, round(seconds / TICK))
            frame.time_base = TICK
            out.mux(stream.encode(frame))

        yield write
        out.mux(stream.encode(None))
