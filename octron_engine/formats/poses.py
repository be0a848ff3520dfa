"""What the readers and writers of keypoint files share. `name` is always that of the file, for errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from storage.errors import UserError
from storage.keypoints import Pose

MOST_POINTS = 300_000_000  # Frames × individuals × keypoints.
FARTHEST = 1e6  # A coordinate past this has most likely lost its decimal mark.
LONE = "individual_0"  # The animal of a file that names none.

Values = tuple[Sequence[str], np.ndarray]  # Keypoint names, and (rows, keypoints, 4): x, y, z and confidence.
Place = tuple[float, float] | None  # x and y in pixels, or None for a keypoint that is hidden.


@dataclass(frozen=True)
class PoseFile:
    """`video` is the name of the video that the file says it is about, if it says.

    Points are in that video's own pixels, unless they are known to be in `square` ones.
    """

    tool: str
    poses: dict[str, Pose]
    video: str | None = None
    note: str = ""
    square: bool = False


@dataclass
class KeypointLabels:
    """One individual in one video: its label if the file gives one, and its keypoints by frame and name."""

    label: str | None
    frames: dict[int, dict[str, Place]]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for points in self.frames.values() for name in points))


def labelled(individuals: Mapping[str, Values], name: str) -> dict[str, Pose]:
    """Individuals with the same keypoints are one kind of animal. Where kinds differ, each has its first's name."""
    kinds: dict[tuple[str, ...], str] = {}
    for individual, (keypoints, _) in individuals.items():
        kinds.setdefault(tuple(keypoints), individual)
        if len(set(keypoints)) < len(keypoints) or not all(0 < len(text) <= 200 for text in (individual, *keypoints)):
            raise UserError(f"{name}: individuals and their keypoints need distinct names of 1 to 200 characters.")
    poses = {}
    for individual, (keypoints, values) in individuals.items():
        values[~np.isfinite(values[..., :2]).all(axis=2)] = np.nan
        if (np.abs(values[..., :3]) > FARTHEST).any():
            raise UserError(f"{name} has coordinates beyond {FARTHEST:,.0f}. Did a spreadsheet drop its decimal marks?")
        label = kinds[tuple(keypoints)] if len(kinds) > 1 else "animal"
        poses[individual] = Pose(label, tuple(keypoints), values[..., :3], values[..., 3])
    return poses


def frame_numbers(frames: np.ndarray, name: str, points_a_frame: int) -> np.ndarray:
    """The frames as integers, if they are whole and that many points in each would stay within the limit."""
    if len(wrong := frames[~(frames >= 0) | (frames != np.floor(frames))]):
        raise UserError(f"{name}: a frame must be a whole number from 0, got {wrong[0]:g}.")
    if (frames.max(initial=0) + 1.0) * points_a_frame > MOST_POINTS:
        raise UserError(f"{name} is past the limit of {MOST_POINTS:,} for frames × individuals × keypoints.")
    return frames.astype(np.int64)


def by_frame(poses: Mapping[str, Pose], frames: np.ndarray, name: str) -> dict[str, Pose]:
    """Put each row of the poses at its frame."""
    frames = frame_numbers(frames, name, sum(len(pose.names) for pose in poses.values()))
    if np.array_equal(frames, np.arange(len(frames))):
        return dict(poses)
    if (counts := np.bincount(frames)).max() > 1:
        raise UserError(f"{name} has more than one row for frame {counts.argmax()}.")

    def spread(values: np.ndarray) -> np.ndarray:
        placed = np.full((len(counts), *values.shape[1:]), np.nan)
        placed[frames] = values
        return placed

    return {who: Pose(p.label, p.names, spread(p.points), spread(p.confidence)) for who, p in poses.items()}


def stacked(poses: Mapping[str, Pose]) -> tuple[list[str], np.ndarray]:
    """All keypoint names, and their x, y, z and confidence as (frames, 4, keypoints, individuals)."""
    names = list(dict.fromkeys(name for pose in poses.values() for name in pose.names))
    values = np.full((len(next(iter(poses.values())).points), 4, len(names), len(poses)), np.nan)
    for at, pose in enumerate(poses.values()):
        own = np.concatenate([pose.points, pose.confidence[..., None]], axis=2)
        values[..., at][:, :, [names.index(name) for name in pose.names]] = own.swapaxes(1, 2)
    return names, values
