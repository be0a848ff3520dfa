"""Gradient descent in epochs that an interrupted training can resume from."""

import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor

from octron_engine.core.devices import fast_math
from octron_engine.models.training import Training
from storage.files import atomic

if TYPE_CHECKING:
    from octron_engine.models.compact.encoder import EncoderNetwork
    from octron_engine.models.compact.network import UNet

log = logging.getLogger(__name__)
STEPS = 50  # In an epoch, however many frames there are.
LEARNING_RATE, WARM_UP = 8e-3, 0.1  # It rises to this over that share of the steps, then falls along a cosine.

Batch = list[np.ndarray]  # (n, side, side, 3) pixels, then the targets that the loss takes after the network's maps.


class Trainer:
    """`state` is saved with the weights, and has the number of finished epochs as "epoch"."""

    def __init__(
        self,
        training: Training,
        network: "UNet | EncoderNetwork",
        loss: Callable[..., Tensor],
        checkpoint: Path,
        **state: Any,
    ) -> None:
        self._training, self._checkpoint, self._loss, device = training, checkpoint, loss, training.device
        self._network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        groups, self._rates = zip(*network.rates(), strict=True)
        self._optimiser = torch.optim.AdamW(
            [{"params": group} for group in groups], weight_decay=0.02, fused=device.type != "mps"
        )
        self.state: dict[str, Any] = {"epoch": 0, **state}
        if checkpoint.is_file():
            self.state = torch.load(checkpoint, device, weights_only=True)
            network.load_state_dict(self.state["network"])
            self._optimiser.load_state_dict(self.state["optimiser"])
            log.info("Resuming from %s after %d epochs", checkpoint, self.state["epoch"])

    def _loss_on(self, batch: Batch) -> Tensor:
        pixels, *targets = (torch.from_numpy(array).to(self._training.device) for array in batch)
        with fast_math(self._training.device):
            maps = self._network(pixels.permute(0, 3, 1, 2))
        return self._loss(maps.float(), *targets)

    def run_epoch(self, stage: str, next_batch: Callable[[], Batch], held_out: Batch | None) -> tuple[float, float]:
        """Returns the mean training loss and the loss on `held_out`, or NaN. The network is left in evaluation mode."""
        self._network.train()
        total, epoch = torch.zeros((), device=self._training.device), self.state["epoch"]
        for step in range(epoch * STEPS, (epoch + 1) * STEPS):
            self._training.progress(stage, step, steps := self._training.epochs * STEPS)
            done = (step + 0.5) / steps
            falling = 0.5 + 0.5 * math.cos(math.pi * max(done - WARM_UP, 0) / (1 - WARM_UP))
            for group, share in zip(self._optimiser.param_groups, self._rates, strict=True):
                group["lr"] = share * LEARNING_RATE * min(done / WARM_UP, falling)
            loss = self._loss_on(next_batch())
            self._optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self._network.parameters(), 2.0)
            self._optimiser.step()
            total += loss.detach()
        self._network.eval()
        with torch.no_grad():
            return float(total) / STEPS, float(self._loss_on(held_out)) if held_out else math.nan

    def finish_epoch(self) -> None:
        self.state["epoch"] += 1
        self.state |= {"network": self._network.state_dict(), "optimiser": self._optimiser.state_dict()}
        with atomic(self._checkpoint) as temporary, temporary.open("wb") as file:
            torch.save(self.state, file)

    def save_weights(self, path: Path) -> None:
        with atomic(path) as temporary:
            save_file({name: w.cpu().contiguous() for name, w in self._network.state_dict().items()}, temporary)
