"""How long a training will take on this machine."""

import time
from functools import cache

import numpy as np

from octron_engine.settings import COMPACT_EPOCHS, YOLO_EPOCHS, TrainSettings
from storage.models import list_models
from storage.project import Project

# Seconds on a machine that multiplies matrices at REFERENCE_GFLOPS: a compact epoch with its share of the second
# round, or one training image of a YOLO epoch at 640.
REFERENCE_GFLOPS = 75
COSTS = {"compact": 3.6, "yolo11n": 0.8, "yolo11s": 1.9, "yolo11m": 5.5, "yolo11l": 6.5}


@cache
def _gflops() -> float:
    matrix, best = np.ones((768, 768), np.float32), np.inf
    for _ in range(4):
        started = time.perf_counter()
        matrix @ matrix
        best = min(best, time.perf_counter() - started)
    return 2 * 768**3 / best / 1e9


def _work(settings: TrainSettings, frames: int, epochs: int | None = None) -> float:
    if settings.model == "compact":
        stages = 2 if settings.task == "pose" else 1  # The keypoint head has as many epochs again.
        return COSTS["compact"] * (epochs or stages * (settings.epochs or COMPACT_EPOCHS))
    return (
        COSTS[settings.model] * frames * (settings.image_size / 640) ** 2 * (epochs or settings.epochs or YOLO_EPOCHS)
    )


def estimate_seconds(project: Project, settings: TrainSettings, frames: int) -> tuple[float, bool]:
    """The time without early stopping, and whether it comes from an earlier training rather than a CPU speed test."""
    for model in reversed(list_models(project)):
        same_family = (model.record.architecture == "compact") == (settings.model == "compact")
        if model.done and same_family and (epochs := len(model.curves().epochs)) >= 5:
            done = _work(TrainSettings(**model.record.settings), len(model.record.split["train"]), epochs)
            return model.report().seconds * _work(settings, frames) / done, True
    # Small convolutions gain less from a faster machine than a matrix product does.
    return _work(settings, frames) * (REFERENCE_GFLOPS / _gflops()) ** 0.7, False
