"""Where a video's animals are. Every analysis, interaction, 3D step and export takes its positions from here."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from octron_engine.core.geometry import norms
from octron_engine.core.palette import in_order
from octron_engine.trajectories.poses import read_poses
from octron_engine.video.reader import frame_times
from storage import lake, results
from storage.derived import settings_of
from storage.detections import Segmentation
from storage.errors import UserError
from storage.keypoints import Pose
from storage.labels import Label
from storage.masks import Mask, union
from storage.project import Project
from storage.setups import read_setup
from storage.tracked import CLEANED, Cleaning, result_of
from storage.videos import Video

PAUSE_S = 0.5  # A longer wait between two frames, and over 2.5 times the usual, is a gap in the recording.
FLICKER_S = 0.5  # A leap that is taken back within this time was a slip of identity, not a movement.
LEAP_LENGTHS, LEAP_STEPS = 2, 6  # A leap is over this many body lengths, and this many of the usual fast steps.
CENTRE = "centre"
COLUMNS = [
    "frame",
    "time_s",
    "label",
    "individual",
    "arena",
    "x",
    "y",
    "area",
    "confidence",
    "x0",
    "y0",
    "x1",
    "y1",
    "interpolated",
    "detection",
]


@dataclass(frozen=True)
class Body:
    """The labels that make up one kind of animal: its largest first and, if it has parts, its head last."""

    kind: str
    labels: tuple[Label, ...]


def _identity_changes(rows: pd.DataFrame, joined: np.ndarray) -> np.ndarray:
    """Which steps are leaps to where another animal just was, or there and straight back. Other leaps are darts."""
    place, frame, length = rows.filter(["x", "y", "z"]).to_numpy(), rows.frame.to_numpy(), rows.length.to_numpy()
    moves, changes = norms(np.diff(place, axis=0)), np.zeros_like(joined)
    usual = np.quantile(moves[joined], 0.95) if joined.any() else 0
    leaps = np.flatnonzero(joined & (moves > np.maximum(LEAP_LENGTHS * length[1:], LEAP_STEPS * usual)))
    if not len(leaps):
        return changes
    before = np.flatnonzero(np.isin(frame, frame[leaps]))
    by_frame = pd.Series(before).groupby(frame[before]).agg(list)
    for leap, following in zip(leaps, np.append(leaps[1:], leaps[-1]), strict=True):
        changes[leap] |= (norms(place[by_frame[frame[leap]]] - place[leap + 1]) < length[leap]).any()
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
    """The whole body's mask for each of some `Trajectories.rows`, in order of frame and none interpolated."""
    segmentation.require_masks()
    detections = rows.filter(regex=r"^detection\d*$").to_numpy(float)
    stream = segmentation.masks(detections[~np.isnan(detections)].astype(np.int64))
    for count in (~np.isnan(detections)).sum(axis=1):
        mask = next(stream) if count == 1 else union(next(stream) for _ in range(count))
        assert mask
        yield mask


def _within(times: np.ndarray, start_s: float, stop_s: float) -> np.ndarray:
    """Times are compared a hair early, so that a frame at exactly 2 s is not lost to rounding."""
    return (times >= start_s - 1e-9) & (times < stop_s - 1e-9)


def in_trial(project: Project, video: Video) -> np.ndarray:
    """(frames,) booleans: which frames lie in the trial window."""
    return _within(frame_times(project, video), *read_setup(project, video).window(video))


