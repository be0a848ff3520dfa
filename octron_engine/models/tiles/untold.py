"""Weights that do not say at what scale they were trained. Each large video shows whether they need tiles."""

import logging
from collections.abc import Sequence
from typing import Any

from octron_engine.models.protocol import Detection, Segmenter, VideoPass
from octron_engine.models.tiles.choose import by_trial
from octron_engine.models.tiles.grid import Tiling
from octron_engine.models.tiles.segmenter import Tiled
from octron_engine.video.container import Image
from octron_engine.video.reader import evenly_spaced
from storage.files import Record

log = logging.getLogger(__name__)
LARGE = 2.5  # Times the network's input. Smaller frames are always taken whole.
TRIED_ON = 4  # Frames from across a video.


class Trial(Record):
    tiling: Tiling | None


class TiledIfNeeded(Segmenter):
    """`inner`, whose input is `size` pixels long. `name` stands for all that its answers depend on."""

    def __init__(self, inner: Segmenter, size: int, name: str) -> None:
        self.labels, self.precision, self.keypoints = inner.labels, inner.precision, getattr(inner, "keypoints", {})
        self.batch, self.planar, self._inner, self._size, self._name = inner.batch, inner.planar, inner, size, name

    def following(self, run: VideoPass) -> Segmenter:
        """The outcome is stored, so that every part of a video is done alike."""
        project, video = run.project, run.reader.video
        if max(video.width, video.height) < LARGE * self._size:
            return self._inner.following(run)
        with project.lock(f"tiles-{video.id}"):
            if not (path := project.compiled / "tiles" / f"{self._name}-{video.id}.json").is_file():
                run.progress("Checking whether these weights need tiles to see the animals")
                images = [image for _, image in run.reader.frames(evenly_spaced(video.frame_count, TRIED_ON))]
                Trial(tiling=by_trial(self._inner, images, self._size) if images else None).write(path)
        log.info("The trial of tiles on %s gave %r", video.name, tiling := Trial.read(path).tiling)
        return (Tiled(self._inner, tiling) if tiling else self._inner).following(run)

    def prepare(self, image: Image) -> Any:
        return self._inner.prepare(image)

    def infer(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return self._inner.infer(inputs)

    def finish(self, output: Any) -> list[Detection]:
        return self._inner.finish(output)
