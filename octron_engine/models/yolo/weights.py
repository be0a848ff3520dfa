"""What a YOLO training starts from."""

import os
import re
import shutil
from pathlib import Path
from urllib.request import urlopen

from octron_engine.core.progress import Progress
from octron_engine.models.yolo.runtime import HOME, keypoint_shape, load_network
from octron_engine.settings import TrainSettings
from storage.errors import UserError
from storage.files import atomic

RELEASE = "https://github.com/ultralytics/assets/releases/download/v8.3.0"


def starting_point(settings: TrainSettings, progress: Progress) -> str:
    """The user's file, the bare architecture, or the pretrained weights, which are downloaded once."""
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
    if not re.fullmatch(r"yolo11[nsml]-(seg|pose)", name):
        raise UserError(f"There are no weights called {name}. Names run from yolo11n-seg to yolo11l-pose.")
    if (path := Path(os.environ.get("OCTRON_LAB_WEIGHTS") or HOME, f"{name}.pt")).is_file():
        return path.resolve()
    path = HOME / f"{name}.pt"
    if not path.is_file():
        progress(f"Downloading {path.name}")
        try:
            with atomic(path) as temporary, urlopen(f"{RELEASE}/{path.name}", timeout=30) as source:
                with temporary.open("wb") as target:
                    shutil.copyfileobj(source, target)
                if source.length:
                    raise OSError("the download stopped early")
        except OSError as error:
            raise UserError(
                f"The pretrained weights {path.name} could not be downloaded from {RELEASE}. "
                "Give a weights file (--weights FILE.pt), or train from scratch (--scratch)."
            ) from error
    return path
