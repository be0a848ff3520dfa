"""Training crops: turned, rescaled and relit, with other animals pasted in to teach crossings and new surroundings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np

from octron_engine.core import shapes
from octron_engine.models.compact.design import VOTE_CHANNELS, Design
from octron_engine.models.training import Sample
from octron_engine.video.container import Image

T = TypeVar("T")

ZOOM, ENCODER_ZOOM = 0.17, 0.35  # The log of how much larger or smaller an animal is shown.
UPRIGHT = 0.7  # Share of the encoder's crops that are barely turned: its scenes are often filmed from the side.
ON_ANIMAL, ON_MISTAKE = 0.6, 0.2  # Shares of crops; the rest come from anywhere in a frame.


@dataclass(frozen=True)
class SoftMask:
    """A mask in the working picture: its `cover` of 0 to 255 at `origin`, its centre, and its (2, 2) covariance."""

    label: int
    individual: str
    origin: np.ndarray
    cover: np.ndarray
    centre: np.ndarray
    spread: np.ndarray


@dataclass(frozen=True)
class Example:
    """A frame at working scale. `known` is 255 where the absence of a mask means the absence of an animal."""

    image: Image
    known: np.ndarray
    bodies: list[SoftMask]
    unknown_scenery: list[int]

    @classmethod
    def of(cls, design: Design, sample: Sample, image: Image, unknown: np.ndarray) -> "Example":
        small = design.shrink(image)
        scale = np.array(small.shape[1::-1]) / image.shape[1::-1]
        bodies = []
        for instance in sample.instances:
            mask, margin = instance.mask, math.ceil(2 / design.scale)
            soft = cv2.GaussianBlur(shapes.as_bytes(mask, margin) * np.float32(255), (0, 0), 0.35 / design.scale)
            x0, y0 = np.floor((np.array([mask.x0, mask.y0]) - margin) * scale).astype(int)
            size = np.ceil(soft.shape[::-1] * scale).astype(int) + 1
            cover = shapes.resample(soft, (mask.x0 - margin, mask.y0 - margin), scale, (x0, y0), size)
            m = cv2.moments(shapes.as_bytes(mask), binaryImage=True)
            spread = np.array([[m["mu20"], m["mu11"]], [m["mu11"], m["mu02"]]]) / m["m00"] + 0.1 * np.eye(2)
            centre = (np.array(mask.centroid) + 0.5) * scale - 0.5
            number = design.labels.index(instance.label)
            bodies.append(
                SoftMask(number, instance.individual, np.array([x0, y0]), cover.astype(np.uint8), centre, spread)
            )
        known = cv2.resize((~unknown).astype(np.uint8) * 255, small.shape[1::-1], interpolation=cv2.INTER_NEAREST)
        missing = {key.label for key in sample.missing}
        return cls(small, known, bodies, [n for n in design.scenery if design.labels[n].name in missing])


def _warped(picture: np.ndarray, matrix: np.ndarray, size: int, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
    return cv2.warpAffine(picture, matrix, (size, size), borderMode=border)


class Crops:
    def __init__(self, design: Design, examples: Sequence[Example], rng: np.random.Generator) -> None:
        self.design, self.examples, self.rng = design, examples, rng
        self.mistakes: list[tuple[Example, np.ndarray]] = []
        self._layer_of = {label: layer for layer, labels in enumerate(design.layers) for label in labels}
        self._units = [design.unit(layer) for layer in design.layers]
        by_label: dict[int, list[tuple[Example, SoftMask]]] = {}
        for example in examples:
            for body in example.bodies:
                by_label.setdefault(body.label, []).append((example, body))
        self._by_label = list(by_label.values())
        self._pastable = [bodies for label, bodies in by_label.items() if label in self._layer_of]
        self._cells = np.stack(np.meshgrid(*[np.arange(0, design.crop, 2, dtype=np.float32) + 0.5] * 2))

    def batch(self, count: int) -> list[np.ndarray]:
        """Pixels (n, S, S, 3); masks and their weights (n, labels, S, S); votes and theirs (n, layers, ·, S/2, S/2)."""
        return [np.stack(arrays) for arrays in zip(*(self._crop() for _ in range(count)), strict=True)]

    def _pick(self, options: Sequence[T]) -> T:
        return options[int(self.rng.integers(len(options)))]

    def _transform(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """A random turn, mirror and stretch that takes the point `source` to `target`."""
        angle, zoom = self.rng.uniform(0, 2 * math.pi), ZOOM
        if self.design.encoder:
            zoom = ENCODER_ZOOM
            angle = self.rng.normal(0, 0.15) if self.rng.random() < UPRIGHT else angle
        stretch = np.exp(self.rng.uniform(-zoom, zoom) + self.rng.uniform(-0.08, 0.08, 2))
        stretch[0] *= self._pick((-1, 1))
        linear = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) * stretch
        return np.column_stack([linear, target - linear @ source])

    def _place(self) -> tuple[Example, np.ndarray, bool]:
        draw = self.rng.random()
        if draw < ON_ANIMAL:
            example, body = self._pick(self._pick(self._by_label))
            if body.label in self._layer_of:
                return example, body.centre, True
            return example, body.origin + self.rng.random(2) * body.cover.shape[::-1], False
        if draw < ON_ANIMAL + ON_MISTAKE and self.mistakes:
            return *self._pick(self.mistakes), False
        example = self._pick(self.examples)
        return example, self.rng.random(2) * example.image.shape[1::-1], False

    def _cover(self, body: SoftMask, matrix: np.ndarray) -> np.ndarray:
        shifted = np.column_stack([matrix[:, :2], matrix @ (*body.origin, 1)])
        return _warped(body.cover, shifted, self.design.crop).astype(np.float32) / 255

    def _crop(self) -> tuple[np.ndarray, ...]:
        size, rng = self.design.crop, self.rng
        example, point, on_animal = self._place()
        focus = size / 2 + rng.uniform(-0.2, 0.2, 2) * size
        matrix = self._transform(point, focus)
        image: np.ndarray = _warped(example.image, matrix, size, cv2.BORDER_REPLICATE).astype(np.float32)
        known = _warped(example.known, matrix, size).astype(np.float32) / 255
        near = [body for body in example.bodies if math.dist(body.centre, point) < 1.2 * size + max(body.cover.shape)]
        drawn = [(body, matrix, self._cover(body, matrix)) for body in near]

        pastes = rng.choice(3, p=(0.45, 0.4, 0.15) if on_animal else (0.5, 0.4, 0.1)) if self._pastable else 0
        for _ in range(pastes):
            source, chosen = self._pick(self._pick(self._pastable))
            length = self.design.lengths[chosen.label]
            turn = rng.uniform(0, 2 * math.pi)
            spot = focus + rng.uniform(0.15, 0.9) * length * np.array([math.cos(turn), math.sin(turn)])
            move = self._transform(chosen.centre, spot)
            whole = [b for b in source.bodies if b.individual == chosen.individual and b.label in self._layer_of]
            covers = [self._cover(body, move) for body in whole]
            alpha = np.minimum(sum(covers[1:], covers[0]), 1)
            under = [cover for body, _, cover in drawn if body.label in self._layer_of]
            if any((cover * alpha).sum() > 0.45 * cover.sum() > 20 for cover in under):
                continue
            sprite = _warped(source.image, move, size, cv2.BORDER_REPLICATE).astype(np.float32)
            light = np.clip((image[::4, ::4].mean() + 20) / (sprite[::4, ::4].mean() + 20), 0.7, 1.4) ** rng.random()
            image = cv2.blendLinear(sprite * np.float32(light), image, alpha, 1 - alpha)
            for _, _, cover in drawn:
                cover *= 1 - alpha
            drawn += [(body, move, cover) for body, cover in zip(whole, covers, strict=True)]
            known = np.maximum(known, alpha)

        masks = np.zeros((len(self.design.labels), size, size), np.float32)
        votes = np.zeros((len(self._units), VOTE_CHANNELS, size // 2, size // 2), np.float32)
        voting = np.zeros((len(self._units), 1, size // 2, size // 2), np.float32)
        for body, move, cover in drawn:
            masks[body.label] += cover
            if (layer := self._layer_of.get(body.label)) is not None:
                share = cv2.resize(cover, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
                mine = share > np.maximum(voting[layer, 0], 0.2)
                voting[layer, 0][mine] = share[mine]
                centre = move @ (*body.centre, 1)
                votes[layer, :2][:, mine] = (centre[:, None] - self._cells[:, mine]) / self._units[layer]
                (xx, xy), (_, yy) = move[:, :2] @ body.spread @ move[:, :2].T
                votes[layer, 2:][:, mine] = np.array([[xx - yy], [2 * xy]]) / (xx + yy) / 2
        weights = np.repeat(known[None], len(masks), axis=0)
        weights[example.unknown_scenery] = 0
        return relit(image, rng), np.minimum(masks, 1), weights, votes, voting


def relit(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(height, width, 3) floats of 0 to 255 in random light and contrast, sometimes blurred or noisy."""
    middle = float(image[::4, ::4].mean())
    if rng.random() < 0.15:
        image = cv2.GaussianBlur(image, (3, 3), rng.uniform(0.4, 1.0))
    gain = math.exp(rng.uniform(-0.2, 0.2)) * np.exp(rng.uniform(-0.04, 0.04, 3) * (rng.random() < 0.5))
    contrast = math.exp(rng.uniform(-0.3, 0.2))
    image = cv2.transform(image, np.column_stack([np.diag(gain * contrast), gain * middle * (1 - contrast)]))
    if rng.random() < 0.3:
        image = image + rng.standard_normal((*image.shape[:2], 1), np.float32) * np.float32(rng.uniform(0, 4))
    return np.clip(image, 0, 255, out=image)
