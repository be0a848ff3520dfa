"""One video's animals within its trial window: what every analysis starts from."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from octron_engine import __version__
from octron_engine.settings import Settings
from octron_engine.trajectories.kinematics import size
from octron_engine.video.reader import frame_times
from storage import derived, lake, results
from storage.detections import Segmentation
from storage.errors import UserError
from storage.labels import Label
from storage.masks import Mask, union
from storage.project import Project
from storage.setups import read_setup
from storage.videos import Video

PAUSE_S = 0.5  # A longer wait between two frames, and over 2.5 times the usual, is a gap in the recording.
FLICKER_S = 0.5
Measure = tuple[str, str, str | None, float, str]  # individual, measure, detail, value, unit


@dataclass(frozen=True)
class Body:
    """The labels that make up one kind of animal: its largest first and, if it has parts, its head last."""

    kind: str
    labels: tuple[Label, ...]


def _identity_changes(rows: pd.DataFrame, joined: np.ndarray) -> np.ndarray:
    """Which steps are leaps to where another animal just was, or there and straight back. Other leaps are darts."""
    place, frame, length = rows.filter(["x", "y", "z"]).to_numpy(), rows.frame.to_numpy(), rows.length.to_numpy()
    moves, changes = size(np.diff(place, axis=0)), np.zeros_like(joined)
    usual = np.quantile(moves[joined], 0.95) if joined.any() else 0
    leaps = np.flatnonzero(joined & (moves > np.maximum(2 * length[1:], 6 * usual)))
    if not len(leaps):
        return changes
    before = np.flatnonzero(np.isin(frame, frame[leaps]))
    by_frame = pd.Series(before).groupby(frame[before]).agg(list)
    for leap, following in zip(leaps, np.append(leaps[1:], leaps[-1]), strict=True):
        changes[leap] |= (size(place[by_frame[frame[leap]]] - place[leap + 1]) < length[leap]).any()
        soon = joined[leap:following].all() and rows.time_s[following] - rows.time_s[leap] <= FLICKER_S
        if soon and math.dist(place[following + 1], place[leap]) < length[leap]:
            changes[[leap, following]] = True
    return changes


def _heights(project: Project, video: Video) -> np.ndarray:
    """z for each row of the tracks. A gap that a person filled has only x and y, so z is put on the same line."""
    rows = results.read_tracks(project, video, ["time_s", "individual", "z", "interpolated"]).to_pandas()
    z = rows.z.to_numpy(float, copy=True)
    for name, gap in rows[rows.interpolated].groupby("individual"):
        if len(seen := rows[(rows.individual == name) & rows.z.notna()]):
            z[gap.index] = np.interp(gap.time_s, seen.time_s, seen.z)
    return z


def _body_lengths(project: Project, video: Video) -> dict[str, float]:
    """In 3D, the usual diagonal of the box around an animal's keypoints. A single point has no length.

    The boxes of the tracks will not do: they are flat, and in whole units, which may be metres.
    """
    points = lake.read(lake.part(project, "keypoints", video), ["individual", "frame", "x", "y", "z"])
    frames = points.to_pandas(strings_to_categorical=True).groupby(["individual", "frame"], observed=True)
    diagonals = ((frames.max() - frames.min()) ** 2).sum(axis=1) ** 0.5
    return dict(diagonals[diagonals > 0].groupby("individual", observed=True).median())


def body_masks(segmentation: Segmentation, rows: pd.DataFrame) -> Iterator[Mask]:
    """The whole body's mask for each of a trial's rows, which must be in order of frame and not interpolated."""
    segmentation.require_masks()
    detections = rows.filter(regex=r"^detection\d").to_numpy(float)
    stream = segmentation.masks(detections[~np.isnan(detections)].astype(np.int64))
    for count in (~np.isnan(detections)).sum(axis=1):
        mask = next(stream) if count == 1 else union(next(stream) for _ in range(count))
        assert mask
        yield mask


class Trial:
    """`rows` has one row for each animal and frame in which all its parts are seen, by individual and then time."""

    def __init__(self, project: Project, video: Video, analysis: str) -> None:
        self.project, self.video = project, video
        with results.steady(project, video):
            self.made_from, self.setup = derived.inputs(project, video, analysis), read_setup(project, video)
            segmentation = results.current_segmentation(project, video)
            columns = ["frame", "time_s", "label", "individual", "arena", "x", "y", "area", "x0", "y0", "x1", "y1"]
            tracks = results.read_tracks(project, video, [*columns, "interpolated", "detection"])
            self._lengths = None
            if self.setup.is_3d:
                tracks = tracks.append_column("z", pa.array(_heights(project, video)))
                self._lengths = _body_lengths(project, video)
        assert segmentation
        self.segmentation: Segmentation = segmentation
        self.rate = video.fps / segmentation.run.stride  # Tracked frames a second.
        self.start_s, self.stop_s = self.setup.window(video)
        # Times are compared a hair early, so that a frame at exactly 2 s is not lost to rounding.
        inside = (pc.field("time_s") >= self.start_s - 1e-9) & (pc.field("time_s") < self.stop_s - 1e-9)
        self._tracks = tracks.filter(inside).to_pandas(strings_to_categorical=True)

    @cached_property
    def bodies(self) -> dict[str, Body]:
        areas, kinds = self._tracks.groupby("label", observed=True).area.mean(), dict[str, list[Label]]()
        for label in self.segmentation.run.labels:
            if label.role != "scenery" and label.name in areas:
                kinds.setdefault(label.kind, []).append(label)
        bodies = {}
        for kind, labels in kinds.items():
            whole = [label for label in labels if label.role == "animal"]
            parts = sorted(labels, key=lambda label: ("head" in label.name.lower(), -areas[label.name]))
            bodies[kind] = Body(kind, tuple(whole or parts))
        return bodies

    def kind(self, wanted: str | None) -> str:
        if wanted not in (None, *self.bodies) or not self.bodies:
            raise UserError(f"{self.video.name} has no {wanted or 'animal'} within its trial window.")
        return wanted or next(iter(self.bodies))

    @cached_property
    def rows(self) -> pd.DataFrame:
        """frame, time_s, individual, kind, arena, x, y, area, extent, heading, interpolated, stretch and duration_s.

        In 3D there is also z.
        """
        tables = [self._animals(body) for body in self.bodies.values()] or [self._animals(None)]
        rows = pd.concat(tables, ignore_index=True) if len(tables) > 1 else tables[0]
        rows["individual"] = rows.individual.cat.remove_unused_categories()
        rows = rows.take(np.lexsort((rows.frame, rows.individual.cat.codes))).reset_index(drop=True)
        stride, times = self.segmentation.run.stride, frame_times(self.project, self.video)
        spans = np.diff(times[::stride], append=self.video.duration_s)
        paused = spans > max(PAUSE_S, 2.5 * np.median(spans))
        step, who = rows.frame.to_numpy() // stride, rows.individual.cat.codes.to_numpy()
        rows["duration_s"] = np.minimum(np.where(paused, np.median(spans), spans)[step], self.stop_s - rows.time_s)
        rows["length"] = rows.groupby("individual", observed=True).extent.transform("median")
        if self._lengths is not None:
            rows["length"] = rows.individual.astype(object).map(self._lengths).astype(float)
        joined = (np.diff(who) == 0) & (np.diff(step) == 1) & ~paused[step[:-1]]
        joined &= ~_identity_changes(rows, joined)
        rows["stretch"] = np.concatenate([[0], np.cumsum(~joined)])[: len(rows)]
        return rows

    def _animals(self, body: Body | None) -> pd.DataFrame:
        tracks, names = self._tracks, [label.name for label in body.labels] if body else [None]
        main = tracks[tracks.label == names[0]]
        rows = main.drop(columns=["label", "detection"]).reset_index(drop=True)
        rows["heading"], rows["detection0"] = np.nan, main.detection.to_numpy()
        for number, name in enumerate(names[1:], 1):
            part = rows[["individual", "frame"]].merge(tracks[tracks.label == name], "left", ["individual", "frame"])
            rows["heading"] = np.arctan2(part.y - main.y.to_numpy(), part.x - main.x.to_numpy())
            rows[["x", "y", "area"]] = rows[["x", "y", "area"]] + part[["x", "y", "area"]]
            for column, extreme in (("x0", np.minimum), ("y0", np.minimum), ("x1", np.maximum), ("y1", np.maximum)):
                rows[column] = extreme(rows[column], part[column])
            rows["interpolated"] |= part.interpolated.eq(True)
            rows[f"detection{number}"] = part.detection
        rows[["x", "y"]] /= len(names)
        rows["extent"] = np.hypot(rows.pop("x1") - rows.pop("x0") + 1, rows.pop("y1") - rows.pop("y0") + 1)
        rows["kind"] = pd.Categorical.from_codes(
            np.full(len(rows), list(self.bodies).index(body.kind) if body else 0), list(self.bodies)
        )
        return rows[rows.filter(["x", "z"]).notna().all(axis=1)]

    def masks(self, rows: pd.DataFrame) -> Iterator[Mask]:
        return body_masks(self.segmentation, rows)

    def observed(self, kind: str | None = None) -> pd.DataFrame:
        """The rows that have masks, in order of frame. They keep their index into `rows`."""
        rows = self.rows[~self.rows.interpolated & ((self.rows.kind == kind) | (kind is None))]
        return rows.sort_values("frame", kind="stable")

    def measure_columns(self, measures: Sequence[Measure]) -> dict[str, Any]:
        table = pd.DataFrame(measures, columns=["individual", "measure", "detail", "value", "unit"])
        arenas = self.rows.drop_duplicates("individual").set_index("individual").arena.astype(object)
        return {**table, "arena": table.individual.map(arenas.to_dict()).astype(object)}

    def store(self, tables: Mapping[str, Mapping[str, Any]], settings: Settings) -> None:
        derived.write(self.project, self.video, tables, self.made_from, settings.model_dump_json(), __version__)
