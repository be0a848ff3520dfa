"""Ultralytics, imported with everything that reaches the network, installs packages or runs pickled code turned off.

Import Ultralytics only through this module: its switches are read once, at import.
"""

import os
import shutil
from pathlib import Path
from typing import Any

import cv2
import matplotlib
import torch
from PIL import Image
from platformdirs import user_cache_path

from octron_engine.models.tiles.grid import Tiling
from storage.errors import UserError
from storage.files import atomic

HOME = user_cache_path("octron-lab") / "ultralytics"
HOME.mkdir(parents=True, exist_ok=True)
THREADS, _OPENCV_THREADS = torch.get_num_threads(), cv2.getNumThreads()
TILING = "octron_lab_tiling"  # An entry of a checkpoint, so that the tiles go wherever the file is copied.
_open_picture = Image.open

os.environ.pop("ULTRALYTICS_API_KEY", None)
os.environ.setdefault("OMP_NUM_THREADS", str(THREADS))
os.environ.update(
    YOLO_OFFLINE="true",
    YOLO_AUTOINSTALL="false",
    YOLO_VERBOSE="false",
    YOLO_CONFIG_DIR=str(HOME),
    ULTRALYTICS_SAFE_LOAD="true",
)

from ultralytics import YOLO  # noqa: E402
from ultralytics.nn.tasks import torch_safe_load  # noqa: E402
from ultralytics.utils import SETTINGS, USER_CONFIG_DIR, torch_utils  # noqa: E402
from ultralytics.utils.nms import non_max_suppression  # noqa: E402

__all__ = ["HOME", "YOLO", "copy_checkpoint", "keypoint_shape", "load_network", "non_max_suppression"]

cv2.setNumThreads(_OPENCV_THREADS)
Image.open = _open_picture  # It puts in its own, which meets a damaged picture by asking for another package.
os.environ.pop("NUMEXPR_MAX_THREADS", None)
torch_utils.NUM_THREADS = THREADS  # It would leave one core idle.
_OFF = dict.fromkeys(("sync", "clearml", "comet", "dvc", "mlflow", "raytune", "tensorboard", "wandb"), False)
if any(SETTINGS[name] for name in _OFF):
    SETTINGS.update(_OFF)
for _font in ("Arial.ttf", "Arial.Unicode.ttf"):  # It downloads these unless they exist.
    if not (USER_CONFIG_DIR / _font).exists():
        shutil.copyfile(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), USER_CONFIG_DIR / _font)


def keypoint_shape(network: Any) -> tuple[int, ...]:
    """How many keypoints a network gives, and how many numbers for each. Empty if it gives none."""
    return tuple(getattr(network.model[-1], "kpt_shape", ()))


def load_network(path: Path) -> tuple[Any, int, Tiling | None]:
    """A checkpoint's network, and the image size and tiles that it was trained on. Runs none of the file's code."""
    if not path.is_file():
        raise UserError(f"There is no weights file {path}.")
    try:
        checkpoint, _ = torch_safe_load(str(path.resolve()), safe_only=True)
        network = (checkpoint.get("ema") or checkpoint["model"]).float().eval()
        head, size = network.model[-1], checkpoint.get("train_args", {}).get("imgsz", 640)
        tiling = Tiling.model_validate_json(checkpoint[TILING]) if TILING in checkpoint else None
    except (
        TypeError,
        ValueError,
        KeyError,
        AttributeError,
        AssertionError,
        ImportError,
        RuntimeError,
        OSError,
    ) as error:
        raise UserError(f"{path.name} is not a plain Ultralytics checkpoint (.pt), so it was not loaded.") from error
    if not hasattr(head, "proto") and not keypoint_shape(network):
        raise UserError(f"{path.name} predicts no masks or keypoints. Use a model such as YOLO11-seg or YOLO11-pose.")
    return network, int(size if isinstance(size, int) else max(size)), tiling


def copy_checkpoint(source: Path, target: Path, tiling: Tiling | None) -> None:
    """Copy a checkpoint, and record in it any tiles that it was trained on."""
    with atomic(target) as temporary:
        if tiling:
            checkpoint, _ = torch_safe_load(str(source.resolve()), safe_only=True)
            torch.save(checkpoint | {TILING: tiling.model_dump_json()}, temporary)
        else:
            shutil.copyfile(source, temporary)
