"""What a simulated recording shows, and how its animals move."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scene:
    """Animals like small squid in round dishes side by side. Each dish has a coarse floor in one of three sectors."""

    animals: int = 3  # In each dish.
    dishes: int = 1
    frames: int = 450
    fps: float = 30.0
    size: int = 480  # The side of one dish's square, in pixels.
    length: float = 64.0
    speed: float = 1.3  # Body lengths a second.
    parts: bool = True  # Whether head and mantle are separate labels.
    distinct: bool = True  # Whether each animal has markings of its own.
    patterns: bool = True  # Whether the skin turns banded over the coarse floor.
    scan_hz: float = 2.0
    exits: bool = False  # Whether animals swim out of the picture and come back.
    occluder: bool = False  # Whether a bar across the dish hides what is under it.
    seed: int = 0
    day: int = 0  # The same animals in the same dishes, swimming otherwise.

    @property
    def count(self) -> int:
        return self.animals * self.dishes

    @property
    def radius(self) -> float:
        return self.size * (0.8 if self.exits else 0.47)

    def centre(self, dish: int) -> np.ndarray:
        return np.array([(dish + 0.5) * self.size - 0.5, self.size / 2 - 0.5])

    def over_coarse_floor(self, offset_x: np.ndarray, offset_y: np.ndarray) -> np.ndarray:
        """Whether points, given from their dish's centre, lie in the sector from 0° to 120°."""
        return np.arctan2(offset_y, offset_x) % (2 * math.pi) < 2 * math.pi / 3


@dataclass(frozen=True)
class Moves:
    """Arrays of (frames, animals)."""

    x: np.ndarray
    y: np.ndarray
    heading: np.ndarray  # Radians, from +x towards +y.
    speed: np.ndarray  # Body lengths a second.
    banded: np.ndarray


def swim(scene: Scene) -> Moves:
    """Correlated random walks in bouts. The animals start apart, then ignore each other, so they cross."""
    rng, count, dt = np.random.default_rng(scene.seed + 1000 * scene.day), scene.count, 1 / scene.fps
    rank = np.arange(count) % scene.animals
    spiral = np.sqrt((rank + 0.5) / scene.animals) * (0.45 * scene.size - 0.7 * scene.length)
    place = spiral * np.exp(1j * (2.39996 * rank + rng.uniform(0, 2 * math.pi)))
    heading, turning = np.angle(place) + math.pi / 2, np.zeros(count)
    phase, period = rng.uniform(0, 2 * math.pi, count), rng.uniform(2.5, 4.5, count)
    places, headings, speeds = np.zeros((scene.frames, count), complex), *np.zeros((2, scene.frames, count))
    limit = scene.radius - 0.6 * scene.length
    for frame in range(scene.frames):
        speed = scene.speed * (1 + 0.8 * np.sin(phase + 2 * math.pi * frame * dt / period))
        places[frame], headings[frame], speeds[frame] = place, heading, speed
        turning += -turning * dt / 0.6 + rng.normal(0, 1.8 * math.sqrt(dt), count)
        inwards = np.angle(-place * np.exp(-1j * heading))
        wall = np.clip((np.abs(place) - limit) / scene.length + 1, 0, 1) ** 2
        heading = heading + (turning + 3 * wall * inwards) * dt
        place = place + speed * scene.length * dt * np.exp(1j * heading)
        place *= np.minimum(1, limit / np.abs(place))
    centres = np.array([scene.centre(animal // scene.animals) for animal in range(count)]).reshape(-1, 2)
    banded = scene.over_coarse_floor(places.real, places.imag) & scene.patterns
    return Moves(places.real + centres[:, 0], places.imag + centres[:, 1], headings, speeds, banded)
