"""Following a video's background, to fill the table `camera_path`. Only where it seems to move is every frame read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.ndimage import binary_dilation

from octron_engine.core.geometry import norms
from octron_engine.core.progress import Progress
from octron_engine.trajectories.background import FEWEST, SIDE, Match, Picture, corners, mapped, match
from octron_engine.video.glances import glances
from octron_engine.video.reader import VideoReader
from storage import lake
from storage.derived import Tables
from storage.detections import Segmentation
from storage.videos import Video

LEAST_PX, LEAST_LENGTHS, MOST_DIAGONALS = 1.5, 0.02, 0.005  # A smaller movement is none.
NEW_ANCHOR_SHARE, NEW_ANCHOR_WAY = 0.5, 0.15 * SIDE
MOST_MISFIT = 0.08
SETTLED = 30  # A shot of fewer frames may be only something that passes the lens.
AT_REST = 5  # Frames.
CENTRED, CLOSE, TURNS = 0.1, 0.25, 1.5
_COLUMNS = ["frame", "x0", "y0", "x1", "y1"]


@dataclass(frozen=True)
class Sight:
    """`matrix` takes a frame's pixels to those of the first frame of its `shot`. If it is `blank`, that is a guess."""

    frame: int
    shot: int
    matrix: np.ndarray
    blank: bool = False
    misfit: float = np.nan


def apart(one: np.ndarray, other: np.ndarray, video: Video) -> np.ndarray:
    """How far any corner of the picture is moved between two (..., 3, 3) matrices."""
    outline = corners(video.width, video.height)
    gaps = mapped(one[..., None, :, :], outline) - mapped(other[..., None, :, :], outline)
    return np.asarray(np.linalg.norm(gaps, axis=-1).max(axis=-1))


