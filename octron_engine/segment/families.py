"""The model families. Each is imported only when it is used."""

from collections.abc import Callable
from pathlib import Path

from octron_engine.devices import pick_device
from octron_engine.segment.protocol import Segmenter
from octron_engine.segment.training import Training
from octron_engine.settings import SegmentSettings
from storage.labels import Label
from storage.models import Model


def fitter(architecture: str) -> Callable[[Training], None]:
    if architecture == "compact":
        from octron_engine.segment.compact.fit import fit
    else:
        from octron_engine.segment.yolo.fit import fit
    return fit


def load_model(model: Model, settings: SegmentSettings) -> Segmenter:
    if model.record.architecture != "compact":
        return load_weights(model.folder / "weights.pt", model.record.labels, settings)
    from octron_engine.segment.compact.keypoints import PoseSegmenter
    from octron_engine.segment.compact.segmenter import CompactSegmenter

    device = pick_device(settings.device)
    finder = CompactSegmenter.load(model.folder, device, settings)
    return PoseSegmenter(finder, model.folder, device, model.record.masks) if model.record.keypoints else finder


def load_weights(path: Path, known: tuple[Label, ...], settings: SegmentSettings) -> Segmenter:
    """An Ultralytics checkpoint. Its classes take their roles from `known` labels of the same name."""
    from octron_engine.segment.yolo.segmenter import YoloSegmenter

    return YoloSegmenter(path, known, pick_device(settings.device), settings)
