"""A U-Net of about 120,000 parameters."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from octron_engine.models.compact.design import Design

if TYPE_CHECKING:
    from octron_engine.models.compact.encoder import EncoderNetwork


class _Block(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> None:
        convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)


class UNet(nn.Module):
    """(batch, 3, height, width) pixels of 0 to 255, with sides divisible by 8, to half-size maps.

    The first channels start out at the values of `priors`.
    """

    def __init__(self, design: Design, widths: tuple[int, int, int], channels: int, priors: list[float]) -> None:
        super().__init__()
        self.mean, self.deviation = design.mean, design.deviation
        fine, middle, coarse = widths
        self.half_size = nn.Sequential(_Block(3, fine, 2), _Block(fine, fine))
        self.quarter = nn.Sequential(_Block(fine, middle, 2), _Block(middle, middle))
        self.eighth = _Block(middle, coarse, 2)
        self.context = nn.ModuleList(_Block(coarse, coarse, dilation=dilation) for dilation in (1, 2, 3))
        self.narrow_eighth, self.up_quarter = nn.Conv2d(coarse, middle, 1), _Block(middle, middle)
        self.narrow_quarter, self.up_half = nn.Conv2d(middle, fine, 1), _Block(fine, fine)
        self.fine_head, self.coarse_head = nn.Conv2d(fine, channels, 1), nn.Conv2d(middle, channels, 1)
        with torch.no_grad():
            self.coarse_head.weight *= 0.1
            self.fine_head.weight *= 0.1
            assert self.fine_head.bias is not None
            self.fine_head.bias[: len(priors)] = torch.tensor(priors)

    def forward(self, pixels: Tensor) -> Tensor:
        half = self.half_size((pixels - self.mean) / self.deviation)
        quarter = self.quarter(half)
        eighth = self.eighth(quarter)
        for block in self.context:
            eighth = eighth + block(eighth)
        quarter = self.up_quarter(quarter + _doubled(self.narrow_eighth(eighth)))
        half = self.up_half(half + _doubled(self.narrow_quarter(quarter)))
        return self.fine_head(half) + _doubled(self.coarse_head(quarter))

    def rates(self) -> list[tuple[list[nn.Parameter], float]]:
        """Groups of weights, each with its share of the learning rate."""
        return [(list(self.parameters()), 1)]

    def for_inference(self) -> "UNet":
        """A copy with batch normalisation folded into the convolutions."""
        fused = copy.deepcopy(self).eval()
        for block in fused.modules():
            if isinstance(block, _Block):
                block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()  # type: ignore[type-var, arg-type]
        return fused.to(memory_format=torch.channels_last)


def new_network(design: Design) -> "UNet | EncoderNetwork":
    """A network whose maps have `design.channels`."""
    if design.encoder:
        from octron_engine.models.compact.encoder import EncoderNetwork  # torchvision takes a second to load.

        return EncoderNetwork(design)
    return UNet(design, (16, 32, 48), design.channels, [-2.5] * 4 * len(design.labels))


class InferenceNetwork(nn.Module):
    """A trained network that takes bytes and gives maps, both with their channels last."""

    def __init__(self, design: Design, weights: Path | dict[str, Tensor]) -> None:
        super().__init__()
        network = new_network(design)
        network.load_state_dict(load_file(weights) if isinstance(weights, Path) else weights)
        self.network = network.for_inference()

    def forward(self, pictures: Tensor) -> Tensor:
        return self.network(pictures.permute(0, 3, 1, 2).float()).permute(0, 2, 3, 1)

    def on(self, device: torch.device) -> Callable[[Sequence[np.ndarray]], list[np.ndarray]]:
        """A function from (height, width, 3) pictures of one size to their maps, which runs on this device."""
        self.to(device)

        @torch.inference_mode()
        def run(pictures: Sequence[np.ndarray]) -> list[np.ndarray]:
            maps = self(torch.from_numpy(np.stack(pictures)).to(device))
            return list(maps.contiguous().cpu().numpy())  # Not every device keeps the channels last in memory.

        return run
