"""Where a video's animals are. Every analysis, interaction, 3D step and export takes its positions from here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from octron_engine.core.palette import in_order
from octron_engine.trajectories.camera import FIXED, Camera, camera_of
from octron_engine.trajectories.keypoints import Cleaned, cleaned, least_likelihood, steady_centre, without_scenery
from octron_engine.trajectories.merges import with_merges
from octron_engine.trajectories.poses import read_poses
from octron_engine.trajectories.stretches import AXES, bridged, by_animal, joins, taken, without_slips
from octron_engine.video.reader import frame_times
from storage import results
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
MERGE_BREAK_S = 0.2  # Two animals stay in one mask through a loss of it for this long.
CENTRE = "centre"
COLUMNS = ["frame", "time_s", "label", "individual", "arena", "x", "y", "area", "confidence", "x0", "y0", "x1", "y1"]
COLUMNS += ["interpolated", "detection"]


@dataclass(frozen=True)
class Timeline:
    """`times` has every frame's, and `frames` are the tracked ones in the trial.

    For each tracked frame of the video, `seconds` is how long it stands for and `paused` whether the recording stops
    after it. `step_s` is the usual time between two.
    """

    times: np.ndarray
    frames: range
    seconds: np.ndarray
    paused: np.ndarray
    step_s: float


@dataclass(frozen=True)
class Body:
    """The labels that make up one kind of animal: its largest first and, if it has parts, its head last."""

    kind: str
    labels: tuple[Label, ...]


def body_masks(segmentation: Segmentation, rows: pd.DataFrame) -> Iterator[Mask]:
    """The whole body's mask for each of some `Trajectories.rows`, in order of frame and none interpolated."""
    segmentation.require_masks()
    detections = rows.filter(regex=r"^detection\d*$").to_numpy(float)
    stream = segmentation.masks(detections[~np.isnan(detections)].astype(np.int64))
    for count in (~np.isnan(detections)).sum(axis=1):
        mask = next(stream) if count == 1 else union(next(stream) for _ in range(count))
        assert mask
        yield mask


def view(rows: pd.DataFrame) -> np.ndarray:
    """The `Camera.factor` at each of some `Trajectories.rows`, which lays an arrow in the picture on the background."""
    if "zoom" not in rows:
        return np.ones(len(rows), np.complex64)
    return np.asarray(rows.zoom.to_numpy() * np.exp(1j * rows.turn.to_numpy()))


def check_body_point(segmentation: Segmentation, point: str | None) -> None:
    run = segmentation.run
    known = dict.fromkeys([*(label.name for label in run.labels), *(n for own in run.keypoints.values() for n in own)])
    if point and point not in known:
        raise UserError(f"{segmentation.video.name} has no body point {point}. It has: {', '.join(known)}.")


def _within(times: np.ndarray, start_s: float, stop_s: float) -> np.ndarray:
    """Times are compared a hair early, so that a frame at exactly 2 s is not lost to rounding."""
    return (times >= start_s - 1e-9) & (times < stop_s - 1e-9)


def in_trial(project: Project, video: Video) -> np.ndarray:
    """(frames,) booleans: which frames lie in the trial window."""
    return _within(frame_times(project, video), *read_setup(project, video).window(video))


