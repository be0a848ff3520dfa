"""Choosing where networks run."""

from contextlib import AbstractContextManager

import torch

from storage.errors import UserError


def pick_device(wanted: str = "auto") -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        return torch.device(next(name for name, present in available.items() if present))
    kind, _, number = wanted.partition(":")
    if not available.get(kind) or (kind == "cuda" and int(number or 0) >= torch.cuda.device_count()):
        present = ", ".join(name for name in available if available[name])
        raise UserError(f"Device {wanted} is not available on this machine. Use auto or one of: {present}.")
    return torch.device(wanted)


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def fast_math(device: torch.device) -> AbstractContextManager[object]:
    """16-bit arithmetic on CUDA cards that have bfloat16; full precision elsewhere."""
    enabled = has_bfloat16(device)
    return torch.autocast("cuda" if enabled else "cpu", torch.bfloat16, enabled=enabled)
