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
from octron_engine.workflows.simulate.scene import Scene, View, film, swim
from storage.labels import Label, ObjectKey
from storage.masks import Mask, union

KIND = "squid"
NECK = 0.17  # Where the head starts, along a body that runs from −0.5 (tail) to 0.5.
SKIN = 64  # Side of a skin texture.
ARM_ROOT, ARM_TIP = 0.42, 0.95  # Along the body.
PALE, DARK = (236, 232, 222), (30, 26, 30)
_ALONG = np.array([-0.5, -0.42, -0.25, -0.05, 0.1, NECK, 0.26, 0.36, 0.45, 0.5])
_HALF_WIDTH = np.array([0.0, 0.05, 0.11, 0.14, 0.13, 0.09, 0.115, 0.11, 0.07, 0.0])


def _noise(rng: np.random.Generator, height: int, width: int, grain: float) -> np.ndarray:
    field = cv2.GaussianBlur(rng.standard_normal((height, width), np.float32), (0, 0), grain)
    return (field / field.std())[..., None]


def _gravel(rng: np.random.Generator, height: int, width: int, length: float) -> np.ndarray:
    light, tint, fine = (_noise(rng, height, width, grain) for grain in (length / 24, length / 12, 0.9))
    return np.asarray((138, 124, 100) + 40 * np.tanh(2 * light) + np.tanh(2 * tint) * (16, 2, -14) + 7 * fine, "f4")


