"""Results in Python: tables as DataFrames, and masks as arrays."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from octron_engine.core import shapes
from octron_engine.exchange.bundle import open_project_or_bundle
from octron_engine.tables import sql
from storage import results
from storage.detections import Segmentation
from storage.errors import UserError
from storage.masks import Mask
from storage.videos import find_video

__all__ = ["Masks", "Results", "UserError"]


class Masks:
    """One individual's masks as a (frames, height, width) array of booleans, read only as it is indexed.

    `seen` lists the frames that have a mask; the others are all False.
    """

    def __init__(self, segmentation: Segmentation, rows: pd.DataFrame) -> None:
        video = segmentation.video
        self.shape, self.dtype = (video.frame_count, video.height, video.width), np.dtype(bool)
        self._segmentation, self._rows, self.seen = segmentation, rows, rows.frame.unique()

    def __len__(self) -> int:
        return self.shape[0]

    def crops(self, frames: Any = None) -> Iterator[tuple[int, Mask]]:
        """(frame, mask) in order, each mask as a tight crop: `pixels`, with its corner at `x0`, `y0`."""
        rows = self._rows if frames is None else self._rows[self._rows.frame.isin(frames)]
        return zip(rows.frame.tolist(), self._segmentation.masks(rows.detection.to_numpy(np.int64)), strict=True)

    def __getitem__(self, key: Any) -> np.ndarray:
        first, *rest = key if isinstance(key, tuple) else (key,)
        frames = np.arange(len(self))[first]
        pixels = np.zeros((frames.size, *self.shape[1:]), bool)
        for frame, mask in self.crops(frames.ravel()):
            for at in np.flatnonzero(frames == frame):
                shapes.paint(pixels[at], mask, True)
        if first is not Ellipsis:  # From here on it counts among the frames that were read.
            first = slice(None) if isinstance(first, slice) else np.arange(frames.size).reshape(frames.shape)
        return pixels[(first, *rest)]


class Results:
    """A project folder or results bundle, with its review edits applied. A mistake raises `UserError`."""

    def __init__(self, path: str | Path) -> None:
        self.project = open_project_or_bundle(path)

    def sql(self, query: str, *parameters: object) -> pd.DataFrame:
        """Any query over the views. Each `?` in it takes one of the parameters."""
        return sql.query(self.project, query, parameters, warn=warnings.warn).to_pandas()

    def _view(self, view: str, order: str, video: str | None) -> pd.DataFrame:
        if video is None:
            return self.sql(f"select * from {view} order by video, {order}")
        return self.sql(f"select * from {view} where video = ? order by {order}", find_video(self.project, video).name)

    def videos(self) -> pd.DataFrame:
        return self.sql("select * from videos")

    def tracks(self, video: str | None = None) -> pd.DataFrame:
        return self._view("tracks", "frame, individual, label", video)

    def keypoints(self, video: str | None = None) -> pd.DataFrame:
        return self._view("keypoints", "frame, individual, keypoint", video)

    def events(self, video: str | None = None) -> pd.DataFrame:
        return self._view("events", "start_frame", video)

    def masks(self, video: str, individual: str, label: str | None = None) -> Masks:
        """Of all the individual's parts together, or of one `label`."""
        found = find_video(self.project, video)
        with results.steady(self.project, found):
            rows = results.read_tracks(self.project, found, ["frame", "label", "individual", "detection"]).to_pandas()
            segmentation = results.current_segmentation(self.project, found)
        rows = rows[(rows.individual == individual) & ((rows.label == label) | (label is None))].dropna()
        if segmentation is None or rows.empty:
            raise UserError(f"{found.name} has no masks of {individual}{f' as {label}' if label else ''}.")
        segmentation.require_masks()
        return Masks(segmentation, rows)
