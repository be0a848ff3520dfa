"""A small network that learns to tell crops apart, from sets that are known to show different animals."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from octron_engine.core.devices import pick_device

DIMENSIONS = 24  # Of an embedding. More can hold more animals apart, and takes more room for every detection.
TEMPERATURE, OPEN_TEMPERATURE = 0.2, 0.03  # The lower, the sooner two animals count as far enough apart.
ANIMALS_A_STEP, CROPS_EACH = 20, 3  # A larger batch gives each crop more rivals, and a slower step.
LEARNING_RATE = 4e-3  # At the peak of the one-cycle schedule.

# Returns, for some moment, the crop numbers of each animal that is then in view.
Draw = Callable[[np.random.Generator], Sequence[np.ndarray]]


class Embedder:
    def __init__(self, crops: np.ndarray, device: str = "auto", strangers: bool = False) -> None:
        """`crops` is (n, height, width, 3), black outside the animal.

        Pushed as far apart as they can go, the animals in view leave just one free place, where any newcomer would
        land too. So when there may be `strangers`, they are pushed only a little apart.
        """
        self.temperature = OPEN_TEMPERATURE if strangers else TEMPERATURE
        self._device, self._rng = pick_device(device), np.random.default_rng(0)
        self._crops = torch.from_numpy(crops).to(self._device)
        torch.manual_seed(0)
        layers: list[nn.Module] = []
        for inputs, outputs in ((3, 16), (16, 32), (32, 48)):
            layers += [nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        last = nn.Linear(48 * crops.shape[1] * crops.shape[2] // 64, DIMENSIONS)
        self._network = nn.Sequential(*layers, nn.Flatten(), last).to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _forward(self, crops: torch.Tensor) -> torch.Tensor:
        return functional.normalize(self._network(crops.permute(0, 3, 1, 2) / 128))

    def train(self, draw: Draw, steps: int, on_step: Callable[[int], None]) -> None:
        """Supervised contrastive learning, where crops are only ever compared within one draw."""
        optimiser = torch.optim.AdamW(self._network.parameters(), weight_decay=0.05, fused=self._device.type != "mps")
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, steps, pct_start=0.15)
        self._network.train()
        for step in range(steps):
            on_step(step)
            picks, moments = list[np.ndarray](), list[int]()
            while len(picks) < ANIMALS_A_STEP:
                animals = draw(self._rng)
                chosen = self._rng.permutation(len(animals))[: 2 * ANIMALS_A_STEP]
                moments += [len(picks)] * len(chosen)
                picks += [animals[at][self._rng.integers(len(animals[at]), size=CROPS_EACH)] for at in chosen]
            crops = self._crops[torch.from_numpy(np.concatenate(picks))].float()
            # Either side may be up, and a symmetrical body may be found either way round.
            flips = self._rng.random((2, len(crops), 1, 1, 1)) < np.reshape((0.5, 0.1), (2, 1, 1, 1, 1))
            for axis, flipped in enumerate(torch.from_numpy(flips).to(self._device), 1):
                crops = torch.where(flipped, crops.flip(axis), crops)
            light = torch.from_numpy(self._rng.uniform(0.95, 1.05, (len(crops), 1, 1, 1))).to(crops)
            vectors = self._forward(crops * light)
            animal = torch.arange(len(picks), device=self._device).repeat_interleave(CROPS_EACH)
            moment = torch.tensor(moments, device=self._device).repeat_interleave(CROPS_EACH)
            rivals = (moment[:, None] == moment).fill_diagonal_(False)
            odds = (vectors @ vectors.T / self.temperature).masked_fill(~rivals, -1e4).log_softmax(dim=1)
            loss = -odds[rivals & (animal[:, None] == animal)].mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()

    @torch.inference_mode()
    def embed(self, crops: np.ndarray) -> np.ndarray:
        """(n, DIMENSIONS) unit vectors of (n, height, width, 3) crops."""
        self._network.eval()
        batches = (torch.from_numpy(crops[at : at + 256]).to(self._device).float() for at in range(0, len(crops), 256))
        vectors = [functional.normalize(self._forward(batch) + self._forward(batch.flip(1))) for batch in batches]
        return torch.cat(vectors).cpu().numpy()
