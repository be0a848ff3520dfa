"""Drawing a video's results on its frames."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import pandas as pd
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from octron_engine.analysis.posture import postures
from octron_engine.core.intervals import unbroken
from octron_engine.core.palette import video_colours
from octron_engine.core.progress import Progress
from octron_engine.settings import RenderSettings
from octron_engine.trajectories.loader import COLUMNS, Trajectories
from octron_engine.video.container import Image
from octron_engine.video.index import MAX_SIDE
from octron_engine.video.reader import VideoReader, frame_times
from storage import results
from storage.detections import masks_of
from storage.errors import UserError
from storage.masks import Mask
from storage.project import Project
from storage.videos import Video

Colour = tuple[int, ...]
Shapes = dict[int, list[tuple[Colour, Mask | None, np.ndarray]]]  # By frame: colour, mask and keypoints.
CHUNK = 256
SUBPIXEL = 4  # OpenCV takes coordinates in sixteenths of a pixel.


def _fine(points: np.ndarray) -> np.ndarray:
    return np.round(points * 2**SUBPIXEL).astype(np.int32)


def _dot(image: Image, point: np.ndarray, radius: int, colour: Colour) -> None:
    cv2.circle(image, _fine(point).tolist(), radius << SUBPIXEL, colour, -1, cv2.LINE_AA, SUBPIXEL)


@lru_cache(maxsize=1000)
def _lettering(text: str, colour: Colour, size: int) -> np.ndarray:
    """RGBA. OpenCV's own fonts have no letters beyond ASCII."""
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans-Bold.ttf"), size)
    picture = Pillow.new("RGBA", (round(font.getlength(text)) + 4, round(1.3 * size) + 2), (255, 255, 255, 0))
    ImageDraw.Draw(picture).text((2, 1), text, colour, font, stroke_width=1, stroke_fill="white")
    return np.asarray(picture, np.float32)


def write_on(image: Image, text: str, colour: Colour, x: float, bottom: float, size: int) -> None:
    letters = _lettering(text, colour, size)[: image.shape[0], : image.shape[1]]
    height, width = letters.shape[:2]
    top = int(np.clip(bottom - height, 0, image.shape[0] - height))
    left = int(np.clip(x - width / 2, 0, image.shape[1] - width))
    under = image[top : top + height, left : left + width]
    under[:] = under + (letters[..., :3] - under) * (letters[..., 3:] / 255)


def _tint(image: Image, mask: Mask, colour: Colour) -> None:
    under = image[mask.y0 : mask.y0 + mask.height, mask.x0 : mask.x0 + mask.width]
    under[mask.pixels] = 0.7 * under[mask.pixels] + 0.3 * np.array(colour)
    pixels, corner = mask.pixels.view(np.uint8), (mask.x0, mask.y0)
    outlines, _ = cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=corner)
    cv2.polylines(image, outlines, True, colour)