class Trajectories:
    """A video's tracks with their edits, in pixels or, in 3D, the calibration's unit.

    `tracks` has the stored rows, one for each mask, and `rows` has whole animals. Both keep to the trial window unless
    `whole`. Poses have a place for every frame. Without `filled`, only what was seen is given.
    """

    def __init__(
        self, project: Project, video: Video, whole: bool = False, filled: bool = True, columns: list[str] = COLUMNS
    ) -> None:
        self.project, self.video, self.filled = project, video, filled
        with results.steady(project, video):
            self.segmentation, self.setup = result_of(project, video), read_setup(project, video)
            tracks = results.read_tracks(project, video, columns)
            if self.setup.is_3d and "z" not in columns:
                tracks = tracks.append_column("z", pa.array(_heights(project, video)))
        self.cleaning: Cleaning = settings_of(project, CLEANED)
        self.stride = self.segmentation.run.stride
        self.rate = video.fps / self.stride  # Tracked frames a second.
        self.start_s, self.stop_s = (0.0, video.duration_s) if whole else self.setup.window(video)
        wanted = _within(tracks["time_s"].to_numpy(), self.start_s, self.stop_s)
        tracks = tracks.filter(wanted if filled else wanted & ~tracks["interpolated"].to_numpy())
        self.tracks: pd.DataFrame = tracks.to_pandas(strings_to_categorical=True)

    @cached_property
    def bodies(self) -> dict[str, Body]:
        areas, kinds = self.tracks.groupby("label", observed=True).area.mean(), dict[str, list[Label]]()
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
        """This kind of animal, by default the first, having checked that there is one."""
        if wanted not in (None, *self.bodies) or not self.bodies:
            raise UserError(f"{self.video.name} has no {wanted or 'animal'} within its trial window.")
        return wanted or next(iter(self.bodies))

    @cached_property
    def rows(self) -> pd.DataFrame:
        """One row for each animal and frame in which all its parts are seen, by individual and then time.

        x, y and, in 3D, z are midway between the parts, and `confidence` is that of the least sure. `heading` is in
        radians from body to head, `extent` the diagonal of the box and `length` the animal's median extent. Rows of one
        `stretch` have no gap or change of identity between them, and each stands for `duration_s`.
        """
        tables = [self._animals(body) for body in self.bodies.values()] or [self._animals(None)]
        rows = pd.concat(tables, ignore_index=True) if len(tables) > 1 else tables[0]
        rows["individual"] = rows.individual.cat.remove_unused_categories()
        rows = rows.take(np.lexsort((rows.frame, rows.individual.cat.codes))).reset_index(drop=True)
        stride, times = self.stride, frame_times(self.project, self.video)
        spans = np.diff(times[::stride], append=self.video.duration_s)
        paused = spans > max(PAUSE_S, 2.5 * np.median(spans))
        step, who = rows.frame.to_numpy() // stride, rows.individual.cat.codes.to_numpy()
        rows["duration_s"] = np.minimum(np.where(paused, np.median(spans), spans)[step], self.stop_s - rows.time_s)
        rows["length"] = rows.groupby("individual", observed=True).extent.transform("median")
        if self.setup.is_3d:
            rows["length"] = rows.individual.astype(object).map(_body_lengths(self.project, self.video)).astype(float)
        joined = (np.diff(who) == 0) & (np.diff(step) == 1) & ~paused[step[:-1]]
        joined &= ~_identity_changes(rows, joined)
        rows["stretch"] = np.concatenate([[0], np.cumsum(~joined)])[: len(rows)]
        return rows

    def _animals(self, body: Body | None) -> pd.DataFrame:
        tracks, names = self.tracks, [label.name for label in body.labels] if body else [None]
        rows = tracks[tracks.label == names[0]].drop(columns="label").reset_index(drop=True)
        rows["heading"], (x, y) = np.nan, (rows.x.to_numpy(copy=True), rows.y.to_numpy(copy=True))
        for number, name in enumerate(names[1:], 1):
            part = rows[["individual", "frame"]].merge(tracks[tracks.label == name], "left", ["individual", "frame"])
            rows["heading"] = np.arctan2(part.y - y, part.x - x)
            rows[["x", "y", "area"]] = rows[["x", "y", "area"]] + part[["x", "y", "area"]]
            for column, extreme in (("x0", np.minimum), ("y0", np.minimum), ("x1", np.maximum), ("y1", np.maximum)):
                rows[column] = extreme(rows[column], part[column])
            rows["confidence"] = np.fmin(rows.confidence, part.confidence)
            rows["interpolated"] |= part.interpolated.eq(True)
            rows[f"detection{number}"] = part.detection
        rows[["x", "y"]] /= len(names)
        rows["extent"] = np.hypot(rows.pop("x1") - rows.pop("x0") + 1, rows.pop("y1") - rows.pop("y0") + 1)
        rows["kind"] = pd.Categorical.from_codes(
            np.full(len(rows), list(self.bodies).index(body.kind) if body else 0), list(self.bodies)
        )
        return rows[rows.filter(["x", "z"]).notna().all(axis=1)]

    def observed(self, kind: str | None = None) -> pd.DataFrame:
        """The rows that have masks, in order of frame. They keep their index into `rows`."""
        rows = self.rows[~self.rows.interpolated & ((self.rows.kind == kind) | (kind is None))]
        return rows.sort_values("frame", kind="stable")

    @cached_property
    def keypoints(self) -> dict[str, Pose]:
        """By individual; empty if the tracks have none."""
        return read_poses(self.project, self.video, self.filled)

    @cached_property
    def individuals(self) -> list[str]:
        """The animals, without scenery."""
        bare = self.segmentation.run.masks or not self.keypoints
        return in_order([*self.keypoints, *(self.rows.individual.unique() if bare else ())])

    def pose(self, individual: str) -> Pose:
        """An animal's keypoints or, if it has none, its position as the one keypoint `centre`."""
        if individual in self.keypoints:
            return self.keypoints[individual]
        rows = self.rows[self.rows.individual == individual]
        return self._dense(rows.kind.iloc[0], (CENTRE,), rows, 0)

    def parts(self, individual: str) -> Pose:
        """The centroid of each of an individual's masks, as a keypoint that is named after its label."""
        rows = self.tracks[self.tracks.individual == individual]
        column, labels = pd.factorize(rows.label.astype(str), sort=True)
        return self._dense(labels[0], tuple(labels), rows, column)

    def _dense(self, label: str, names: tuple[str, ...], rows: pd.DataFrame, column: np.ndarray | int) -> Pose:
        values = np.full((self.video.frame_count, len(names), 4), np.nan)
        values[rows.frame, column] = rows.reindex(columns=["x", "y", "z", "confidence"])
        return Pose(label, names, values[..., :3], values[..., 3])
