"""The OCTRON paper's convolutional autoencoder, on smaller crops."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import nn

CODE = 32
BATCH, LEARNING_RATE, WEIGHT_DECAY, TRAINING_SHARE = 32, 2e-4, 1e-5, 0.7
_WIDTHS = (1, 8, 16, 32)


class Autoencoder(nn.Module):
    """For (n, rows, columns) crops of L* / 100, with sides divisible by 8."""

    def __init__(self, shape: tuple[int, int]) -> None:
        super().__init__()
        small = (_WIDTHS[-1], shape[0] // 8, shape[1] // 8)
        down: list[nn.Module] = []
        up: list[nn.Module] = []
        for narrow, wide in pairwise(_WIDTHS):
            down += [nn.Conv2d(narrow, wide, 4, 2, 1), nn.BatchNorm2d(wide), nn.ReLU()]
            up = [nn.BatchNorm2d(wide), nn.ReLU(), nn.ConvTranspose2d(wide, narrow, 4, 2, 1), *up]
        self.encoder = nn.Sequential(*down, nn.Flatten(), nn.Linear(int(np.prod(small)), CODE))
        self.decoder = nn.Sequential(nn.Linear(CODE, int(np.prod(small))), nn.Unflatten(1, small), *up)
        nn.init.zeros_(up[-1].weight)  # type: ignore[arg-type]  # Start from mid-grey, the crops' background.
        nn.init.zeros_(up[-1].bias)  # type: ignore[arg-type]

    def _error(self, crops: torch.Tensor) -> torch.Tensor:
        return nn.functional.mse_loss(self.decoder(self.encoder(crops[:, None] - 0.5))[:, 0] + 0.5, crops)

    def learn(self, crops: np.ndarray, epochs: int, on_epoch: Callable[[int], None]) -> tuple[list[float], list[float]]:
        """Train on a random 70%. Returns each epoch's mean squared error on those and on the rest."""
        shuffled = torch.from_numpy(crops)[torch.randperm(len(crops))].to(next(self.parameters()).device)
        training, held_out = shuffled.tensor_split([round(TRAINING_SHARE * len(crops))])
        optimiser = torch.optim.Adam(self.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
        losses: tuple[list[float], list[float]] = ([], [])
        for epoch in range(epochs):
            on_epoch(epoch)
            self.train()
            total = 0.0
            for batch in training[torch.randperm(len(training))].split(BATCH):
                error = self._error(batch)
                optimiser.zero_grad()
                error.backward()
                optimiser.step()
                total += error.item() * len(batch)
            with torch.no_grad():
                losses[0].append(total / len(training))
                losses[1].append(self.eval()._error(held_out).item())
        return losses

    @torch.inference_mode()
    def encode(self, crops: np.ndarray) -> np.ndarray:
        batches = torch.from_numpy(crops).to(next(self.parameters()).device).split(256)
        return torch.cat([self.eval().encoder(batch[:, None] - 0.5) for batch in batches]).cpu().numpy()
