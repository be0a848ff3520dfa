"""Running a compact model."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from octron_engine.models.compact import instances
from octron_engine.models.compact.design import Design, padded
from octron_engine.models.compact.windows import Windows, Working
from octron_engine.models.protocol import Detection, Run, Segmenter
from octron_engine.settings import SegmentSettings
from octron_engine.video.container import Image
from storage.videos import content_hash

Maps = Callable[[Sequence[Image]], Sequence[np.ndarray]]
Sized = tuple[Any, int, int]  # With the width and height of the frame that it came from.


class CompactSegmenter(Segmenter):
    def __init__(self, design: Design, network: Maps, settings: SegmentSettings, batch: int = 1) -> None:
        self.design, self.labels, self.batch = design, design.labels, batch
        self._network, self._settings = network, settings
        self._windows: Windows | None = None

    @classmethod
    def load(cls, folder: Path, settings: SegmentSettings, cache: Path | None = None) -> "CompactSegmenter":
        """With a `cache` folder, compiled for the CPU."""
        design = Design.read(folder / "design.json")

        def network() -> Any:
            from octron_engine.models.compact.network import Pictures

            return Pictures.load(design, folder / "weights.safetensors")

        if cache is None:
            from octron_engine.core.devices import pick_device

            device = pick_device(settings.device)
            return cls(design, network().on(device), settings, 1 if device.type == "cpu" else 8)
        from octron_engine.models import compiled

        name, example = content_hash(folder / "weights.safetensors")[:16], np.zeros((1, 64, 64, 3), np.uint8)
        run = compiled.Runner(compiled.cached(cache / name, lambda: compiled.converted(network(), example, True)))
        return cls(design, lambda pictures: run(pictures[0]), settings)

    def following(self, run: Run) -> Self:
        follower = copy.copy(self)
        if self.batch == 1 and not self._settings.plain:
            follower._windows = Windows(self.design, lambda picture: self._network([picture])[0])
        return follower

    def prepare(self, image: Image) -> Sized:
        picture = Working(self.design, image) if self._windows else padded(self.design.shrink(image))
        return picture, image.shape[1], image.shape[0]

    def infer(self, inputs: Sequence[Sized]) -> list[Sized]:
        if self._windows:
            self._windows(inputs[0][0])
            answers = [(self._windows.maps, self._windows.cells)]
        else:
            answers = [
                (maps, instances.likely(maps, self.design)) for maps in self._network([item[0] for item in inputs])
            ]
        return [
            (list(instances.find(*answer, self.design, width, height)), width, height)
            for answer, (_, width, height) in zip(answers, inputs, strict=True)
        ]

    def finish(self, output: Sized) -> list[Detection]:
        kept: list[Detection] = []
        for found in sorted(instances.outlined(output[0], self.design, *output[1:]), key=lambda d: -d.confidence):
            rivals = (other.mask.iou(found.mask) for other in kept if other.label == found.label)
            if found.confidence >= self._settings.confidence and max(rivals, default=0) <= self._settings.nms_iou:
                kept.append(found)
        return kept