class Recording:
    """`moves` are on the ground, and masks and keypoints in the picture. `view`, the camera's path, joins the two."""

    def __init__(self, scene: Scene = Scene(), view: View | None = None) -> None:
        self.scene, self.moves = scene, swim(scene)
        self.view, self._shape = view or film(scene, self.moves), (scene.size, scene.size * scene.dishes)
        self.names = [f"{KIND}{number + 1}" for number in range(scene.count)]
        parts = [Label(name=name, role="part", part_of=KIND) for name in ("head", "mantle")]
        self.labels = parts if scene.parts else [Label(name=KIND)]
        rng = np.random.default_rng([scene.seed, 1])
        self._floor, self._corner = self._draw_ground(self._draw_floor(rng))
        self._skins = [self._draw_skins(number if scene.distinct else 0) for number in range(scene.count)]
        self._phases = rng.uniform(0, 2 * math.pi, scene.count)
        self._grain = rng.normal(0, 2, (scene.size + 16, self._shape[1], 3)).astype(np.float32)
        bar = Mask(round(scene.size * 0.62), 0, np.ones((scene.size, round(1.3 * scene.length)), bool))
        self._cover = union([bar] * scene.occluder + [self._rock(frame) for frame in scene.hidden])

    def _rock(self, frame: int) -> Mask:
        radius = math.ceil(self._reach(frame)) + 2
        x, y = (round(axis[frame, 0]) - radius for axis in (self.moves.x, self.moves.y))
        return Mask(x, y, np.hypot(*np.mgrid[-radius : radius + 1, -radius : radius + 1]) <= radius)

    def _reach(self, frame: int) -> float:
        return (1.15 if self.scene.arms else 0.62) * self.scene.length_at(frame)

    def _draw_ground(self, dishes: np.ndarray) -> tuple[np.ndarray, complex]:
        """All that the camera ever sees, and where its first pixel lies."""
        height, width = self._shape
        corners = np.array([[0], [width - 1], [1j * (height - 1)], [complex(width - 1, height - 1)]])
        seen = self.view.on_ground(np.arange(self.scene.frames), corners)
        left, top = (max(0, math.ceil(-axis.min())) for axis in (seen.real, seen.imag))
        right, bottom = max(0, math.ceil(seen.real.max()) + 1 - width), max(0, math.ceil(seen.imag.max()) + 1 - height)
        if self.scene.textured or self.scene.camouflage:
            rng = np.random.default_rng([self.scene.seed, 4])
            return _gravel(rng, top + height + bottom, left + width + right, self.scene.length), -complex(left, top)
        return cv2.copyMakeBorder(dishes, top, bottom, left, right, cv2.BORDER_REPLICATE), -complex(left, top)

    def _seen(self, frame: int, ground: np.ndarray, corner: complex, sampling: int) -> np.ndarray:
        """A picture that lies on the ground with its first pixel at `corner`, as the camera sees it."""
        shift, factor = self.view.offset[frame] - corner, self.view.factor[frame]
        matrix = np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])
        if shift == 0 and factor == 1 and ground.shape[:2] == self._shape:
            return ground
        edge = cv2.BORDER_CONSTANT if sampling == cv2.INTER_NEAREST else cv2.BORDER_REPLICATE
        return cv2.warpAffine(ground, matrix, self._shape[::-1], flags=sampling | cv2.WARP_INVERSE_MAP, borderMode=edge)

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
        if match := self.scene.camouflage:
            length = self.scene.length
            gravel = cv2.resize(_gravel(rng, math.ceil(0.3 * length), math.ceil(length), length), (SKIN, SKIN))
            body = [skin + match * (gravel - skin) for skin in body]
        return [np.where(eyes, 25, skin).astype(np.float32) for skin in body]

    def _skin(self, frame: int, animal: int) -> np.ndarray:
        skin, start = self._skins[animal][int(self.moves.banded[frame, animal])], self.scene.darkens_at
        if start is None:
            return skin
        dark = np.clip(3 * (frame - start) / self.scene.fps, 0, 1)
        return np.asarray(0.3 * (skin - skin.mean(axis=(0, 1))) + PALE + dark * np.subtract(DARK, PALE), np.float32)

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
        places = body * self.scene.length_at(frame) * np.exp(1j * moves.heading[frame, animal])
        places = self.view.in_picture(frame, places + (moves.x[frame, animal] + 1j * moves.y[frame, animal]))
        names = "tip", "left eye", "right eye", "tail"
        return {name: (place.real, place.imag) for name, place in zip(names, places.tolist(), strict=True)}

    def _arms(self, frame: int, animal: int, along: np.ndarray, across: np.ndarray, pixel: float) -> np.ndarray:
        """How far inside an arm each point is. Lengths, that of a `pixel` too, are in body lengths."""
        scene, out = self.scene, (along - ARM_ROOT) / (ARM_TIP - ARM_ROOT)
        fan = ((np.arange(scene.arms) + 0.5) / scene.arms * 2 - 1)[:, None, None]
        beat = 2 * math.pi * 0.7 * frame / scene.fps + self._phases[animal]
        middle = fan * (0.04 + 0.26 * out) + 0.05 * out * np.sin(beat + 4 * out + 2 * fan)
        half_width = np.maximum(scene.arm_width / 2 * (1 - 0.5 * out), 0.75 * pixel)
        return np.where((out >= 0) & (out <= 1), (half_width - np.abs(across - middle)).max(axis=0), -1)

    def frame(self, frame: int) -> tuple[Image, dict[ObjectKey, Mask]]:
        scene, moves, (height, width) = self.scene, self.moves, self._shape
        picture = self._seen(frame, self._floor, self._corner, cv2.INTER_CUBIC) + self._grain[frame * 7 % 16 :][:height]
        factor, masks = self.view.factor[frame], dict[ObjectKey, Mask]()
        length, reach = scene.length_at(frame) / abs(factor), self._reach(frame) / abs(factor)
        for animal, name in enumerate(self.names):
            place = self.view.in_picture(frame, moves.x[frame, animal] + 1j * moves.y[frame, animal])
            x, y, heading = place.real, place.imag, moves.heading[frame, animal] - np.angle(factor)
            x0, y0, x1, y1 = np.clip([x - reach, y - reach, x + reach, y + reach], 0, [width, height] * 2).astype(int)
            if x0 == x1 or y0 == y1:
                continue
            rows, columns = np.mgrid[y0:y1, x0:x1]
            body = (columns - x + 1j * (rows - y)) * np.exp(-1j * heading) / length
            stretch = self.elongation(frame, animal)
            along = body.real / stretch
            across = (body.imag - self.sway(frame, animal, np.clip(along, -0.5, 0.5))) * stretch
            inside = np.where(np.abs(along) < 0.5, np.interp(along, _ALONG, _HALF_WIDTH) - np.abs(across), -1)
            if scene.arms:
                inside = np.maximum(inside, self._arms(frame, animal, along, across, 1 / length))
            skin_x, skin_y = ((np.array([along, across / 0.3]) + 0.5) * (SKIN - 1)).astype(np.float32)
            skin = self._skin(frame, animal)
            colour = cv2.remap(skin, skin_x, skin_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            cover = np.clip(inside * length + 0.5, 0, 1)[..., None] * (1 - scene.transparency)
            picture[y0:y1, x0:x1] += cover * (colour - picture[y0:y1, x0:x1])
            masks = _hidden_by(masks, Mask.trimmed(inside > 0, int(x0), int(y0)))
            regions = [along > NECK, along <= NECK] if scene.parts else [True]
            for label, region in zip(self.labels, regions, strict=True):
                if mask := Mask.trimmed((inside > 0) & region, int(x0), int(y0)):
                    masks[ObjectKey(label.name, name)] = mask
        if over := self._cover:
            over = Mask.trimmed(self._seen(frame, over.pixels.view("u1"), complex(over.x0, over.y0), cv2.INTER_NEAREST))
        if over:
            shapes.paint(picture, over, (90, 104, 112))
        return np.clip(picture, 0, 255).astype(np.uint8), _hidden_by(masks, over)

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
