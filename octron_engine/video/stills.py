"""Single frames for a person who is stepping through a video, in either direction."""

import threading
from collections import OrderedDict
from functools import lru_cache

import cv2

from octron_engine.video.container import Image
from octron_engine.video.reader import VideoReader
from storage.project import Project
from storage.videos import Video

MEMORY_BYTES = 150e6
BEHIND = 12


class Stills:
    def __init__(self, project: Project, video: Video) -> None:
        self._reader, self._lock = VideoReader(project, video), threading.Lock()
        self._images: OrderedDict[int, Image] = OrderedDict()
        self._room = int(min(64, max(2, MEMORY_BYTES // (3 * video.width * video.height))))

    def image(self, frame: int) -> Image:
        """Shared with other callers: do not change it."""
        with self._lock:
            if frame not in self._images:
                # Going back means decoding from a keyframe, so keep the frames that will be wanted next.
                backwards = frame + 1 in self._images and frame - 1 not in self._images
                behind = min(BEHIND, self._room // 2) if backwards else 0
                self._images.update(self._reader.frames(range(max(0, frame - behind), frame)))
                self._images[frame] = self._reader.read(frame)
            self._images.move_to_end(frame)
            while len(self._images) > self._room:
                self._images.popitem(last=False)
            return self._images[frame]

    def jpeg(self, frame: int) -> bytes:
        pixels = cv2.cvtColor(self.image(frame), cv2.COLOR_RGB2BGR)
        return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


@lru_cache(maxsize=3)
def stills_of(project: Project, video: Video) -> Stills:
    return Stills(project, video)
