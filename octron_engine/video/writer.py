"""Writing H.264 video that any browser plays."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import cv2

from octron_engine.video.container import Image
from storage.files import atomic


def write_video(path: Path, images: Iterable[Image], fps: float, quality: int = 18, keyframe_every: int = 30) -> None:
    """An MP4 at a constant rate. An odd side gains one pixel, as H.264 needs. `quality` is x264's CRF."""
    with atomic(path) as temporary, av.open(f"file:{temporary}", "w", "mp4", options={"movflags": "faststart"}) as out:
        options = {"crf": str(quality), "preset": "veryfast", "g": str(keyframe_every), "bf": "0"}
        stream = out.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        stream.pix_fmt = "yuv420p"
        for number, image in enumerate(images):
            even = cv2.copyMakeBorder(image, 0, image.shape[0] % 2, 0, image.shape[1] % 2, cv2.BORDER_REPLICATE)
            if number == 0:
                stream.height, stream.width = even.shape[:2]
            frame = av.VideoFrame.from_ndarray(even, format="rgb24")  # type: ignore[arg-type]
            frame.pts = number
            out.mux(stream.encode(frame))
        out.mux(stream.encode(None))
