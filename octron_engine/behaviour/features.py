"""What the classifier sees of a pair: distances, relative headings and speeds, over several lengths of time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from octron_engine.behaviour.distances import Animals
from octron_engine.behaviour.settings import Measure, Who
from octron_engine.video.reader import frame_times

WINDOWS_S = (0.2, 1.0, 3.0)
REACH_S = max(WINDOWS_S)  # Frames further apart than this are described by different frames.


def _window(values: np.ndarray, rows: float) -> "pd.api.typing.Rolling":
    return pd.DataFrame(values.T).rolling(2 * round(rows / 2) + 1, center=True, min_periods=1)


def smoothed(values: np.ndarray, rows: float) -> np.ndarray:
    """The running mean of what is present, along the last axis."""
    return _window(values, rows).mean().to_numpy().T.reshape(values.shape)


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(vectors).sum(axis=0))


def _cosine(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (one * other).sum(axis=0) / np.maximum(_length(one) * _length(other), 1e-12)


def features(animals: Animals, measures: Sequence[Measure]) -> np.ndarray:
    """(tracked frames, features), NaN where unknown. The first is the first measure's distance, lightly smoothed.

    Heading runs from the centroid to the first keypoint; an animal without keypoints heads where it moves.
    """
    animals.camera.require_places()
    stride, first = animals.stride, measures[0]
    times, rate = frame_times(animals.project, animals.video)[::stride], animals.video.fps / stride
    places, velocities, headings = [], [], []
    for name in first.pair:
        points = animals.points(who := Who(individual=name), first.min_confidence).transpose(1, 2, 0)
        places.append(place := animals.centre(who, first.min_confidence).T)
        steps = np.diff(smoothed(place, WINDOWS_S[0] * rate), prepend=np.nan)
        velocities.append(steps / np.maximum(np.diff(times, prepend=np.nan), 1e-9))
        headings.append(points[0] - place if len(points) > 1 else velocities[-1])
    towards, relative = places[1] - places[0], velocities[0] - velocities[1]
    signals = np.stack(
        [
            *(animals.distance(measure)[::stride] for measure in measures),
            *map(_length, (towards, *velocities, relative)),
            _cosine(relative, towards) * _length(relative),
            *(_cosine(headings[0], towards), _cosine(headings[1], -towards), _cosine(*headings)),
        ]
    )
    columns = [smoothed(signals, seconds * rate).T.astype(np.float32) for seconds in WINDOWS_S]
    return np.hstack([*columns, _window(signals, WINDOWS_S[1] * rate).std().to_numpy(np.float32)])