class _Boxes:
    """Where the animals are, read a part at a time."""

    def __init__(self, segmentation: Segmentation) -> None:
        self._segmentation, self._part = segmentation, lru_cache(maxsize=2)(self._read)

    def _read(self, part: int) -> np.ndarray:
        rows = lake.read(self._segmentation.part_path(part), ["label", *_COLUMNS])
        animals = [label.name for label in self._segmentation.run.labels if label.role != "scenery"]
        rows = rows.filter(pc.field("label").isin(pa.array(animals, pa.string()))).drop_null()
        return np.column_stack([rows[name].to_numpy() for name in _COLUMNS]).astype(float)

    def at(self, frame: int) -> np.ndarray:
        """(n, 4). A frame that was skipped has those of the tracked frames on both sides."""
        run, last = self._segmentation.run, len(self._segmentation.frames) - 1
        steps = {frame // run.stride, min(-(-frame // run.stride), last)}
        parts = [(step * run.stride, self._part(step // run.part_frames)) for step in steps]
        return np.vstack([rows[rows[:, 0] == own, 1:] for own, rows in parts])


class _Anchor(NamedTuple):
    picture: Picture
    sight: Sight
    strays: np.ndarray | None = None


class _Follower:
    """Each picture is matched with an anchor that is kept for as long as it serves, so that errors hardly add up."""

    def __init__(self, video: Video, tolerance: float) -> None:
        self.video, self.tolerance, self.sights = video, tolerance, list[Sight]()
        self.lengths = dict[int, int]()
        self._anchors, self._latest = dict[int, _Anchor](), dict[int, _Anchor]()  # By shot.

    def see(self, frame: int, picture: Picture) -> None:
        sight = self._matched(frame, picture) or self._unmatched(frame, picture)
        self.sights.append(sight)
        self.lengths[sight.shot] = self.lengths.get(sight.shot, 0) + 1
        if not sight.blank:
            self._latest[sight.shot] = _Anchor(picture, sight)
        for shot in self._anchors.keys() - {sight.shot, self._longest()}:
            del self._anchors[shot], self._latest[shot]

    def _longest(self) -> int:
        return max(self._anchors, key=self.lengths.__getitem__, default=0)

    def _matched(self, frame: int, picture: Picture) -> Sight | None:
        if not self._anchors:
            return None
        reduce, enlarge = picture.reduction, np.linalg.inv(picture.reduction)
        shots = [self.sights[-1].shot, self._longest()]
        for shot in dict.fromkeys(shots[::-1] if self.lengths[shots[0]] < SETTLED else shots):
            if shot not in self._anchors:
                continue
            kept, latest = self._anchors[shot], self._latest[shot]
            for anchor, known, strays in [kept] if kept.sight is latest.sight else [kept, latest]:
                guess = reduce @ np.linalg.inv(latest.sight.matrix) @ known.matrix @ enlarge
                if found := match(anchor, picture, guess, strays):
                    matrix = known.matrix @ enlarge @ np.linalg.inv(found.matrix) @ reduce
                    sight = Sight(frame, shot, matrix / matrix[2, 2], misfit=found.misfit)
                    self._anchors[shot] = (
                        _Anchor(picture, sight) if _is_spent(found, picture) else _Anchor(anchor, known, found.strays)
                    )
                    return sight
        return None

    def _unmatched(self, frame: int, picture: Picture) -> Sight:
        """A camera that was at rest is taken to stay so while it shows nothing to go by, as with the lights off."""
        recent = self.sights[-AT_REST:]
        last = recent[-1] if recent else Sight(frame, 0, np.eye(3))
        resting = all(
            own.shot == last.shot and apart(own.matrix, last.matrix, self.video) < self.tolerance for own in recent
        )
        anchor = self._anchors[last.shot].picture if last.shot in self._anchors else None
        if resting and not (anchor and anchor.is_distinct and picture.is_distinct):
            sight = replace(last, frame=frame, blank=True, misfit=np.nan)
        else:
            sight, anchor = Sight(frame, len(self.lengths), np.eye(3), blank=not picture.is_distinct), None
        if len(picture.points) >= FEWEST and not (anchor and anchor.is_distinct):
            self._anchors[sight.shot] = self._latest[sight.shot] = _Anchor(picture, sight)
        return sight


def _is_spent(found: Match, picture: Picture) -> bool:
    """Whether the picture would be a better anchor than the one that it was matched with."""
    outline = corners(*picture.size)
    far = norms(mapped(found.matrix, outline) - outline).max() > NEW_ANCHOR_WAY
    # What strays is soon lost, and only a new anchor shows whether it goes on straying.
    return (far or found.share < NEW_ANCHOR_SHARE or found.misfit > MOST_MISFIT) and len(picture.points) >= FEWEST


def follow(segmentation: Segmentation, progress: Progress) -> Tables:
    project, video, boxes = segmentation.project, segmentation.video, _Boxes(segmentation)
    frames = glances(project, video)
    animals = {frame: boxes.at(frame) for frame in frames}
    tolerance = _tolerance(video, np.vstack([*animals.values()]))

    def look(frames: Sequence[int]) -> list[Sight]:
        follower = _Follower(video, tolerance)
        for done, frame in enumerate(frames):
            progress(f"Following the background of {video.name}", done, len(frames))
            if reader.decode(frame) is not None:
                own = animals[frame] if frame in animals else boxes.at(frame)
                follower.see(frame, Picture(reader.read(frame, "gray"), own))
        return follower.sights or [Sight(0, 0, np.eye(3), blank=True)]

    with VideoReader(project, video) as reader:
        sights = look(frames)
        centred = 3 * sum(sight.blank for sight in sights) > len(sights) and _is_centred(video, [*animals.values()])
        if not centred and (unsteady := _unsteady(sights, segmentation, tolerance)):
            sights = look(sorted({*frames, *unsteady}))
    columns = {name: [getattr(sight, name) for sight in sights] for name in ("frame", "shot", "blank", "misfit")}
    columns["matrix"] = [sight.matrix.ravel() for sight in sights]
    columns["tolerance"] = [tolerance] * len(sights)
    columns["centred"] = [centred] * len(sights)
    return {"camera_path": columns}


def _tolerance(video: Video, boxes: np.ndarray) -> float:
    body = np.median(norms(boxes[:, 2:] - boxes[:, :2])) if len(boxes) else 0
    small = min(LEAST_LENGTHS * body, MOST_DIAGONALS * np.hypot(video.width, video.height))
    return float(max(LEAST_PX, small, 0.75 * max(video.width, video.height) / SIDE))


def _unsteady(sights: Sequence[Sight], segmentation: Segmentation, tolerance: float) -> list[int]:
    """The tracked frames between glances that differ, and beside those. There are none if the camera is fixed."""
    video, matrices = segmentation.video, np.array([sight.matrix for sight in sights])
    cut = np.diff([sight.shot for sight in sights]) != 0
    if not cut.any() and apart(matrices, np.median(matrices, axis=0), video).max() < tolerance:
        return []
    differs = cut | (apart(matrices[1:], matrices[:-1], video) > tolerance / 2)
    # Where the camera moves much of the time, two glances that agree may do so by chance.
    wanted = binary_dilation(np.append(differs, False)) | (differs.mean() > 1 / 3)
    tracked = np.array(segmentation.frames)
    return list(tracked[wanted[np.searchsorted([sight.frame for sight in sights], tracked, "right") - 1]].tolist())


def _is_centred(video: Video, animals: Sequence[np.ndarray]) -> bool:
    """Whether one animal fills the middle of the picture throughout while it turns, as in a crop that follows it."""
    if len(alone := [boxes[0] for boxes in animals if len(boxes) == 1]) < max(FEWEST, len(animals) / 2):
        return False
    low, high = np.reshape(alone, (-1, 2, 2)).swapaxes(0, 1) / (video.width, video.height)
    off, proportions = norms((low + high) / 2 - 0.5), np.divide(*(high - low + 1e-9).T)
    close = np.median(norms(high - low)) > CLOSE
    return bool(close and np.quantile(off, 0.9) < CENTRED and proportions.max() > TURNS * proportions.min())
