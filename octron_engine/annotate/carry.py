"""Use case: carry keypoints from the frames where a person placed them to the other frames that have a mask.

The animal's picture is shifted and turned onto its new mask, and optical flow then follows what has bent.
"""

import math
from collections.abc import Collection

import cv2
import numpy as np

from octron_engine.annotate.keypoints import in_picture
from octron_engine.core import shapes
from octron_engine.core.crops import crop_matrix, warp
from octron_engine.core.progress import Progress, silent
from octron_engine.video.container import Image
from octron_engine.video.reader import VideoReader
from storage.annotations import Annotations, Keypoint, Placement
from storage.labels import ObjectKey
from storage.masks import Mask

SIDE, ROOM = 96, 1.5  # A patch is this many pixels, and this many body lengths, wide.
MIDDLE = np.full(2, (SIDE - 1) / 2)
ANGLES = np.radians(np.arange(0, 360, 4))  # The turns that are tried. Optical flow makes up the difference.
TURNS = [crop_matrix(MIDDLE, angle, 1, SIDE) for angle in ANGLES]
STEADY = 0.3  # A half turn since the previous frame must match this much better than no turn.


class Surroundings:
    """A square `span` pixels wide around a mask's centre, in grey, and how much of each pixel the mask covers."""

    def __init__(self, image: Image, mask: Mask, span: int) -> None:
        x, y = mask.centroid
        cut = cv2.getRectSubPix(image, (span, span), (x, y))
        window = mask.window(round(x - (span - 1) / 2), round(y - (span - 1) / 2), span, span).astype(np.float32)
        self.grey = cv2.resize(cv2.cvtColor(cut, cv2.COLOR_RGB2GRAY), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        self.cover = cv2.resize(window, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        self.centre, self.scale = np.array([x, y]), span / SIDE

    def look(self) -> np.ndarray:
        """The outline, with the pattern inside it."""
        mean, deviation = cv2.meanStdDev(self.grey, mask=(self.cover > 0).view(np.uint8))
        return (self.cover * (1 + 0.4 * (self.grey - mean) / (deviation + 4))).astype(np.float32)


def _moved(source: Surroundings, target: Surroundings, xy: np.ndarray, previous: float) -> tuple[np.ndarray, float]:
    """Where points of the source are in the target, and how far the animal has turned, in radians."""
    before, after = source.look(), target.look()
    costs = [cv2.norm(warp(before, turn, SIDE, cv2.BORDER_REPLICATE), after, cv2.NORM_L2SQR) for turn in TURNS]
    best = np.argmin(costs * (1 + STEADY * np.sin((ANGLES - previous) / 2) ** 2))
    grey = warp(source.grey, TURNS[best], SIDE, cv2.BORDER_REPLICATE)
    places = (xy - source.centre) / source.scale @ TURNS[best][:, :2] + MIDDLE
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(grey, target.grey, None)  # type: ignore[call-overload]
    columns, rows = np.clip(np.round(places), 0, SIDE - 1).astype(int).T
    shifts = flow[rows, columns]
    shifts[np.linalg.norm(shifts, axis=1) > 0.1 * SIDE] = 0  # That far, it has followed something else.
    return (places + shifts - MIDDLE) * target.scale + target.centre, ANGLES[best]


def carry_keypoints(
    annotations: Annotations,
    keys: Collection[ObjectKey] | None = None,
    step: str | None = None,
    progress: Progress = silent,
) -> int:
    """Each masked frame takes its keypoints from the nearest that a person has done. Returns how many took some."""
    annotations.refresh()
    sources: dict[ObjectKey, list[int]] = {}
    targets: dict[ObjectKey, list[int]] = {}
    for entry in annotations.entries():
        if entry.mask and (keys is None or entry.key in keys):
            points = annotations.points(entry.frame).get(entry.key, {}).values()
            if all(point.carried for point in points):
                targets.setdefault(entry.key, []).append(entry.frame)
            elif any(point.at for point in points):
                sources.setdefault(entry.key, []).append(entry.frame)
    origins = {
        (key, frame): min(frames, key=lambda source: abs(source - frame))
        for key, frames in sources.items()
        for frame in targets.get(key, ())
    }
    if not origins:
        return 0
    patches = _patches(annotations, {*origins, *((key, source) for (key, _), source in origins.items())}, progress)
    angles: dict[tuple[ObjectKey, int, bool], float] = {}
    placements = []
    for (key, frame), source in sorted(origins.items(), key=lambda item: abs(item[1] - item[0][1])):
        given = {name: point.at for name, point in annotations.points(source)[key].items() if point.at}
        run = key, source, frame > source
        xy, angles[run] = _moved(
            patches[key, source], patches[key, frame], np.array(list(given.values())), angles.get(run, 0)
        )
        carried = {
            name: Keypoint(at=(x, y), carried=True)
            for name, (x, y) in zip(given, xy.round(2).tolist(), strict=True)
            if in_picture(annotations, x, y)
        }
        placements.append(Placement.of(key, frame, dict.fromkeys(annotations.points(frame).get(key, ())) | carried))
    annotations.write(placements=placements, step=step)
    return len({placement.frame for placement in placements})


def _patches(
    annotations: Annotations, wanted: set[tuple[ObjectKey, int]], progress: Progress
) -> dict[tuple[ObjectKey, int], Surroundings]:
    frames, spans, patches = sorted({frame for _, frame in wanted}), dict[ObjectKey, int](), {}
    for key, frame in wanted:
        if mask := annotations.mask(annotations.at(frame)[key]):
            spans[key] = max(spans.get(key, 8), math.ceil(ROOM * shapes.extent(mask)))
    with VideoReader(annotations.project, annotations.video) as reader:
        for done, frame in enumerate(frames):
            progress("Carrying keypoints", done, len(frames))
            image = reader.read(frame)
            for key, mask in annotations.masks(frame).items():
                if (key, frame) in wanted:
                    patches[key, frame] = Surroundings(image, mask, spans[key])
    return patches
