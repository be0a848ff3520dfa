"""YOLO's segmentation labels: a class and one polygon a line."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import yaml
from scipy.spatial import KDTree

from octron_engine.core import shapes
from octron_engine.formats.datasets import LabelledFile, LabelledFrame, Outlined
from storage.errors import UserError
from storage.masks import Mask
from storage.videos import files_of

SPLITS = ("train", "val", "test")


def outline(mask: Mask) -> np.ndarray:
    """One (n, 2) polygon for the whole mask. Holes and separate pieces hang on bridges of no width."""
    corner = mask.x0, mask.y0
    contours, _ = cv2.findContours(shapes.as_bytes(mask), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE, offset=corner)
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
    """A label file's line for one mask of class `number`, in a picture of this size in pixels."""
    points = (outline(mask) + 0.5) / (width, height)
    return " ".join([str(number), *(f"{value:.6f}" for value in points.ravel())])


def read_yolo(path: Path) -> list[LabelledFile]:
    """A dataset by its YAML file. Its own `path` is often another computer's, so folders beside the file come first."""
    try:
        about = yaml.safe_load(path.read_bytes())
        names = about["names"] if isinstance(about["names"], dict) else dict(enumerate(about["names"]))
        parts = [str(each).replace("\\", "/") for part in SPLITS if about.get(part) for each in np.ravel(about[part])]
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path.name} cannot be read as a YOLO dataset ({type(error).__name__}: {error}).") from None
    if "kpt_shape" in about:
        raise UserError(f"{path.name} is a dataset of keypoints. Only YOLO's segmentation datasets can be imported.")
    pictures: list[Path] = []
    for part in parts:
        places = [path.parent / own for own in (part, part.removeprefix("../"), Path(str(about.get("path")), part))]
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
            place = f"{path.name}, line {number}"
            raise UserError(f"{place}, is not a known class and an outline. Boxes cannot be used.") from None
        corners = np.round(np.clip(corners * (width, height) - 0.5, 0, (width - 1, height - 1)))
        if mask := shapes.polygon(corners, width, height):
            yield label, None, mask


def write_yolo(folder: Path, labels: list[str], splits: Mapping[str, Iterable[LabelledFrame]]) -> None:
    """Fill the folder with `images`, `labels` and `dataset.yaml`. The first split stands in for a missing one."""
    for split, frames in splits.items():
        (folder / "labels" / split).mkdir(parents=True)
        for own in frames:
            size = own.video.width, own.video.height
            lines = [label_line(labels.index(label), mask, *size) for label, _, mask in own.masks]
            _label_file(own.save(folder / "images" / split)).write_text("\n".join(lines), encoding="utf-8")
    places = {split: f"images/{split}" for split in splits}
    about = dict.fromkeys(("train", "val"), next(iter(places.values()))) | places | {"names": dict(enumerate(labels))}
    (folder / "dataset.yaml").write_text(yaml.safe_dump(about, allow_unicode=True), encoding="utf-8")
