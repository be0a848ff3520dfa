"""A U-Net of about 120,000 parameters."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from octron_engine.segment.compact.design import VOTE_CHANNELS, Design

STRIDE = 8


class _Block(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> None:
        convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)


class Network(nn.Module):
    """(batch, 3, height, width) pixels of 0 to 255, with sides divisible by 8, to half-size maps.

    The first 4 × labels channels are each label's logits for the 2 × 2 pixels of a cell; the rest are votes.
    """

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.mean, self.deviation = design.mean, design.deviation
        self.half_size = nn.Sequential(_Block(3, 16, 2), _Block(16, 16))
        self.quarter = nn.Sequential(_Block(16, 32, 2), _Block(32, 32))
        self.eighth = _Block(32, 48, 2)
        self.context = nn.ModuleList(_Block(48, 48, dilation=dilation) for dilation in (1, 2, 3))
        self.narrow_eighth, self.up_quarter = nn.Conv2d(48, 32, 1), _Block(32, 32)
        self.narrow_quarter, self.up_half = nn.Conv2d(32, 16, 1), _Block(16, 16)
        channels = 4 * len(design.labels) + VOTE_CHANNELS * len(design.layers)
        self.fine_head, self.coarse_head = nn.Conv2d(16, channels, 1), nn.Conv2d(32, channels, 1)
        with torch.no_grad():
            self.coarse_head.weight *= 0.1
            self.fine_head.weight *= 0.1
            assert self.fine_head.bias is not None
            self.fine_head.bias[: 4 * len(design.labels)] = -2.5

    def forward(self, pixels: Tensor) -> Tensor:
        half = self.half_size((pixels - self.mean) / self.deviation)
        quarter = self.quarter(half)
        eighth = self.eighth(quarter)
        for block in self.context:
            eighth = eighth + block(eighth)
        quarter = self.up_quarter(quarter + _doubled(self.narrow_eighth(eighth)))
        half = self.up_half(half + _doubled(self.narrow_quarter(quarter)))
        return self.fine_head(half) + _doubled(self.coarse_head(quarter))

    def for_inference(self) -> "Network":
        """A copy with batch normalisation folded into the convolutions."""
        fused = copy.deepcopy(self).eval()
        for block in fused.modules():
            if isinstance(block, _Block):
                block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()  # type: ignore[type-var, arg-type]
        return fused.to(memory_format=torch.channels_last)
