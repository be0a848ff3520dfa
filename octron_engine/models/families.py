"""The model families. Each is imported only when it is used."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from octron_engine.core.devices import is_cpu, pick_device
from octron_engine.models.protocol import Segmenter
from octron_engine.settings import SegmentSettings
from storage.labels import Label
from storage.models import Model

if TYPE_CHECKING:
    from octron_engine.models.training import Training


def fitter(architecture: str) -> Callable[["Training"], None]:
    if architecture == "compact":
        from octron_engine.models.compact.fit import fit
    else:
        from octron_engine.models.yolo.fit import fit
    return fit


def _compiled_in(cache: Path | None, settings: SegmentSettings) -> Path | None:
    return cache if cache and not settings.plain and is_cpu(settings.device) else None


def load_model(model: Model, settings: SegmentSettings, cache: Path | None = None) -> Segmenter:
    """Given a `cache` folder, a network that will run on the CPU is compiled, which pays for more than a few frames."""
    if model.record.architecture != "compact":
        return load_weights(model.folder / "weights.pt", model.record.labels, settings, cache)
    from octron_engine.models.compact.segmenter import CompactSegmenter

    finder = CompactSegmenter.load(model.folder, settings, _compiled_in(cache, settings))
    if not model.record.keypoints:
        return finder
    from octron_engine.models.compact.keypoints import PoseSegmenter

    return PoseSegmenter(finder, model.folder, pick_device(settings.device), model.record.masks)


def load_weights(
    path: Path, known: tuple[Label, ...], settings: SegmentSettings, cache: Path | None = None
) -> Segmenter:
    """An Ultralytics checkpoint. Its classes take their roles from `known` labels of the same name."""
    if folder := _compiled_in(cache, settings):
        from octron_engine.models.yolo.on_cpu import CpuYolo

        return CpuYolo(path, known, settings, folder)
    from octron_engine.models.yolo.on_torch import TorchYolo

    return TorchYolo(path, known, pick_device(settings.device), settings)
