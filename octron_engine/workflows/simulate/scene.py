"""What a simulated recording shows, and how its animals and its camera move."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d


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

    textured: bool = False  # Whether the ground is gravel of many colours from edge to edge, with no dish.
    camouflage: float = 0.0  # How much of the skin is a picture of that gravel, from 0 to 1. It implies `textured`.
    transparency: float = 0.0  # How much of the ground shows through the body, from 0 to 1.
    arms: int = 0  # Thin, waving arms in front of the head, to which they belong.
    arm_width: float = 0.04  # At the root, in body lengths.
    darkens_at: int | None = None  # The animals are pale, and turn dark within a third of a second from this frame.
    growth: float = 1.0  # The animals' size in the last frame, as a multiple of that in the first.
    hidden: range = range(0)  # A rock lies where the first animal is in these frames, and hides it wholly.

    pan: float = 0.0  # The camera swings this many pixels to the right and back, once in `pan_s`.
    pan_s: float = 6.0
    follows: bool = False  # Whether the camera follows the first animal, smoothly.
    shake: float = 0.0  # The standard deviation of the camera's trembling, in pixels.
    roll: float = 0.0  # Degrees by which the camera has turned about its axis by the last frame.
    zoom: float = 1.0  # Its magnification in the last frame.

    @property
    def count(self) -> int:
        return self.animals * self.dishes

    @property
    def radius(self) -> float:
        return self.size * (0.8 if self.exits else 0.47)

    def length_at(self, frame: int) -> float:
        return float(self.length * self.growth ** (frame / max(self.frames - 1, 1)))

    def centre(self, dish: int) -> np.ndarray:
        return np.array([(dish + 0.5) * self.size - 0.5, self.size / 2 - 0.5])

    def over_coarse_floor(self, offset_x: np.ndarray, offset_y: np.ndarray) -> np.ndarray:
        """Whether points, given from their dish's centre, lie in the sector from 0° to 120°."""
        return np.arctan2(offset_y, offset_x) % (2 * math.pi) < 2 * math.pi / 3


@dataclass(frozen=True)
class Moves:
    """Arrays of (frames, animals). Places are on the ground, which the first frame shows pixel for pixel."""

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


@dataclass(frozen=True)
class View:
    """Complex (frames,) arrays: a frame's pixel x + iy shows the ground at `offset + factor * (x + iy)`."""

    offset: np.ndarray
    factor: np.ndarray

    def on_ground(self, frame: int | np.ndarray, place: np.ndarray) -> np.ndarray:
        return np.asarray(self.offset[frame] + self.factor[frame] * place)

    def in_picture(self, frame: int | np.ndarray, place: np.ndarray) -> np.ndarray:
        return np.asarray((place - self.offset[frame]) / self.factor[frame])


def film(scene: Scene, moves: Moves) -> View:
    """The camera's path. It turns and zooms about the middle of the picture."""
    rng, frames = np.random.default_rng([scene.seed, 3]), np.arange(scene.frames)
    swing = 2 * math.pi * frames / (scene.fps * scene.pan_s)
    shift = scene.pan * ((1 - np.cos(swing)) / 2 + 0.15j * np.sin(swing))
    shift += scene.shake * rng.standard_normal((scene.frames, 2)) @ (1, 1j)
    if scene.follows:
        shift += gaussian_filter1d(moves.x[:, 0] + 1j * moves.y[:, 0], 0.4 * scene.fps, mode="nearest")
    done = frames / max(scene.frames - 1, 1)
    factor = np.exp(1j * math.radians(scene.roll) * done) / scene.zoom**done
    middle = complex(scene.size * scene.dishes - 1, scene.size - 1) / 2
    return View(shift - shift[0] + middle * (1 - factor), factor)
