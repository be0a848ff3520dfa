"""Training YOLO11 with the OCTRON paper's settings."""

import os
import re
import sys
from contextlib import redirect_stdout
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from octron_engine.core.devices import has_bfloat16
from octron_engine.core.progress import Progress
from octron_engine.models.tiles.choose import for_annotations
from octron_engine.models.tiles.grid import Tiling
from octron_engine.models.training import Training
from octron_engine.models.yolo.dataset import export
from octron_engine.models.yolo.runtime import HOME, YOLO, copy_checkpoint, keypoint_shape, load_network
from octron_engine.settings import TrainSettings
from storage.errors import UserError
from storage.files import atomic
from storage.scratch import scratch_folder
from storage.wording import option

RELEASE = "https://github.com/ultralytics/assets/releases/download/v8.3.0"
PAPER = {
    **{"hsv_h": 0.25, "hsv_s": 0.25, "hsv_v": 0.25},
    **{"degrees": 180, "translate": 0.1, "scale": 0.25, "shear": 2, "perspective": 0, "fliplr": 0.5, "flipud": 0.5},
    **{"mosaic": 0.25, "close_mosaic": 10, "mixup": 0.25, "copy_paste": 0.25, "copy_paste_mode": "mixup"},
    **{"overlap_mask": True, "mask_ratio": 2, "cos_lr": True, "lr0": 0.01},
}
UNMIRRORED = {"fliplr": 0, "flipud": 0, "copy_paste": 0}  # A mirror would exchange left and right keypoints.


def starting_point(settings: TrainSettings, progress: Progress) -> str:
    """The user's file, the bare architecture or the pretrained weights, as a name that `YOLO` takes."""
    pose = settings.task == "pose"
    name = f"{settings.model}-{'pose' if pose else 'seg'}"
    if settings.weights:
        if bool(keypoint_shape(load_network(settings.weights)[0])) != pose:
            raise UserError(f"{settings.weights.name} is not a model for the task {settings.task}.")
        return str(settings.weights.resolve())
    if settings.scratch:
        return f"{name}.yaml"
    return str(pretrained(name, progress))


def pretrained(name: str, progress: Progress) -> Path:
    """The file of Ultralytics' weights of this name, such as yolo11n-seg, downloaded if it is not at hand."""
    if not re.fullmatch(r"yolo11[nsml]-(seg|pose)", name):
        raise UserError(f"There are no weights called {name}. Names run from yolo11n-seg to yolo11l-pose.")
    if (path := Path(os.environ.get("OCTRON_LAB_WEIGHTS") or HOME, f"{name}.pt")).is_file():
        return path.resolve()
    path = HOME / f"{name}.pt"
    if not path.is_file():
        progress(f"Downloading {path.name}")
        try:
            with atomic(path) as temporary, urlopen(f"{RELEASE}/{path.name}", timeout=30) as source:
                temporary.write_bytes(source.read())
        except (OSError, HTTPException) as error:  # The second is for a download that stops early.
            raise UserError(
                f"The pretrained weights {path.name} could not be downloaded from {RELEASE}. "
                f"Give a weights file ({option('--weights FILE.pt', 'Weights')}), "
                f"or train from scratch ({option('--scratch', 'Train from scratch')})."
            ) from error
    return path


def tiling_of(training: Training, resuming: bool) -> Tiling | None:
    """Chosen when a training starts, and kept when it is resumed."""
    path = training.model.folder / "tiles.json"
    if not resuming and (chosen := for_annotations(training.dataset.parts["train"], training.settings.image_size)):
        chosen.write(path)
    if not path.is_file():
        return None
    tiling = Tiling.read(path)
    whole = f" These are looked for in the whole frame: {', '.join(tiling.whole_labels)}."
    training.notes.append(
        f"The animals would be too small in a whole frame, so this model learns and tracks in tiles of {tiling.side} "
        f"pixels that overlap by at least {tiling.overlap}.{whole if tiling.whole_labels else ''}"
    )
    return tiling


def fit(training: Training) -> None:
    settings, run = training.settings, training.model.folder / "run"
    last, on_cpu = run / "weights" / "last.pt", training.device.type == "cpu"
    steps, pose = 0, settings.task == "pose"

    def on_batch(trainer: Any) -> None:
        nonlocal steps
        steps += 1
        each = len(trainer.train_loader)
        training.progress("Training", trainer.start_epoch * each + steps, trainer.epochs * each)

    def on_epoch(trainer: Any) -> None:
        metrics, kind = trainer.metrics, "P" if pose else "M"
        training.log_epoch(
            trainer.epoch + 1,
            training_loss=float(sum(trainer.label_loss_items(trainer.tloss).values())),
            validation_loss=float(sum(value for name, value in metrics.items() if name.startswith("val/"))),
            validation_map50=float(metrics[f"metrics/mAP50({kind})"]),
            validation_map50_95=float(metrics[f"metrics/mAP50-95({kind})"]),
        )

    # The dataset is written afresh each time: Ultralytics would unpickle any cache file that it found beside it.
    with scratch_folder(training.dataset.project.root) as scratch, redirect_stdout(sys.stderr):
        tiling = tiling_of(training, resuming := last.is_file())
        model = YOLO(str(last) if resuming else starting_point(settings, training.progress), task=settings.task)
        model.add_callback("on_train_batch_end", on_batch)
        model.add_callback("on_model_save", on_epoch)
        batch = (8 if settings.image_size == 640 else 4) if on_cpu else 16
        if not resuming or model.ckpt.get("epoch", -1) >= 0:  # A finished run's checkpoint has epoch −1.
            model.train(
                **PAPER | (UNMIRRORED if pose else {}),
                data=str(export(training, Path(scratch), tiling)),
                resume=resuming,
                save_dir=str(run),
                exist_ok=True,
                epochs=training.epochs,
                imgsz=settings.image_size,
                patience=settings.patience,
                save_period=settings.save_period,
                seed=settings.seed,
                device=str(training.device),
                batch=batch,
                # Ultralytics sums gradients over `nbs` images, which for a small set would mean few updates.
                nbs=64 if len(training.dataset.parts["train"]) > 500 else batch,
                workers=0 if on_cpu else 8,
                amp="bf16" if has_bfloat16(training.device) else False,
                pretrained=not settings.scratch,
                plots=False,
                distill_model=None,  # Whatever a checkpoint that is resumed may name.
            )
    copy_checkpoint(run / "weights" / "best.pt", training.model.folder / "weights.pt", tiling)