class Trajectories:
    """A video's tracks with their edits, in pixels or, in 3D, the calibration's unit.

    `tracks` has the stored rows, one for each mask, and `rows` has whole animals, cleaned. Both keep to the trial
    window unless `whole`. Without `filled` nothing is cleaned or filled in: it is all as it was seen and stored.

    What is cleaned is also laid on the background if the `camera` moves. What is stored stays in the picture's pixels.
    """

    def __init__(
        self, project: Project, video: Video, whole: bool = False, filled: bool = True, columns: list[str] = COLUMNS
    ) -> None:
        self.project, self.video, self.filled = project, video, filled
        with results.steady(project, video):
            self.segmentation, self.setup = result_of(project, video), read_setup(project, video)
            tracks = results.read_tracks(project, video, list(dict.fromkeys([*columns, *"z" * self.setup.is_3d])))
        self.cleaning: Cleaning = settings_of(project, CLEANED)
        self.stride = self.segmentation.run.stride
        self.rate = video.fps / self.stride  # Tracked frames a second.
        self.start_s, self.stop_s = (0.0, video.duration_s) if whole else self.setup.window(video)
        wanted = _within(tracks["time_s"].to_numpy(), self.start_s, self.stop_s)
        tracks = tracks.filter(wanted if filled else wanted & ~tracks["interpolated"].to_numpy())
        self.tracks: pd.DataFrame = tracks.to_pandas(strings_to_categorical=True)

    @cached_property
    def camera(self) -> Camera:
        return camera_of(self.project, self.video) if self.filled else FIXED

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
    def clock(self) -> Timeline:
        times = frame_times(self.project, self.video)
        spans = np.diff(times[:: self.stride], append=self.video.duration_s)
        paused = spans > max(PAUSE_S, 2.5 * (usual := float(np.median(spans))))
        inside = np.flatnonzero(_within(times[:: self.stride], self.start_s, self.stop_s)) * self.stride
        frames = range(inside[0], inside[-1] + 1, self.stride) if len(inside) else range(0)
        seconds = np.minimum(np.where(paused, usual, spans), self.stop_s - times[:: self.stride])
        return Timeline(times, frames, seconds, paused, usual)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """One row for each animal and tracked frame in which its place is known, by individual and then time.

        x, y and, in 3D, z are the body point: by default midway between the parts, or amid the keypoints. `confidence`
        is the least sure part's, `heading` is in radians from body to head, `extent` is the diagonal of the box, and
        `length` is the animal's usual extent, NaN if it is one point. A row stands for `duration_s`.

        Outliers are left out, and short gaps are `interpolated`. Animals in one mask have the same number as `shared`,
        and no area. Rows of one `stretch` have no gap or change of identity between them.

        Under a camera that moves, places and sizes are those on the background, and places are NaN if it cannot be
        followed. `heading` stays that in the picture, where the masks are; see `view`.
        """
        rows = self.relative_rows
        return rows.assign(**dict.fromkeys(rows.filter(AXES), np.nan)) if self.camera.withheld else rows

    @cached_property
    def relative_rows(self) -> pd.DataFrame:
        """`rows` with places under any camera, though these may only be compared within one frame."""
        tables = [self._animals(body) for body in self.bodies.values()] or [self._animals(None)]
        rows = by_animal(pd.concat(tables, ignore_index=True) if len(tables) > 1 else tables.pop())
        if not self.filled:
            return rows
        clock, longest, masks = self.clock, self.cleaning.longest_gap_s, self.segmentation.run.masks
        rows = with_merges(self._on_background(rows), self.stride, clock.frames, int(MERGE_BREAK_S / clock.step_s))
        rows["length"] = rows.groupby("individual", observed=True).extent.transform("median")
        if self.segmentation.run.keypoints and (self.cleaning.body_point or not masks):
            rows = self._by_keypoints(rows)
        check_body_point(self.segmentation, self.cleaning.body_point)
        rows = without_slips(rows, clock.step_s)
        rows = bridged(rows, joins(rows, self.stride, clock.paused, clock.step_s, longest), self.stride, clock.times)
        rows["individual"] = rows.individual.cat.remove_unused_categories()
        rows["duration_s"] = clock.seconds[rows.frame.to_numpy() // self.stride]
        return rows

    def _on_background(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Less the rows of frames in which the background was lost."""
        if self.camera.matrices is None:
            return rows
        frames, points = rows.frame.to_numpy(), rows[["x", "y"]].to_numpy(float)
        view = self.camera.factor(frames, points)
        rows[["x", "y"]], rows["turn"], rows["zoom"] = self.camera.place(frames, points), np.angle(view), np.abs(view)
        rows["area"], rows["extent"] = rows.area * rows.zoom**2, rows.extent * rows.zoom
        return taken(rows, np.flatnonzero(rows.zoom.notna()))

    def _pose_on_background(self, pose: Pose) -> Pose:
        if self.camera.matrices is None:
            return pose
        points = pose.points.copy()
        points[..., :2] = self.camera.place(np.arange(len(points))[:, None], points[..., :2])
        return replace(pose, points=points)

    def _by_keypoints(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Rows placed by their cleaned keypoints, less those that have none."""
        axes, point, masks = list(rows.filter(AXES)), self.cleaning.body_point, self.segmentation.run.masks
        place, length = rows[axes].to_numpy(copy=True), rows.length.to_numpy(copy=True)
        for name, at in rows.groupby("individual", observed=True).indices.items():
            if (pose := self.cleaned.get(name)) is None or (masks and point not in pose.names):
                continue
            centres = pose.points[:, pose.names.index(point)] if point in pose.names else steady_centre(pose.points)
            place[at] = centres[(rows.frame.to_numpy()[at] - self.clock.frames.start) // self.stride]
            length[at] = length[at] if masks else pose.length
            time, drawn, known = rows.time_s.to_numpy()[at], rows.interpolated.to_numpy()[at], ~np.isnan(place[at, 0])
            for axis in range(len(axes) if drawn.any() and known.any() else 0):  # Gaps that a person filled.
                place[at[drawn], axis] = np.interp(time[drawn], time[known], place[at[known], axis])
        rows[axes], rows["length"] = place, length
        return taken(rows, np.flatnonzero(~np.isnan(place[:, 0])))

    @cached_property
    def cleaned(self) -> dict[str, Cleaned]:
        """By individual, its keypoints in the frames of `clock.frames`, without those that cannot be trusted."""
        if not self.keypoints:
            return {}
        frames, least = self.clock.frames, self.cleaning.min_confidence
        least = least_likelihood(self.keypoints) if least is None else least
        span = slice(frames.start, frames.stop, frames.step)
        poses = {name: self._pose_on_background(pose) for name, pose in self.keypoints.items()}
        return without_scenery({name: cleaned(pose, span, least) for name, pose in poses.items()})

    @property
    def landmarks(self) -> dict[str, tuple[float, float]]:
        """x, y of each keypoint that is a fixed place and no part of an animal."""
        return {name: place for pose in self.cleaned.values() for name, place in pose.landmarks.items()}

    def _animals(self, body: Body | None) -> pd.DataFrame:
        tracks, names = self.tracks, [label.name for label in body.labels] if body else [None]
        rows = taken(tracks, np.flatnonzero(tracks.label == names[0]))
        del rows["label"]
        rows["heading"], places = np.nan, {names[0]: rows[["x", "y"]].to_numpy(copy=True)}
        for number, name in enumerate(names[1:], 1):
            part = rows[["individual", "frame"]].merge(tracks[tracks.label == name], "left", ["individual", "frame"])
            places[name] = part[["x", "y"]].to_numpy()
            rows["heading"] = np.arctan2(*(places[name] - places[names[0]]).T[::-1])
            rows[["x", "y", "area"]] = rows[["x", "y", "area"]] + part[["x", "y", "area"]]
            for column, extreme in (("x0", np.minimum), ("y0", np.minimum), ("x1", np.maximum), ("y1", np.maximum)):
                rows[column] = extreme(rows[column], part[column])
            rows["confidence"] = np.fmin(rows.confidence, part.confidence)
            rows["interpolated"] |= part.interpolated.eq(True)
            rows[f"detection{number}"] = part.detection
        complete, point = rows.x.notna(), self.cleaning.body_point if self.filled else None
        rows[["x", "y"]] = places[point] if point in places else rows[["x", "y"]] / len(names)
        rows["extent"] = np.hypot(rows.pop("x1") - rows.pop("x0") + 1, rows.pop("y1") - rows.pop("y0") + 1)
        rows["kind"] = pd.Categorical.from_codes(
            np.full(len(rows), list(self.bodies).index(body.kind) if body else 0), list(self.bodies)
        )
        return rows[complete] if len(names) > 1 else rows

    def observed(self, kind: str | None = None) -> pd.DataFrame:
        """The rows that have a mask of their own, in order of frame. They keep their index into `rows`."""
        alone = ~self.rows.interpolated & self.rows.shared.isna()
        rows = self.rows[alone & ((self.rows.kind == kind) | (kind is None))]
        return rows.sort_values("frame", kind="stable")

    @cached_property
    def keypoints(self) -> dict[str, Pose]:
        """By individual; empty if the tracks have none."""
        return read_poses(self.project, self.video, self.filled)

    @cached_property
    def individuals(self) -> list[str]:
        """The animals, without scenery."""
        bare = self.segmentation.run.masks or not self.keypoints
        posed = [name for name, pose in self.cleaned.items() if not (pose.landmarks and np.isnan(pose.points).all())]
        return in_order([*posed, *(self.rows.individual.unique() if bare else ())])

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
