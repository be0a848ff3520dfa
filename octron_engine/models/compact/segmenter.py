"""Running a compact model."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from octron_engine.core.devices import pick_device
from octron_engine.models.compact import instances
from octron_engine.models.compact.design import Design, padded
from octron_engine.models.compact.windows import Windows, Working
from octron_engine.models.protocol import Detection, Segmenter, VideoPass
from octron_engine.settings import SegmentSettings
from octron_engine.video.container import Image
from storage.models import Model
from storage.videos import content_hash

Maps = Callable[[Sequence[Image]], Sequence[np.ndarray]]
Head = Callable[[Image, list[Detection]], list[Detection]]
Sized = tuple[Any, tuple[int, int], Image | None]  # With the frame's width and height, and itself if a head needs it.


class CompactSegmenter(Segmenter):
    def __init__(
        self, design: Design, network: Maps, settings: SegmentSettings, batch: int = 1, head: Head | None = None
    ) -> None:
        self.design, self.labels, self.batch = design, design.labels, batch
        self._network, self._settings, self._head = network, settings, head
        self._windows: Windows | None = None

    def following(self, run: VideoPass) -> Self:
        follower = copy.copy(self)
        if self.batch == 1 and not self._settings.plain:
            follower._windows = Windows(self.design, lambda picture: self._network([picture])[0])
        return follower

    def prepare(self, image: Image) -> Sized:
        picture = Working(self.design, image) if self._windows else padded(self.design.shrink(image))
        return picture, (image.shape[1], image.shape[0]), image if self._head else None

    def infer(self, inputs: Sequence[Sized]) -> list[Sized]:
        if self._windows:
            self._windows(inputs[0][0])
            answers = [(self._windows.maps, self._windows.cells)]
        else:
            outputs = self._network([item[0] for item in inputs])
            answers = [(maps, instances.likely(maps, self.design)) for maps in outputs]
        return [
            (list(instances.find(*answer, self.design, *size)), size, image)
            for answer, (_, size, image) in zip(answers, inputs, strict=True)
        ]

    def finish(self, output: Sized) -> list[Detection]:
        (objects, size, image), kept = output, list[Detection]()
        for found in sorted(instances.outlined(objects, self.design, *size), key=lambda d: -d.confidence):
            rivals = (other.mask.iou(found.mask) for other in kept if other.label == found.label)
            if found.confidence >= self._settings.confidence and max(rivals, default=0) <= self._settings.nms_iou:
                kept.append(found)
        return self._head(image, kept) if self._head and image is not None else kept


def load(model: Model, settings: SegmentSettings, cache: Path | None = None) -> Segmenter:
    """With a `cache` folder, the network is compiled for the CPU. A model without keypoints then needs no PyTorch."""
    design, weights = Design.read(model.folder / "design.json"), model.folder / "weights.safetensors"

    def network() -> Any:
        from octron_engine.models.compact.network import InferenceNetwork

        return InferenceNetwork(design, weights)

    head = None
    if model.record.keypoints:
        from octron_engine.models.compact.keypoints import KeypointHead

        head = KeypointHead(design, model, pick_device(settings.device))
    if cache is None:
        device = pick_device(settings.device)
        return CompactSegmenter(design, network().on(device), settings, 1 if device.type == "cpu" else 8, head)
    from octron_engine.models import compiled

    name, example = content_hash(weights)[:16], np.zeros((1, 64, 64, 3), np.uint8)
    converted = compiled.cached(cache / name, lambda: compiled.converted(network(), example, True))
    run = compiled.Runner(converted, bfloat16=design.encoder)
    return CompactSegmenter(design, lambda pictures: run(pictures[0]), settings, head=head)
