"""Use cases: see whether this machine is ready, and fetch weights ahead for one that is offline."""

import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np
import psutil

from octron_engine import __version__
from octron_engine.core.progress import Progress, silent
from octron_engine.models.hub import RESNET, sam_weights
from octron_engine.settings import SamSize
from storage.errors import UserError
from storage.files import atomic

LEAST_DISK_GB, LEAST_MEMORY_GB = 2, 4
DECODERS = ("h264", "hevc", "mpeg4", "mpeg2video", "mjpeg", "vp8", "vp9", "av1", "ffv1", "prores")

State = Literal["ok", "note", "problem"]


class Diagnosis(NamedTuple):
    state: State
    topic: str
    text: str


def _device() -> tuple[State, str]:
    import torch

    from octron_engine.core.devices import pick_device

    device = pick_device()
    (torch.ones(8, 8, device=device) @ torch.ones(8, 8, device=device)).sum().item()
    if device.type != "cpu":
        return "ok", torch.cuda.get_device_name(device) if device.type == "cuda" else "the Apple GPU"
    if shutil.which("nvidia-smi"):
        why = f"There is an NVIDIA driver, but PyTorch {torch.__version__} finds no card that it can use."
        return "note", f"the CPU. {why}"
    return "ok", f"the CPU, with {torch.get_num_threads()} threads"


def _libraries() -> tuple[State, str]:
    import sam2  # noqa: F401
    import torchvision  # noqa: F401

    from octron_engine.models import compiled

    listed = ", ".join(f"{name} {version(name)}" for name in ("torch", "ultralytics", "boxmot", "duckdb", "streamlit"))
    return "ok", f"{listed}, openvino {compiled.VERSION}"


def _codecs() -> tuple[State, str]:
    import av

    from octron_engine.video.index import build_index
    from octron_engine.video.writer import write_video

    with tempfile.TemporaryDirectory() as scratch:
        write_video(path := Path(scratch, "trial.mp4"), np.zeros((3, 32, 32, 3), np.uint8), 30)
        build_index(path)
    if lacking := [name for name in DECODERS if name not in av.codecs_available]:
        return "note", f"cannot read {', '.join(lacking)}"
    return "ok", f"writes H.264; reads {', '.join(DECODERS)} and more"


def _weights() -> tuple[State, str]:
    if present := [size for size in get_args(SamSize) if sam_weights(size).local()]:
        return "ok", f"SAM 2.1 {', '.join(present)}"
    return "note", "SAM 2 will be downloaded when it is first used. To do that now: octron-lab fetch"


def _room(amount: float, least: float, what: str) -> tuple[State, str]:
    enough = amount >= least * 1e9
    return "ok" if enough else "problem", f"{amount / 1e9:.1f} GB {what}" + f"; {least} GB are needed" * (not enough)


def _extras() -> tuple[State, str]:
    if find_spec("distributed"):
        return "ok", "distributed"
    return "note", "not installed: clusters (pip install distributed)"


def examine(folder: Path) -> Iterator[Diagnosis]:
    """`folder` is where projects will be kept. Nothing is downloaded."""
    versions = f"octron-lab {__version__}, Python {platform.python_version()}, {platform.platform()}"
    yield Diagnosis("ok", "Version", versions)
    checks: dict[str, Callable[[], tuple[State, str]]] = {
        **{"Libraries": _libraries, "Device": _device, "Weights": _weights, "Codecs": _codecs, "Extras": _extras},
        "Memory": lambda: _room(psutil.virtual_memory().total, LEAST_MEMORY_GB, "in all"),
        "Disk": lambda: _room(shutil.disk_usage(folder).free, LEAST_DISK_GB, f"free in {folder.resolve()}"),
    }
    for topic, check in checks.items():
        try:
            state, text = check()
        except (ImportError, OSError, RuntimeError, ValueError, UserError) as error:
            state, text = "problem", str(error).splitlines()[0]
        yield Diagnosis(state, topic, text)


def fetch_weights(
    sam: Sequence[str], yolo: Sequence[str], folder: Path | None = None, progress: Progress = silent
) -> list[Path]:
    """Into this machine's caches; and into `folder`, for another machine to name in OCTRON_LAB_WEIGHTS."""
    found = {weights.place: weights.find(None, progress) for weights in (*map(sam_weights, sam), RESNET)}
    for name in yolo:
        from octron_engine.models.yolo.fit import pretrained

        found[Path(f"{name}.pt")] = pretrained(name, progress)
    if folder is None:
        return list(found.values())
    for place, path in found.items():
        with atomic(folder / place) as temporary:
            shutil.copyfile(path, temporary)
    return [folder / place for place in found]
