"""The distance between two animals in every frame, in the tracks' own units. It is NaN where there is none."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from octron_engine.behaviour.settings import Measure, Who
from octron_engine.core.geometry import norms
from octron_engine.trajectories.gaps import by_time
from octron_engine.trajectories.keypoints import is_unsure, steady_centre
from octron_engine.trajectories.loader import Trajectories, body_masks, in_trial, view
from octron_engine.trajectories.stretches import AXES
from octron_engine.video.reader import frame_times
from storage.derived import stamp
from storage.errors import UserError
from storage.events import COMPUTED
from storage.masks import Mask
from storage.project import Project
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


def to_nearest(place: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(frames,): from (frames, axes) places to the nearest of (frames, keypoints, axes) points that is present."""
    return np.asarray(np.fmin.reduce([norms(point - place) for point in points.swapaxes(0, 1)]))


def edge_distance(one: Mask, other: Mask) -> float:
    """Between the centres of their closest pixels: 0 if they overlap, and 1 if they lie side by side."""
    from scipy.spatial import KDTree

    def outline(mask: Mask) -> np.ndarray:
        pixels, rim = mask.pixels, mask.pixels.copy()
        rim[1:-1, 1:-1] &= ~(pixels[:-2, 1:-1] & pixels[2:, 1:-1] & pixels[1:-1, :-2] & pixels[1:-1, 2:])
        return np.argwhere(rim) + (mask.y0, mask.x0)

    return 0.0 if one.overlap(other) else float(KDTree(outline(one)).query(outline(other))[0].min())


def frame_seconds(project: Project, video: Video) -> np.ndarray:
    """(frames,): how long each frame lasts within the trial, and 0 outside it."""
    return np.diff(frame_times(project, video), append=video.duration_s) * in_trial(project, video)


class Animals(Trajectories):
    """A video's trajectories, with the distances between its animals. Get one from `animals_of`."""

    def __init__(self, project: Project, video: Video) -> None:
        super().__init__(project, video)
        self.axes, self._distances = 2 + self.setup.is_3d, dict[Measure, np.ndarray]()

    @cached_property
    def inside(self) -> np.ndarray:
        return in_trial(self.project, self.video)

    def keypoint_names(self, individual: str) -> Sequence[str]:
        return self.cleaned[individual].names if individual in self.cleaned else ()

    def who(self, text: str) -> Who:
        """Read NAME or NAME:KEYPOINT,KEYPOINT. A name may itself hold a colon."""
        name = max((name for name in self.individuals if f"{text}:".startswith(f"{name}:")), key=len, default=text)
        points = (point.strip() for point in text[len(name) + 1 :].split(","))
        return self._checked(Who(individual=name, keypoints=tuple(filter(None, points))))

    def _checked(self, who: Who) -> Who:
        if who.individual not in self.individuals:
            known = ", ".join(self.individuals[:12])
            raise UserError(f"{self.video.name} has no individual {who.individual}. It has: {known}.")
        if unknown := [name for name in who.keypoints if name not in self.keypoint_names(who.individual)]:
            known = ", ".join(self.keypoint_names(who.individual)) or "none"
            raise UserError(f"{who.individual} has no keypoint {unknown[0]} in {self.video.name}. It has: {known}.")
        return who

    def points(self, who: Who, min_confidence: float = 0, bridged: bool = True) -> np.ndarray:
        """(tracked frames, keypoints, axes): cleaned, with short gaps `bridged`, and otherwise NaN where not seen.

        An animal without keypoints is one point. If the camera's places are withheld, compare only within a frame.
        """
        tracked, frames = self.clock.times[:: self.stride], self.clock.frames
        if pose := self.cleaned.get(self._checked(who).individual):
            columns = [pose.names.index(name) for name in dict.fromkeys(who.keypoints or pose.names)]
            points = np.full((len(tracked), len(columns), self.axes), np.nan, order="F")
            unsure = is_unsure(pose.confidence[:, columns, None], min_confidence)
            points[frames.start // self.stride :][: len(frames)] = np.where(unsure, np.nan, pose.points[:, columns])
        else:
            rows, points = self._rows(who, min_confidence), np.full((len(tracked), 1, self.axes), np.nan)
            points[rows.frame // self.stride, 0] = rows.filter(AXES)
        return self._bridged(points) if bridged else points

    def centre(self, who: Who, min_confidence: float = 0) -> np.ndarray:
        """(tracked frames, axes): the centroid of the chosen keypoints, which does not jump when one drops out."""
        return self._bridged(steady_centre(self.points(who, min_confidence, bridged=False))[:, None])[:, 0]

    def _bridged(self, points: np.ndarray) -> np.ndarray:
        return by_time(points, self.clock.times[:: self.stride], self.cleaning.longest_gap_s)

    def _rows(self, who: Who, least: float) -> pd.DataFrame:
        rows = self.relative_rows[self.relative_rows.individual == who.individual]
        return rows[~is_unsure(rows.confidence.to_numpy(), least)]

    def _together(self, measure: Measure) -> np.ndarray:
        """The tracked frames, by number, in which the two share one mask."""
        if not self.segmentation.run.masks or len(set(measure.pair)) == 1:
            return np.zeros(0, int)
        one, other = (self._rows(who, 0)[["frame", "shared"]].dropna() for who in (measure.subject, measure.partner))
        return np.asarray(one.merge(other).frame // self.stride)

    def _edges(self, measure: Measure) -> np.ndarray:
        self.segmentation.require_masks()
        sides = [self._checked(who) for who in (measure.subject, measure.partner)]
        if any(who.keypoints for who in sides):
            raise UserError("The distance from edge to edge uses masks, so name the individuals without keypoints.")
        seen = [self._rows(who, measure.min_confidence).query("not interpolated and shared.isna()") for who in sides]
        frames, found = np.intersect1d(seen[0].frame, seen[1].frame), np.full(self.video.frame_count, np.nan)
        seen = [own[own.frame.isin(frames)] for own in seen]
        apart = list(map(edge_distance, *(body_masks(self.segmentation, own) for own in seen)))
        found[frames] = apart * np.abs(view(seen[0]))
        return found[:: self.stride]

    def every_frame(self, values: np.ndarray) -> np.ndarray:
        """A tracked frame stands for the skipped ones after it. Frames outside the trial get NaN."""
        return np.where(self.inside, np.repeat(values, self.stride)[: self.video.frame_count], np.nan)

    def distance(self, measure: Measure) -> np.ndarray:
        if (known := self._distances.get(measure)) is not None:
            return known
        if len(set(measure.pair)) == 1 and not (measure.subject.keypoints and measure.partner.keypoints):
            raise UserError("Choose two different individuals, or name the keypoints of each side.")
        if measure.partner_point == "edge":
            found = self._edges(measure)
        else:
            partner, least = measure.partner, measure.min_confidence
            other = (
                self.points(partner, least)
                if measure.partner_point == "nearest"
                else self.centre(partner, least)[:, None]
            )
            found = to_nearest(self.centre(measure.subject, least), other)
        found[self._together(measure)] = 0
        if measure.partner_point == "edge":
            found = self._bridged(found[:, None, None])[:, 0, 0]
        found = self.every_frame(found)
        self._distances = dict(list(self._distances.items())[-7:]) | {measure: found}
        return found


def animals_of(project: Project, video: Video) -> Animals:
    """The last few are kept for as long as their tracks and set-up stay the same."""
    return _animals(project, video, stamp(project, video, COMPUTED))


@lru_cache(maxsize=2)
def _animals(project: Project, video: Video, inputs: str | None) -> Animals:
    return Animals(project, video)