class Overlay:
    def __init__(self, project: Project, video: Video, settings: RenderSettings, progress: Progress) -> None:
        self.project, self.video, self.settings, self.progress = project, video, settings, progress
        self.times, self._segmentation = frame_times(project, video), results.current_segmentation(project, video)
        rows = Trajectories(project, video, whole=True).tracks if self._segmentation else pd.DataFrame(columns=COLUMNS)
        rows = rows.astype({"individual": str})
        self._owners = rows.dropna(subset="detection").astype({"detection": "int64"}).set_index("detection").individual
        summary = {"x": "mean", "y": "mean", "x0": "min", "y0": "min", "x1": "max", "y1": "max"}
        self.places = rows.groupby(["frame", "individual"], as_index=False).agg(summary)
        colours = video_colours(project, video, self.places.individual)
        self._colours = {who: tuple(bytes.fromhex(colour[1:])) for who, colour in colours.items()}
        self._paths = {
            who: (own.frame.to_numpy(), own[["x", "y", "y0"]].to_numpy())
            for who, own in self.places.groupby("individual")
        }
        lines = postures(project, video, ["frame", "midline"], progress) if settings.midlines else None
        self._midlines = None if lines is None else lines.dropna().groupby("frame")
        self.stride = self._segmentation.run.stride if self._segmentation else 1
        self._weight = max(1, round(max(video.width, video.height) / 800))

    def span(self, start_s: float = 0, stop_s: float = np.inf) -> range:
        """The tracked frames within these times and those of the settings."""
        ends = max(start_s, self.settings.start_s), min(stop_s, self.settings.stop_s or np.inf)
        first, end = np.searchsorted(self.times, np.subtract(ends, 1e-9))
        return range(-(-int(first) // self.stride) * self.stride, int(end), self.stride)

    def pictures(self, frames: range) -> Iterator[tuple[int, Image]]:
        """The bare frames, or blank ones for a recording without its video."""
        if not len(frames):
            raise UserError(f"{self.video.name} lasts {self.video.duration_s:.4g} s, and has no frames in that range.")
        if max(self.video.width, self.video.height) > MAX_SIDE:
            raise UserError(f"The coordinates of {self.video.name} reach past {MAX_SIDE}, too far to be drawn.")
        with ExitStack() as stack:
            if self.video.location:
                pictures = stack.enter_context(VideoReader(self.project, self.video)).frames(frames)
            else:
                pictures = ((n, np.full((self.video.height, self.video.width, 3), 235, np.uint8)) for n in frames)
            for frame, image in pictures:
                self.progress(f"Rendering {self.video.name}", frame - frames.start, frames.stop - frames.start)
                yield frame, image

    def frames(self, frames: range) -> Iterator[tuple[float, Image]]:
        """(seconds from the first, picture)."""
        shapes, loaded = Shapes(), -1
        for frame, bare in self.pictures(frames):
            if frame > loaded and self.settings.masks:
                shapes = self._shapes(frame, loaded := frame + CHUNK)
            image = bare.copy()
            for colour, mask, points in shapes.get(frame, ()):
                if mask:
                    _tint(image, mask, colour)
                for point in points:
                    _dot(image, point, 2 + self._weight, colour)
            self._lines_and_names(image, frame)
            yield self.times[frame] - self.times[frames.start], image

    def _shapes(self, first: int, last: int) -> Shapes:
        if self._segmentation is None:
            return {}
        rows, shapes = self._segmentation.between(first, last), Shapes()
        owners = self._owners.reindex(rows["detection"].to_numpy()).dropna()
        rows = rows.filter(np.isin(rows["detection"].to_numpy(), owners.index))
        masks = masks_of(rows) if self._segmentation.run.masks else [None] * len(rows)
        packed = rows["points"].to_pylist() if "points" in rows.column_names else [None] * len(rows)
        for frame, who, mask, values in zip(rows["frame"].to_pylist(), owners, masks, packed, strict=True):
            points = np.array(values or [], float).reshape(-1, 4)[:, :2]
            shapes.setdefault(frame, []).append((self._colours[who], mask, points[~np.isnan(points[:, 0])]))
        return shapes

    def _lines_and_names(self, image: Image, frame: int) -> None:
        settings = self.settings
        since = np.searchsorted(self.times, self.times[frame] - settings.trail_s)
        if self._midlines is not None and frame in self._midlines.indices:
            for line in (values.reshape(-1, 2) for values in self._midlines.get_group(frame).midline):
                cv2.polylines(image, [_fine(line)], False, (255, 255, 255), self._weight, cv2.LINE_AA, SUBPIXEL)
                _dot(image, line[0], 2 * self._weight, (255, 220, 0))
        for who, (frames, places) in self._paths.items():
            first, end = np.searchsorted(frames, (since, frame + 1))
            if end > first + 1:
                trails = [_fine(places[first + at, :2]) for at in unbroken(frames[first:end], self.stride)]
                cv2.polylines(image, trails, False, self._colours[who], self._weight, cv2.LINE_AA, SUBPIXEL)
            if settings.names and end and frames[end - 1] == frame:
                x, y, top = places[end - 1]
                write_on(image, who, self._colours[who], x, np.fmin(y, top) - 2, 8 + 5 * self._weight)
