"""What each view saw, on the first view's clock and with one list of keypoints; and the 3D that is made of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from octron_engine.trajectories.loader import CENTRE, Trajectories
from octron_engine.video.reader import frame_times
from storage.cameras import CameraGroup, View
from storage.errors import UserError
from storage.keypoints import Pose, mean_where
from storage.project import Project
from storage.videos import Video

MOST_INDIVIDUALS = 50  # In one view. Each is compared with every individual of the other views.
SAME_MOMENT, PAUSE = 0.05, 2.5  # Of the usual time between two frames.


@dataclass(frozen=True)
class Sightings:
    """`points` is (frames, individuals, keypoints, 3): x, y and confidence."""

    individuals: list[str]
    labels: list[str]
    points: np.ndarray

    @property
    def xy(self) -> np.ndarray:
        return self.points[..., :2]


@dataclass(frozen=True)
class Solution:
    """What either method of making 3D returns. Individuals are those of the `leading` view.

    Dictionaries are by the number of a view.
    `points` is (frames, individuals, keypoints, 3), and `offered` says which of them two views saw.
    `numbers` has, for each view used, (frames, individuals): that view's own individual, or −1.
    `errors` has, for any view, its errors in pixels, (frames, individuals, keypoints), before any point was refused.
    """

    leading: int
    points: np.ndarray
    offered: np.ndarray
    numbers: dict[int, np.ndarray]
    errors: dict[int, np.ndarray]
    mm_per_unit: float | None = None
    notes: list[str] = field(default_factory=list)


def median(errors: np.ndarray) -> float:
    """Of the errors that were measured; infinite if none was."""
    measured = errors[~np.isnan(errors)]
    return float(np.quantile(measured, 0.5, method="higher")) if len(measured) else np.inf


def resampled(values: np.ndarray, times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Values at other times, on a line between two neighbouring frames. Gaps and pauses are never bridged."""
    if len(times) < 2:
        values, times = np.concatenate([values, values * np.nan]), np.append(times, times[0] + 1e-3)
    before = np.clip(np.searchsorted(times, wanted) - 1, 0, len(times) - 2)
    usual, span = np.median(np.diff(times)), np.maximum(np.diff(times)[before], 1e-12)
    since = wanted - times[before]
    share = np.where((since >= 0) & (since <= span) & (span <= PAUSE * usual), since / span, np.nan)
    found = values[before] + (values[before + 1] - values[before]) * share.reshape(-1, *[1] * (values.ndim - 1))
    for neighbour in (before, before + 1):
        same = np.abs(wanted - times[neighbour]) <= SAME_MOMENT * usual
        found[same] = values[neighbour[same]]
    return np.asarray(found)


def _read(project: Project, video: Video, view: View, least: float) -> tuple[dict[str, Pose], int]:
    """The animals within the crop, under the group's names for keypoints; and the stride they were tracked at."""
    # Filled keypoints stay out, or they would come back in 3D as if they had been seen.
    seen, kept = Trajectories(project, video, whole=True, filled=False), {}
    poses = seen.keypoints or {name: seen.pose(name) for name in sorted(seen.individuals)}
    if seen.setup.is_3d:
        raise UserError(f"{video.name} is already in 3D, so it cannot be a camera's view.")
    if unknown := view.keypoints.keys() - {name for pose in poses.values() for name in pose.names}:
        raise UserError(f"{video.name} has no keypoint called {min(unknown)}.")
    for name, pose in poses.items():
        points = np.where((pose.confidence < least)[..., None], np.nan, pose.points)
        if view.crop:
            centre = mean_where(points[..., :2], ~np.isnan(points[..., :1]))
            points[~((centre >= view.crop[:2]) & (centre < view.crop[2:])).all(axis=1)] = np.nan
        names = tuple(view.keypoints.get(each, each) for each in pose.names)
        if len({each.casefold() for each in names}) < len(names):
            raise UserError(f"Two keypoints of {name} in {video.name} would have the same name.")
        if not np.isnan(points).all():
            kept[name] = Pose(pose.label, names, points, pose.confidence)
    if not 0 < len(kept) <= MOST_INDIVIDUALS:
        raise UserError(
            f"{video.name} has {len(kept)} individuals{' within its crop' * bool(view.crop)}; "
            f"a view needs 1 to {MOST_INDIVIDUALS}."
        )
    return kept, seen.stride


def _centre(pose: Pose) -> Pose:
    centre = mean_where(pose.points, pose.seen[..., None])
    confidence = mean_where(pose.confidence, pose.seen & ~np.isnan(pose.confidence))
    return Pose(pose.label, (CENTRE,), centre[:, None], confidence[:, None])


def gather(
    project: Project, group: CameraGroup, videos: Sequence[Video]
) -> tuple[list[Sightings], list[str], list[str], list[str]]:
    """Each view's sightings, the keypoints that two or more views have, notes on the method, and what was left out."""
    read = [_read(project, v, view, group.min_confidence) for v, view in zip(videos, group.views, strict=True)]
    views, notes, unshared = [poses for poses, _ in read], [], []
    bare = [all(pose.names == (CENTRE,) for pose in poses.values()) for poses in views]
    if any(bare) and not all(bare):
        views = [{name: _centre(pose) for name, pose in poses.items()} for poses in views]
        notes.append(f"{videos[bare.index(True)].name} has no keypoints, so each animal is one point, its centre.")
    spellings = [{name.casefold(): name for pose in poses.values() for name in pose.names} for poses in views]
    counts = Counter(key for own in spellings for key in own)
    spelling = {key: name for own in reversed(spellings) for key, name in own.items()}
    shared = [key for key, count in counts.items() if count > 1]
    for video, own in zip(videos, spellings, strict=True):
        alone = ", ".join(name for key, name in own.items() if counts[key] == 1)
        if not own.keys() & set(shared):
            raise UserError(f"No other view has any keypoint of {video.name} ({alone[:200]}). Say which are the same.")
        if alone:
            unshared.append(f"Left out, as only {video.name} has them: {alone}.")
    clock, found = frame_times(project, videos[0]) - group.views[0].offset_s, []
    for video, view, poses, (_, stride) in zip(videos, group.views, views, read, strict=True):
        times = frame_times(project, video)[::stride] - view.offset_s
        points = np.full((len(clock), len(poses), len(shared), 3), np.nan)
        for number, pose in enumerate(poses.values()):
            for column, name in enumerate(pose.names):
                if counts[name.casefold()] > 1:
                    values = np.column_stack([pose.points[::stride, column, :2], pose.confidence[::stride, column]])
                    points[:, number, shared.index(name.casefold())] = resampled(values, times, clock)
        if np.isnan(points[..., 0]).all():
            raise UserError(f"{video.name} shows no animal while {videos[0].name} runs. Check the time offsets.")
        found.append(Sightings(list(poses), [pose.label for pose in poses.values()], points))
    return found, [spelling[key] for key in shared], notes, unshared
