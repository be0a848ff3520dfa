"""Gradient descent in epochs that an interrupted training can resume from."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from octron_engine.models.training import Training
from octron_engine.settings import COMPACT_EPOCHS
from storage.files import atomic

STEPS = 50  # In an epoch.
LEARNING_RATE = 8e-3


class Descent:
    """`state` is saved with the weights, and has the number of finished epochs as "epoch"."""

    def __init__(self, training: Training, network: nn.Module, checkpoint: Path, **state: Any) -> None:
        self.epochs = training.settings.epochs or COMPACT_EPOCHS
        self._training, self._checkpoint = training, checkpoint
        self._network = network.to(training.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimiser = torch.optim.AdamW(
            network.parameters(), weight_decay=0.02, fused=training.device.type != "mps"
        )
        self.state: dict[str, Any] = {"epoch": 0, **state}
        if checkpoint.is_file():
            self.state = torch.load(checkpoint, training.device, weights_only=True)
            network.load_state_dict(self.state["network"])
            self._optimiser.load_state_dict(self.state["optimiser"])

    def run_epoch(self, stage: str, next_loss: Callable[[], Tensor]) -> float:
        """Returns the mean loss, and leaves the network ready for evaluation."""
        self._network.train()
        total, epoch = torch.zeros((), device=self._training.device), self.state["epoch"]
        for step in range(epoch * STEPS, (epoch + 1) * STEPS):
            self._training.progress(stage, step, self.epochs * STEPS)
            self._optimiser.param_groups[0]["lr"] = LEARNING_RATE * _schedule((step + 0.5) / (self.epochs * STEPS))
            loss = next_loss()
            self._optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self._network.parameters(), 2.0)
            self._optimiser.step()
            total += loss.detach()
        self._network.eval()
        return float(total) / STEPS

    def finish_epoch(self) -> None:
        self.state["epoch"] += 1
        self.state |= {"network": self._network.state_dict(), "optimiser": self._optimiser.state_dict()}
        with atomic(self._checkpoint) as temporary, temporary.open("wb") as file:
            torch.save(self.state, file)

    def save_weights(self, path: Path) -> None:
        with atomic(path) as temporary:
            save_file({name: w.cpu().contiguous() for name, w in self._network.state_dict().items()}, temporary)


def _schedule(done: float) -> float:
    """One cycle: up for the first tenth, then down along a cosine."""
    return min(done / 0.1, 0.5 + 0.5 * math.cos(math.pi * max(done - 0.1, 0) / 0.9))
