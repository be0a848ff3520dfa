"""Appearance from OSNet weights that the user supplies, as the OCTRON paper uses with BoxMOT."""

import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from boxmot.reid.backbones.families.osnet import variants

from octron_engine.core.devices import pick_device
from octron_engine.video.container import Image
from storage.errors import UserError
from storage.masks import Mask

_MEAN, _STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32) * 255


def load_osnet(path: Path) -> Any:
    """The variant whose layers the file's tensors fit. Runs none of the file's code."""
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
        state = {name.removeprefix("module."): tensor for name, tensor in stored.get("state_dict", stored).items()}
    except (pickle.UnpicklingError, RuntimeError, AttributeError, EOFError, OSError) as error:
        raise UserError(f"{path} cannot be read as a file of plain weights.") from error
    for name in variants.__all__:
        network = getattr(variants, name)(pretrained=False)
        needed = {key: t for key, t in network.state_dict().items() if not key.startswith("classifier") and t.ndim}
        if all(key in state and state[key].shape == tensor.shape for key, tensor in needed.items()):
            network.load_state_dict({key: state[key] for key in needed}, strict=False)
            return network.eval()
    raise UserError(f"{path.name} does not hold OSNet weights.")


@torch.inference_mode()
def osnet_vectors(path: Path, frames: Iterable[tuple[Image, list[Mask]]], device: str) -> Iterator[np.ndarray]:
    """For each mask of each RGB frame, the embedding of its box. It is not of unit length."""
    target = pick_device(device)
    network = load_osnet(path).to(target)
    for image, masks in frames:
        crops = [cv2.resize(image[m.y0 : m.y0 + m.height, m.x0 : m.x0 + m.width], (128, 256)) for m in masks]
        batch = torch.from_numpy((np.stack(crops) - _MEAN) / _STD).permute(0, 3, 1, 2)
        yield from network(batch.to(target)).cpu().numpy()
