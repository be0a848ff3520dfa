"""YOLO's segmentation labels: a class and one polygon a line."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import yaml
from scipy.spatial import KDTree

from octron_engine.core import shapes
from octron_engine.formats.datasets import LabelledFile, Outlined
from storage.errors import UserError
from storage.masks import Mask
from storage.videos import files_of


def outline(mask: Mask) -> np.ndarray:
    """One (n, 2) polygon for the whole mask. Holes and separate pieces hang on bridges of no width."""
    contours, _ = cv2.findContours(
        shapes.as_bytes(mask), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE, offset=(mask.x0, mask.y0)
    )
    path, *others = sorted((contour[:, 0] for contour in contours), key=len, reverse=True)
    while others:  # Nearest first, which keeps the bridges short.
        tree = KDTree(path)
        reaches = [tree.query(ring) for ring in others]
        nearest = min(range(len(others)), key=lambda number: reaches[number][0].min())
        start = int(reaches[nearest][0].argmin())
        at, ring = reaches[nearest][1][start], np.roll(others.pop(nearest), -start, axis=0)
        path = np.concatenate([path[: at + 1], ring, ring[:1], path[at:]])
    return path if len(path) >= 3 else np.repeat(path, 3, axis=0)


def label_line(number: int, mask: Mask, width: int, height: int) -> str:
    points = (outline(mask) + 0.5) / (width, height)
    return " ".join([str(number), *(f"{value:.6f}" for value in points.ravel())])


def read_yolo(path: Path) -> list[LabelledFile]:
    """A dataset by its YAML file. Its own `path` is often another computer's, so folders beside the file come first."""
    try:
        about = yaml.safe_load(path.read_bytes())
        names = about["names"] if isinstance(about["names"], dict) else dict(enumerate(about["names"]))
        parts = [about[part] for part in ("train", "val", "test") if about.get(part)]
        parts = [
            str(each).replace("\\", "/") for part in parts for each in (part if isinstance(part, list) else [part])
        ]
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise UserError(f"{path.name} cannot be read as a YOLO dataset ({type(error).__name__}: {error}).") from None
    if "kpt_shape" in about:
        raise UserError(f"{path.name} is a dataset of keypoints. Only YOLO's segmentation datasets can be imported.")
    pictures: list[Path] = []
    for part in parts:
        places = [
            path.parent / part,
            path.parent / part.removeprefix("../"),
            path.parent / str(about.get("path")) / part,
        ]
        if (folder := next((place for place in places if place.is_dir()), None)) is None:
            raise UserError(f"{path.name} names the folder {part}, which was not found.")
        for inside in sorted(folder.resolve().glob("**/")):
            pictures += files_of(inside)
    return [LabelledFile(picture, partial(_masks, _label_file(picture), names)) for picture in dict.fromkeys(pictures)]


def _label_file(picture: Path) -> Path:
    before, found, after = picture.as_posix().rpartition("/images/")
    return (Path(f"{before}/labels/{after}") if found else picture).with_suffix(".txt")


def _masks(path: Path, names: dict[int, str], width: int, height: int) -> Iterator[Outlined]:
    """A picture with no label file is all background."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines() if path.is_file() else []
    for number, line in ((number, line.split()) for number, line in enumerate(lines, 1) if line.strip()):
        try:
            label, corners = str(names[int(line[0])]), np.array(line[1:], float).reshape(-1, 2)
            if len(corners) < 3 or not (np.abs(corners - 0.5) < 1).all():
                raise ValueError
        except (ValueError, KeyError):
            raise UserError(
                f"{path.name}, line {number}, is not a known class and an outline. Boxes cannot be used."
            ) from None
        corners = np.round(np.clip(corners * (width, height) - 0.5, 0, (width - 1, height - 1)))
        if mask := shapes.polygon(corners, width, height):
            yield label, None, mask
