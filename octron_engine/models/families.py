"""The model families. A new one is a folder beside this file and an entry in `FAMILIES`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from octron_engine.core.registry import Lazy, Registry
from octron_engine.settings import TrainSettings


@dataclass(frozen=True)
class Family:
    """`fit(training)` trains a model into its folder, and `load(model, settings, cache)` gives its `Segmenter`."""

    title: str
    fit: Callable[..., None]
    load: Callable[..., Any]  # `cache` is a folder for networks compiled for the CPU, or None if none is wanted.
    epochs: int  # By default.
    cost: Callable[[TrainSettings, int], float]  # Seconds of an epoch on so many frames, on a CPU of 75 GFLOPS.
    settings: tuple[str, ...] = ()  # The fields of `TrainSettings` that only some families read.
    check: Callable[..., object] | None = None  # Given settings and progress, raises if training cannot start.
    masks_with_keypoints: bool = False  # Whether one model can learn both.
    keypoints_needed: float = 1  # Share of an object's that must be known. All, if the loss cannot ignore one.
    pose_stages: int = 1  # How many times a pose model goes through its epochs.
    quick_to_compile: bool = False  # If so it is compiled right after training, while PyTorch is loaded.
    pictures_a_frame: Callable[..., float] | None = None  # Given the dataset and settings, if it may learn from tiles.


def _voting(title: str, epochs: int, seconds_an_epoch: float) -> Family:
    """A network whose pixels vote for their animal. An epoch has a fixed length; its cost includes the second round."""
    return Family(
        title,
        fit=Lazy("models.compact.fit:fit"),
        load=Lazy("models.compact.segmenter:load"),
        epochs=epochs,
        cost=lambda settings, frames: seconds_an_epoch,
        settings=("second_round",),
        check=Lazy("models.compact.fit:check"),
        masks_with_keypoints=True,
        keypoints_needed=0.5,
        pose_stages=2,
        quick_to_compile=True,
    )


def _yolo(size: str, seconds_an_image: float) -> Family:
    return Family(
        f"YOLO11{size}",
        fit=Lazy("models.yolo.fit:fit"),
        load=Lazy("models.yolo.load:load"),
        epochs=250,
        cost=lambda settings, frames: seconds_an_image * frames * (settings.image_size / 640) ** 2,
        settings=("image_size", "patience", "save_period", "scratch", "weights"),
        check=Lazy("models.yolo.fit:starting_point"),
        pictures_a_frame=Lazy("models.tiles.choose:pictures_a_frame"),
    )


FAMILIES = Registry(
    "model",
    {
        "compact": _voting("Compact", epochs=24, seconds_an_epoch=3.6),
        "encoder": _voting("Pretrained encoder", epochs=8, seconds_an_epoch=16),
        **{f"yolo11{size}": _yolo(size, cost) for size, cost in {"n": 0.8, "s": 1.9, "m": 5.5, "l": 6.5}.items()},
    },
)


def family_of(architecture: str) -> Family:
    """The family of a stored model. One that was imported is an Ultralytics checkpoint."""
    return FAMILIES["yolo11n" if architecture == "imported" else architecture]
