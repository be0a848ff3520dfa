"""Loading an Ultralytics checkpoint: compiled for the CPU if a `cache` folder is given, or else in PyTorch."""

from pathlib import Path

from octron_engine.models.protocol import Segmenter
from octron_engine.models.tiles.segmenter import Tiled
from octron_engine.models.tiles.untold import TiledIfNeeded
from octron_engine.models.yolo.segmenter import YoloSegmenter
from octron_engine.settings import SegmentSettings
from storage.labels import Label
from storage.models import Model
from storage.videos import content_hash


def load(model: Model, settings: SegmentSettings, cache: Path | None = None) -> Segmenter:
    network = _network(model.folder / "weights.pt", model.record.labels, settings, cache)
    return Tiled(network, network.about.tiling) if network.about.tiling else network


def load_weights(
    path: Path, known: tuple[Label, ...], settings: SegmentSettings, cache: Path | None = None
) -> Segmenter:
    """The checkpoint's classes take their roles from `known` labels of the same name."""
    network = _network(path, known, settings, cache)
    if network.about.tiling:
        return Tiled(network, network.about.tiling)
    name = f"{content_hash(path)[:16]}-{settings.confidence}-{settings.nms_iou}"
    return TiledIfNeeded(network, network.about.size, name)


def _network(path: Path, known: tuple[Label, ...], settings: SegmentSettings, cache: Path | None) -> YoloSegmenter:
    if cache:
        from octron_engine.models.yolo.on_cpu import CpuYolo

        return CpuYolo(path, known, settings, cache)
    from octron_engine.models.yolo.on_torch import TorchYolo

    return TorchYolo(path, known, settings)
