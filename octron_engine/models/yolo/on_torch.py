"""Running an Ultralytics network in PyTorch: on a GPU in half precision and in batches, or plainly anywhere."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from octron_engine.core.devices import pick_device
from octron_engine.models.yolo.runtime import keypoint_shape, load_network, non_max_suppression
from octron_engine.models.yolo.segmenter import MOST_DETECTIONS, PAD, About, Letterbox, Raw, YoloSegmenter, cells_of
from octron_engine.settings import SegmentSettings
from octron_engine.video.container import Image
from octron_engine.video.pixels import Planes
from storage.labels import Label


class CheckpointNetwork(nn.Module):
    """A checkpoint's network, taking bytes with their channels last. It gives predictions and any mask prototypes."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        network, size, tiling = load_network(path)
        names, shape = tuple(map(str, network.names.values())), keypoint_shape(network)
        given = getattr(network, "kpt_names", None) or [range(shape[0] if shape else 0)] * len(names)
        self.about = About(
            names=names,
            size=size,
            stride=int(network.stride.max()),
            shape=shape,
            keypoints={name: tuple(map(str, given[n]))[: shape[0]] for n, name in enumerate(names) if shape},
            end2end=bool(getattr(network, "end2end", False)),
            local_masks=type(getattr(network.model[-1], "proto", None)).__name__ == "Proto",
            tiling=tiling,
        )
        self.network = network.fuse(verbose=False).to(memory_format=torch.channels_last)

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        output = self.network(pictures.permute(0, 3, 1, 2).to(next(self.parameters()).dtype) / 255)[0]
        return (output,) if self.about.shape else tuple(output)


class Prototypes(nn.Module):
    """The mask branch, taken out of a network, which then gives the features that it needs in its place."""

    def __init__(self, whole: CheckpointNetwork) -> None:
        super().__init__()
        head = whole.network.model[-1]
        self.branch, self.channels, head.proto = head.proto, head.proto.cv1.conv.in_channels, nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return self.branch(features.permute(0, 3, 1, 2))


class TorchYolo(YoloSegmenter):
    """With `planar`, frames are shrunk and turned to RGB on the device, which leaves the CPU only the decoding."""

    def __init__(self, path: Path, known: Sequence[Label], settings: SegmentSettings) -> None:
        device = pick_device(settings.device)
        network, fast = CheckpointNetwork(path), device.type != "cpu" and not settings.plain
        super().__init__(network.about, known, settings)
        self.batch, self.planar, self._device = 32 if fast else 1, fast, device
        self.precision = "float16" if fast and device.type == "cuda" else "float32"
        self._network = network.to(device, getattr(torch, self.precision))
        torch.backends.cudnn.benchmark = fast

    def prepare(self, image: Image | Planes) -> tuple[Any, Letterbox]:
        if isinstance(image, Planes):
            return image, Letterbox(self.about, *image.size)
        return super().prepare(image)

    def _pixels(self, items: Sequence[Any], box: Letterbox) -> Tensor:
        if len({isinstance(item, Planes) for item in items}) > 1:  # The stream changes its format within the batch.
            return torch.cat([self._pixels([item], box).float() for item in items])
        if not isinstance(items[0], Planes):
            return torch.from_numpy(np.stack(items)).to(self._device)
        width, height = items[0].size
        planes = torch.stack([torch.from_numpy(item.bytes).to(self._device) for item in items])
        luma, chroma = planes.flatten(1).split([width * height, width * height // 2], dim=1)
        parts = luma.reshape(-1, 1, height, width), chroma.reshape(-1, 2, height // 2, width // 2)
        yuv = torch.cat(
            [functional.interpolate(p.float(), box.fitted[::-1].tolist(), mode="bilinear") for p in parts], 1
        )
        matrix = torch.from_numpy(items[0].matrix).to(self._device)
        rgb = functional.conv2d(yuv, matrix[:, :3, None, None], matrix[:, 3]).clamp(0, 255)
        return functional.pad(rgb, box.borders, value=PAD).permute(0, 2, 3, 1)

    @torch.inference_mode()
    def infer(self, inputs: Sequence[tuple[Any, Letterbox]]) -> list[Raw]:
        pixels = self._pixels([item[0] for item in inputs], box := inputs[0][1])
        predictions, *prototypes = self._network(pixels)
        kept = non_max_suppression(
            predictions.float(),
            self.settings.confidence,
            self.settings.nms_iou,
            nc=len(self.labels),
            max_det=MOST_DETECTIONS,
            max_time_img=60,  # At its time limit it would silently drop the rest of the batch.
            end2end=self.about.end2end,
        )
        every = np.split(torch.cat(kept).cpu().numpy(), np.cumsum([len(found) for found in kept])[:-1])
        if not prototypes:
            return [Raw(box, rows, [], 1) for rows in every]
        height, width = prototypes[0].shape[2:]
        cuts = [cells_of(rows, pixels.shape[2] / width, width, height) for rows in every]
        pieces = [
            logits[top:bottom, left:right].flatten()
            for found, basis, own in zip(kept, prototypes[0], cuts, strict=True)
            for logits, (left, top, right, bottom) in zip(
                torch.tensordot(found[:, 6:], basis.float(), 1), own, strict=True
            )
        ]
        # The whole batch's masks leave the device at once, and only what lies in their boxes.
        flat = torch.cat(pieces).cpu().numpy() if pieces else np.empty(0)
        values = iter(np.split(flat, np.cumsum([len(piece) for piece in pieces])))
        return [
            Raw(box, rows, [(next(values).reshape(b - t, r - x), x, t) for x, t, r, b in own], pixels.shape[2] / width)
            for rows, own in zip(every, cuts, strict=True)
        ]
