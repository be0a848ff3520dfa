"""The distance between two animals in every frame, in the tracks' own units. It is NaN where there is none."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from octron_engine.behaviour.options import Measure, Who
from octron_engine.core.palette import in_order
from octron_engine.trajectories.loader import Trial
from octron_engine.trajectories.poses import read_poses
from octron_engine.video.reader import frame_times
from storage import events, results
from storage.errors import UserError
from storage.keypoints import Pose
from storage.masks import Mask
from storage.project import Project
from storage.setups import read_setup
from storage.videos import Video

SUBJECT_ROLES = ("mouth", "first spine point", "second spine point", "tail")
PARTNER_ROLES = (*SUBJECT_ROLES, "top of the tail")
STRATEGIES = ("1: C4-C4", "2: C4-E5", "3: C2-E5", "4: C2-E10")


def presets(measure: Measure) -> dict[str, Measure]:
    """The paper's four strategies, from keypoints given in the order of the roles. The last uses all the partner's."""
    subject, partner = measure.subject, measure.partner
    if (len(set(subject.keypoints)), len(set(partner.keypoints))) != (len(SUBJECT_ROLES), len(PARTNER_ROLES)):
        raise UserError(
            f"The presets need different keypoints, in this order, for the subject's {', '.join(SUBJECT_ROLES)}; "
            f"and for the partner's {', '.join(PARTNER_ROLES)}."
        )
    choices = ((4, 4, "centroid"), (4, 5, "nearest"), (2, 5, "nearest"), (2, 0, "nearest"))
    return {
        name: Measure(
            subject=Who(individual=subject.individual, keypoints=subject.keypoints[:own]),
            partner=Who(individual=partner.individual, keypoints=partner.keypoints[:other]),
            partner_point=point,
            min_confidence=measure.min_confidence,
        )
        for name, (own, other, point) in zip(STRATEGIES, choices, strict=True)
    }


def centroid(points: np.ndarray) -> np.ndarray:
    """The mean of those present among (keypoints, axes, frames) points, as (axes, frames)."""
    count = (~np.isnan(points[:, 0])).sum(axis=0)
    return np.nansum(points, axis=0) / np.where(count, count, np.nan)


def to_nearest(place: np.ndarray, points: np.ndarray) -> np.ndarray:
    squared = np.full(place.shape[1], np.nan)
    for point in points:
        squared = np.fmin(squared, np.square(point - place).sum(axis=0))
    return np.sqrt(squared)


def edge_distance(one: Mask, other: Mask) -> float:
    """Between the centres of their closest pixels: 0 if they overlap, and 1 if they lie side by side."""
    from scipy.spatial import KDTree

    def outline(mask: Mask) -> np.ndarray:
        pixels, rim = mask.pixels, mask.pixels.copy()
        rim[1:-1, 1:-1] &= ~(pixels[:-2, 1:-1] & pixels[2:, 1:-1] & pixels[1:-1, :-2] & pixels[1:-1, 2:])
        return np.argwhere(rim) + (mask.y0, mask.x0)

    return 0.0 if one.overlap(other) else float(KDTree(outline(one)).query(outline(other))[0].min())


def in_trial(project: Project, video: Video) -> np.ndarray:
    times, (start, stop) = frame_times(project, video), read_setup(project, video).window(video)
    return (times >= start - 1e-9) & (times < stop - 1e-9)


def frame_seconds(project: Project, video: Video) -> np.ndarray:
    """How long each frame lasts."""
    return np.diff(frame_times(project, video), append=video.duration_s)


class Animals:
    """A video's individuals, at the frames that were tracked. Get one from `animals_of`."""

    def __init__(self, project: Project, video: Video) -> None:
        segmentation = results.current_segmentation(project, video)
        if segmentation is None:
            raise UserError(f"{video.name} has not been tracked yet.")
        self.project, self.video, self.run = project, video, segmentation.run
        self._distances: dict[Measure, np.ndarray] = {}

    @cached_property
    def poses(self) -> Mapping[str, Pose]:
        return read_poses(self.project, self.video)

    @cached_property
    def _trial(self) -> Trial:
        return Trial(self.project, self.video, "movement")

    @cached_property
    def names(self) -> list[str]:
        return in_order([*self.poses, *(self._trial.rows.individual.unique() if self.run.masks else ())])

    @cached_property
    def axes(self) -> int:
        return 3 if any(pose.is_3d for pose in self.poses.values()) else 2

    @cached_property
    def inside(self) -> np.ndarray:
        return in_trial(self.project, self.video)

    def keypoints(self, individual: str) -> Sequence[str]:
        return self.poses[individual].names if individual in self.poses else ()

    def who(self, text: str) -> Who:
        """Read NAME or NAME:KEYPOINT,KEYPOINT. A name may itself hold a colon."""
        name = max((name for name in self.names if f"{text}:".startswith(f"{name}:")), key=len, default=text)
        points = (point.strip() for point in text[len(name) + 1 :].split(","))
        return self._checked(Who(individual=name, keypoints=tuple(filter(None, points))))

    def _checked(self, who: Who) -> Who:
        if who.individual not in self.names:
            known = ", ".join(self.names[:12])
            raise UserError(f"{self.video.name} has no individual {who.individual}. It has: {known}.")
        if unknown := [name for name in who.keypoints if name not in self.keypoints(who.individual)]:
            known = ", ".join(self.keypoints(who.individual)) or "none"
            raise UserError(f"{who.individual} has no keypoint {unknown[0]} in {self.video.name}. It has: {known}.")
        return who

    def points(self, who: Who, min_confidence: float = 0) -> np.ndarray:
        """(keypoints, axes, tracked frames). An animal without keypoints is one point, its centroid."""
        stride = self.run.stride
        if pose := self.poses.get(self._checked(who).individual):
            columns = [pose.names.index(name) for name in dict.fromkeys(who.keypoints or pose.names)]
            points = np.empty((len(columns), self.axes, len(pose.points[::stride])))
            for point, column in zip(points, columns, strict=True):
                point[:] = pose.points[::stride, column, : self.axes].T
                point[:, np.isnan(point).any(axis=0) | self._unsure(pose, column, min_confidence)] = np.nan
            return points
        rows, points = self._rows(who, min_confidence), np.full((1, self.axes, len(self.inside[::stride])), np.nan)
        points[0, :2][:, rows.frame.to_numpy() // stride] = rows.x, rows.y
        return points

    def _unsure(self, pose: Pose, column: int, least: float) -> np.ndarray | bool:
        # In single precision, as most files hold them, so that a likelihood of 0.9 passes a cut-off of 0.9.
        return least > 0 and pose.confidence[:: self.run.stride, column].astype(np.float32) < np.float32(least)

    def _rows(self, who: Who, least: float) -> pd.DataFrame:
        rows = self._trial.rows[self._trial.rows.individual == who.individual]
        if least:
            tracks = results.read_tracks(self.project, self.video, ["detection", "confidence"]).to_pandas()
            unsure = tracks.detection[tracks.confidence < np.float32(least)]
            rows = rows[~rows.filter(regex=r"^detection\d").isin(unsure.to_numpy()).any(axis=1)]
        return rows

    def _edges(self, measure: Measure) -> np.ndarray:
        self._trial.segmentation.require_masks()
        sides = [self._checked(who) for who in (measure.subject, measure.partner)]
        if any(who.keypoints for who in sides):
            raise UserError("The distance from edge to edge uses masks, so name the individuals without keypoints.")
        seen = [rows[~rows.interpolated] for rows in (self._rows(who, measure.min_confidence) for who in sides)]
        frames, found = np.intersect1d(seen[0].frame, seen[1].frame), np.full(self.video.frame_count, np.nan)
        found[frames] = list(map(edge_distance, *(self._trial.masks(rows[rows.frame.isin(frames)]) for rows in seen)))
        return found[:: self.run.stride]

    def every_frame(self, values: np.ndarray) -> np.ndarray:
        """A tracked frame stands for the skipped ones after it. Frames outside the trial get NaN."""
        return np.where(self.inside, np.repeat(values, self.run.stride)[: self.video.frame_count], np.nan)

    def distance(self, measure: Measure) -> np.ndarray:
        if (known := self._distances.get(measure)) is not None:
            return known
        if len(set(measure.pair)) == 1 and not (measure.subject.keypoints and measure.partner.keypoints):
            raise UserError("Choose two different individuals, or name the keypoints of each side.")
        if measure.partner_point == "edge":
            found = self._edges(measure)
        else:
            own, other = (self.points(who, measure.min_confidence) for who in (measure.subject, measure.partner))
            found = to_nearest(centroid(own), other if measure.partner_point == "nearest" else centroid(other)[None])
        found = self.every_frame(found)
        self._distances = dict(list(self._distances.items())[-7:]) | {measure: found}
        return found


def animals_of(project: Project, video: Video) -> Animals:
    """The last few are kept for as long as their tracks and set-up stay the same."""
    return _animals(project, video, events.inputs(project, video))


@lru_cache(maxsize=2)
def _animals(project: Project, video: Video, inputs: str) -> Animals:
    return Animals(project, video)
