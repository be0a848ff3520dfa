"""Drawing a scene, frame by frame, together with the exact masks of what is visible."""

import csv
import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from octron_engine.core import shapes
from octron_engine.video.container import Image
from octron_engine.video.writer import write_video
from octron_engine.workflows.simulate.scene import Scene, swim
from storage.labels import Label, ObjectKey
from storage.masks import Mask

KIND = "squid"
NECK = 0.17  # Where the head starts, along a body that runs from −0.5 (tail) to 0.5.
SKIN = 64  # Side of a skin texture.
_ALONG = np.array([-0.5, -0.42, -0.25, -0.05, 0.1, NECK, 0.26, 0.36, 0.45, 0.5])
_HALF_WIDTH = np.array([0.0, 0.05, 0.11, 0.14, 0.13, 0.09, 0.115, 0.11, 0.07, 0.0])


def _noise(rng: np.random.Generator, height: int, width: int, grain: float) -> np.ndarray:
    field = cv2.GaussianBlur(rng.standard_normal((height, width), np.float32), (0, 0), grain)
    return (field / field.std())[..., None]


class Recording:
    def __init__(self, scene: Scene = Scene()) -> None:
        self.scene, self.moves = scene, swim(scene)
        self.names = [f"{KIND}{number + 1}" for number in range(scene.count)]
        parts = [Label(name=name, role="part", part_of=KIND) for name in ("head", "mantle")]
        self.labels = parts if scene.parts else [Label(name=KIND)]
        rng = np.random.default_rng([scene.seed, 1])
        self._floor = self._draw_floor(rng)
        self._skins = [self._draw_skins(number if scene.distinct else 0) for number in range(scene.count)]
        self._phases = rng.uniform(0, 2 * math.pi, scene.count)
        self._grain = rng.normal(0, 2, (self._floor.shape[0] + 16, *self._floor.shape[1:])).astype(np.float32)
        bar = np.ones((scene.size, round(1.3 * scene.length)), bool)
        self._bar = Mask(round(scene.size * 0.62), 0, bar) if scene.occluder else None

    def _draw_floor(self, rng: np.random.Generator) -> np.ndarray:
        scene, dishes = self.scene, []
        y, x = np.mgrid[: scene.size, : scene.size] - (scene.size - 1) / 2
        for _ in range(scene.dishes):
            fine, coarse = (_noise(rng, scene.size, scene.size, grain) for grain in (0.8, scene.length / 14))
            sand = np.where(scene.over_coarse_floor(x, y)[..., None], 13 * np.tanh(2 * coarse), 5 * fine)
            dishes.append(np.where((np.hypot(x, y) < scene.radius)[..., None], sand + (196, 192, 172), (52, 60, 68)))
        return np.hstack(dishes).astype(np.float32)

    def _draw_skins(self, number: int) -> list[np.ndarray]:
        """The mottled and the banded skin. Rows run across the body and columns from tail to head."""
        rng = np.random.default_rng([self.scene.seed, 2, number])
        across, along = np.mgrid[-1 : 1 : SKIN * 1j, -0.5 : 0.5 : SKIN * 1j][..., None]
        own = np.array([150, 88, 66]) + rng.uniform(-16, 16, 3) + 20 * np.tanh(1.5 * _noise(rng, SKIN, SKIN, 5))
        eyes = np.hypot((along - 0.3) / 0.045, (np.abs(across) - 0.5) / 0.26) < 1
        skins = own + 9 * _noise(rng, SKIN, SKIN, 1.2), own + 38 * np.sign(np.sin(along * 30))
        body = [np.where(along > NECK, 0.6 * own + (22, 30, 42), skin) * (1 - 0.3 * across**2) for skin in skins]
        return [np.where(eyes, 25, skin).astype(np.float32) for skin in body]

    def sway(self, frame: int, animal: int, along: np.ndarray) -> np.ndarray:
        """How far the midline is from straight, in body lengths: a wave that swings the head and the tail."""
        beat = 2 * math.pi * self.scene.scan_hz * frame / self.scene.fps + self._phases[animal]
        return (0.012 + 0.24 * along**2) * np.sin(beat + 4 * along)

    def elongation(self, frame: int, animal: int) -> float:
        """A fast animal is longer and thinner."""
        return float(1 + 0.12 * (self.moves.speed[frame, animal] / (self.scene.speed or 1) - 1))

    def keypoints(self, frame: int, animal: int) -> dict[str, tuple[float, float]]:
        """Where the tips and the eyes of an animal are, whether or not something hides them."""
        along, across = np.array([0.5, 0.3, 0.3, -0.5]), np.array([0, -0.075, 0.075, 0])
        stretch, moves = self.elongation(frame, animal), self.moves
        body = along * stretch + 1j * (across / stretch + self.sway(frame, animal, along))
        places = body * self.scene.length * np.exp(1j * moves.heading[frame, animal])
        places += moves.x[frame, animal] + 1j * moves.y[frame, animal]
        names = "tip", "left eye", "right eye", "tail"
        return {name: (place.real, place.imag) for name, place in zip(names, places.tolist(), strict=True)}

    def frame(self, frame: int) -> tuple[Image, dict[ObjectKey, Mask]]:
        scene, (height, width) = self.scene, self._floor.shape[:2]
        picture = self._floor + self._grain[frame * 7 % 16 :][:height]
        masks: dict[ObjectKey, Mask] = {}
        for animal, name in enumerate(self.names):
            x, y, reach = self.moves.x[frame, animal], self.moves.y[frame, animal], 0.62 * scene.length
            x0, y0, x1, y1 = np.clip([x - reach, y - reach, x + reach, y + reach], 0, [width, height] * 2).astype(int)
            if x0 == x1 or y0 == y1:
                continue
            rows, columns = np.mgrid[y0:y1, x0:x1]
            body = (columns - x + 1j * (rows - y)) * np.exp(-1j * self.moves.heading[frame, animal]) / scene.length
            stretch = self.elongation(frame, animal)
            along = body.real / stretch
            across = (body.imag - self.sway(frame, animal, along)) * stretch
            inside = np.where(np.abs(along) < 0.5, np.interp(along, _ALONG, _HALF_WIDTH) - np.abs(across), -1)
            skin_x, skin_y = ((np.array([along, across / 0.3]) + 0.5) * (SKIN - 1)).astype(np.float32)
            skin = self._skins[animal][int(self.moves.banded[frame, animal])]
            colour = cv2.remap(skin, skin_x, skin_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            cover = np.clip(inside * scene.length + 0.5, 0, 1)[..., None]
            picture[y0:y1, x0:x1] += cover * (colour - picture[y0:y1, x0:x1])
            masks = _hidden_by(masks, Mask.trimmed(inside > 0, int(x0), int(y0)))
            regions = [along > NECK, along <= NECK] if scene.parts else [True]
            for label, region in zip(self.labels, regions, strict=True):
                if mask := Mask.trimmed((inside > 0) & region, int(x0), int(y0)):
                    masks[ObjectKey(label.name, name)] = mask
        if self._bar:
            shapes.paint(picture, self._bar, (90, 104, 112))
        return np.clip(picture, 0, 255).astype(np.uint8), _hidden_by(masks, self._bar)

    def images(self) -> Iterator[Image]:
        return (self.frame(number)[0] for number in range(self.scene.frames))

    def write(self, path: Path) -> None:
        write_video(path, self.images(), self.scene.fps)

    def write_prompts(self, path: Path, frame: int = 0) -> None:
        """A prompts file with one box an object, as a person would draw them."""
        with path.open("w", newline="", encoding="utf-8") as file:
            out = csv.writer(file)
            out.writerow(["frame", "label", "individual", "x0", "y0", "x1", "y1", "part_of"])
            for key, mask in self.frame(frame)[1].items():
                out.writerow([frame, *key, *np.add(mask.box, (-1, -1, 1, 1)), KIND if self.scene.parts else ""])


def _hidden_by(masks: dict[ObjectKey, Mask], cover: Mask | None) -> dict[ObjectKey, Mask]:
    left = {key: mask.without(cover) if cover and mask.overlap(cover) else mask for key, mask in masks.items()}
    return {key: mask for key, mask in left.items() if mask}
