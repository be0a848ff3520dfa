"""Loading an Ultralytics checkpoint: compiled for the CPU if a `cache` folder is given, or else in PyTorch."""

from pathlib import Path

from octron_engine.models.yolo.segmenter import YoloSegmenter
from octron_engine.settings import SegmentSettings
from storage.labels import Label
from storage.models import Model


def load(model: Model, settings: SegmentSettings, cache: Path | None = None) -> YoloSegmenter:
    return load_weights(model.folder / "weights.pt", model.record.labels, settings, cache)


def load_weights(
    path: Path, known: tuple[Label, ...], settings: SegmentSettings, cache: Path | None = None
) -> YoloSegmenter:
    """The checkpoint's classes take their roles from `known` labels of the same name."""
    if cache:
        from octron_engine.models.yolo.on_cpu import CpuYolo

        return CpuYolo(path, known, settings, cache)
    from octron_engine.models.yolo.on_torch import TorchYolo

    return TorchYolo(path, known, settings)
