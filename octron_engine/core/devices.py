"""Choosing where networks run."""

import ctypes
import sys
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from storage.errors import UserError

if TYPE_CHECKING:
    import torch


def pick_device(wanted: str = "auto") -> "torch.device":
    import torch

    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        return torch.device(next(name for name, present in available.items() if present))
    kind, _, number = wanted.partition(":")
    if not available.get(kind) or (kind == "cuda" and int(number or 0) >= torch.cuda.device_count()):
        present = ", ".join(name for name in available if available[name])
        raise UserError(f"Device {wanted} is not available on this machine. Use auto or one of: {present}.")
    return torch.device(wanted)


def has_bfloat16(device: "torch.device") -> bool:
    import torch

    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def fast_math(device: "torch.device") -> AbstractContextManager[object]:
    """16-bit arithmetic on CUDA cards and processors that have bfloat16; full precision elsewhere."""
    import torch

    on_cpu = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, on_cpu or has_bfloat16(device))


def is_cpu(wanted: str) -> bool:
    """Loading PyTorch takes seconds, so it is asked only on a machine that has some GPU driver."""
    driver = sys.platform == "darwin" or Path("/dev/kfd").exists()
    with suppress(OSError):
        driver |= bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
    return wanted == "cpu" or (wanted == "auto" and not driver) or pick_device(wanted).type == "cpu"


def free_bytes(wanted: str) -> int:
    """Of a CUDA card's memory; 0 for any other device."""
    import torch

    device = pick_device(wanted)
    return torch.cuda.mem_get_info(device.index)[0] if device.type == "cuda" else 0
