"""Recordings that are still pictures: a TIFF stack, or a folder with a file for each frame."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image as Pillow
from PIL import ImageOps

from storage.errors import UserError
from storage.videos import files_of

CODEC = "pictures"
TIFF = {".tif", ".tiff"}
_SECONDS = {"s": 1, "sec": 1, "ms": 1e-3, "msec": 1e-3, "µs": 1e-6, "us": 1e-6, "min": 60, "h": 3600, "hr": 3600}
_UNREADABLE = (OSError, ValueError, RuntimeError, IndexError, Pillow.DecompressionBombError)


def is_stack(path: Path) -> bool:
    with suppress(*_UNREADABLE), tifffile.TiffFile(path) as file:
        return math.prod(file.series[0].shape) > math.prod(file.pages.first.shape) or len(file.series) > 1
    return False


def _grey_or_rgb(pixels: np.ndarray, axes: str) -> np.ndarray:
    pixels = np.moveaxis(pixels, 0, -1) if axes.startswith("S") else pixels
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]
    return pixels * np.uint8(255) if pixels.dtype == bool else pixels


def _read_picture(path: Path) -> np.ndarray | None:
    """Grey or RGB, upright, at the file's own depth; None if it is damaged."""
    with suppress(*_UNREADABLE):
        if path.suffix.lower() in TIFF:
            with tifffile.TiffFile(path) as file:
                return _page(file.pages.first)
        with Pillow.open(path) as stored:
            picture = ImageOps.exif_transpose(stored)
            return np.asarray(picture if picture.mode[0] in "LIF" and picture.mode != "LA" else picture.convert("RGB"))
    return None


def _page(page: Any) -> np.ndarray:
    pixels, kind = _grey_or_rgb(page.asarray(), page.axes), page.keyframe.photometric
    if kind == tifffile.PHOTOMETRIC.PALETTE and (colours := page.keyframe.colormap) is not None:
        return np.asarray((colours >> 8).astype(np.uint8).T[pixels])
    return ~pixels if kind == tifffile.PHOTOMETRIC.MINISWHITE else pixels


class PictureSequence:
    def __init__(self, path: Path) -> None:
        self._files, self._stack = files_of(path), None
        self._unbroken: np.ndarray | None = None
        if path.is_dir():
            self.count = len(self._files)
            return
        try:
            self._stack = tifffile.TiffFile(path)
            series = self._stack.series[0]
            self.count = len(self._stack.pages)
            if series.is_truncated:  # ImageJ lists only the first picture of a stack past 4 GB.
                self._unbroken = tifffile.memmap(path, mode="r").reshape(-1, *series.keyframe.shape)
                self.count = len(self._unbroken)
        except _UNREADABLE as error:
            raise UserError(f"{path.name} cannot be read as a TIFF stack ({error}).") from error
        if len(axes := [axis for axis in series.axes if axis not in "YXS"]) > 1:
            raise UserError(f"{path.name} has the axes {', '.join(axes)}. Save one channel and plane of it over time.")

    @property
    def fps(self) -> float | None:
        """The rate that ImageJ's or OME's metadata state. ImageJ's `fps` is only a playback speed."""
        if self._stack is None:
            return None
        stated = self._stack.imagej_metadata or {}
        interval, unit = stated.get("finterval"), stated.get("tunit", "s")
        if found := re.search(r'TimeIncrement="([\d.eE+-]+)"', ome := self._stack.ome_metadata or ""):
            interval, unit = float(found[1]), next(iter(re.findall(r'TimeIncrementUnit="(\w+)"', ome)), "s")
        return 1 / (interval * _SECONDS[unit]) if interval and unit in _SECONDS else None

    def read(self, number: int) -> np.ndarray | None:
        if self._stack is None:
            return _read_picture(self._files[number])
        if self._unbroken is not None:
            return _grey_or_rgb(np.array(self._unbroken[number]), self._stack.pages.first.axes)
        with suppress(*_UNREADABLE):
            return _page(self._stack.pages[number])
        return None

    def name(self, number: int) -> str:
        return f"page {number}" if self._stack else self._files[number].name

    def close(self) -> None:
        if self._stack:
            self._stack.close()
