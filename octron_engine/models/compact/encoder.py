"""The larger network: a ResNet-18 that was pretrained on ImageNet, up to its third stage, under a feature pyramid."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.resnet import BasicBlock, ResNet

from octron_engine.models.compact.design import Design

GENTLE = 0.1  # Share of the learning rate for the pretrained layers.
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _mixer(width: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU(True))


def _plus(fine: Tensor, coarse: Tensor) -> Tensor:
    """A side that does not halve exactly makes the doubled map one too long."""
    doubled = functional.interpolate(coarse, scale_factor=2.0, mode="bilinear")
    return fine + doubled[..., : fine.shape[2], : fine.shape[3]]


class EncoderNetwork(nn.Module):
    """It takes and gives what the compact network does."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.resnet = ResNet(BasicBlock, [2, 2, 2, 2])
        del self.resnet.layer4, self.resnet.fc
        for early in (self.resnet.conv1, self.resnet.bn1, self.resnet.layer1):  # Edges are the same everywhere.
            early.requires_grad_(False)
        self.register_buffer("mean", 255 * torch.tensor(_MEAN).view(1, 3, 1, 1))
        self.register_buffer("deviation", 255 * torch.tensor(_DEVIATION).view(1, 3, 1, 1))
        self.from_sixteenth, self.from_eighth, self.eighth = nn.Conv2d(256, 64, 1), nn.Conv2d(128, 64, 1), _mixer(64)
        self.narrow_eighth, self.from_quarter, self.quarter = nn.Conv2d(64, 32, 1), nn.Conv2d(64, 32, 1), _mixer(32)
        self.narrow_quarter, self.from_half, self.half_size = nn.Conv2d(32, 16, 1), nn.Conv2d(64, 16, 1), _mixer(16)
        self.fine_head, self.coarse_head = nn.Conv2d(16, design.channels, 1), nn.Conv2d(32, design.channels, 1)
        with torch.no_grad():
            self.coarse_head.weight *= 0.1
            self.fine_head.weight *= 0.1
            assert self.fine_head.bias is not None
            self.fine_head.bias[: 4 * len(design.labels)] = -2.5

    def start_from(self, weights: Path) -> None:
        state = load_file(weights)
        self.resnet.load_state_dict({name: state[name] for name in self.resnet.state_dict()})

    def rates(self) -> list[tuple[list[nn.Parameter], float]]:
        new = [weight for name, weight in self.named_parameters() if not name.startswith("resnet.")]
        return [(new, 1), ([weight for weight in self.resnet.parameters() if weight.requires_grad], GENTLE)]

    def forward(self, pixels: Tensor) -> Tensor:
        resnet = self.resnet
        half = resnet.relu(resnet.bn1(resnet.conv1((pixels - self.mean) / self.deviation)))
        quarter = resnet.layer1(resnet.maxpool(half))
        eighth = resnet.layer2(quarter)
        eighth = self.eighth(_plus(self.from_eighth(eighth), self.from_sixteenth(resnet.layer3(eighth))))
        quarter = self.quarter(_plus(self.from_quarter(quarter), self.narrow_eighth(eighth)))
        half = self.half_size(_plus(self.from_half(half), self.narrow_quarter(quarter)))
        return _plus(self.fine_head(half), self.coarse_head(quarter))

    def for_inference(self) -> "EncoderNetwork":
        return self.eval().to(memory_format=torch.channels_last)
