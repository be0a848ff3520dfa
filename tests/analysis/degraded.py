"""Simulated tracks whose measures are known exactly, and the faults that real ones have."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from octron_engine.core.geometry import rectangle
from octron_engine.track.adopt import store_poses
from octron_engine.video.absent import absent_video
from storage.keypoints import Pose

BODY = np.array([0.48, 0.1 + 0.14j, 0.1 - 0.14j, -0.2, -0.48])  # In body lengths from the centre, heading along +x.
NAMES = ("nose", "left", "right", "hips", "tail")
ZONE = {"name": "left", "outline": rectangle(-5000, -5000, 0, 5000)}
FINE = 600  # The truth has this many samples a second.
LINGERING = {
    "median filter": lambda noise: median_filter(noise, (5, 1, 1)),
    "running mean": lambda noise: uniform_filter1d(noise, 3, axis=0),
    "repeated frames": lambda noise: noise[np.arange(len(noise)) // 3],
}


@dataclass(frozen=True)
class Faults:
    fps: float = 30
    missing: float = 0
    jitter: float = 0  # Of a body length.
    wild: float = 0


@dataclass(frozen=True)
class Walk:
    """`place` is complex, in pixels, at `FINE` samples a second."""

    length: float
    place: np.ndarray
    heading: np.ndarray
    still: np.ndarray

    @property
    def measures(self):
        within = self.place.real < 0
        return {
            "distance": np.abs(np.diff(self.place)).sum(),
            "time immobile": self.still.sum() / FINE,
            "time in zone": within.sum() / FINE,
            "zone entries": np.count_nonzero(np.diff(within, prepend=False) & within),
        }


def walk(rng, seconds=60):
    """Runs of 2 to 6 s at 0.5 to 3 body lengths a second, on curves that keep near the zone's border; and rests."""
    length, speed = rng.uniform(40, 80), np.zeros(seconds * FINE)
    at = 0
    while at < len(speed):
        run, rest = (round(rng.uniform(2, 6) * FINE) for _ in range(2))
        ramp = np.minimum(1, np.minimum(np.arange(1, run + 1), np.arange(run, 0, -1)) / (0.1 * FINE))
        speed[at : at + run] = (rng.uniform(0.5, 3) * length * ramp)[: len(speed) - at]
        at += run + rest
    turn = np.cumsum(speed) / FINE / length / rng.uniform(1.5, 3)
    heading = rng.uniform(0, 6.3) + turn + 0.4 * np.sin(1.7 * turn)
    place = np.cumsum(speed * np.exp(1j * heading)) / FINE
    return Walk(length, place - place.mean(), heading, speed == 0)


def filmed(rng, path, faults):
    """A walk's keypoints as a tracker would give them."""
    at = np.round(np.arange(round(len(path.place) / FINE * faults.fps)) * FINE / faults.fps).astype(int)
    points = path.place[at, None] + path.length * (BODY - BODY.mean()) * np.exp(1j * path.heading[at, None])
    points = np.stack([points.real, points.imag], axis=-1) + rng.normal(
        0, faults.jitter * path.length, (*points.shape, 2)
    )
    confidence, wild = np.full(points.shape[:2], 0.99), rng.random(points.shape[:2]) < faults.wild
    points[wild], confidence[wild] = rng.uniform(-400, 400, (wild.sum(), 2)), rng.uniform(0, 0.3, wild.sum())
    lost = rng.random(len(at)) < faults.missing / 2
    while lost.mean() < faults.missing:  # The other half is lost in runs of up to half a second.
        first = rng.integers(len(at))
        lost[first : first + max(2, round(rng.uniform(0.1, 0.5) * faults.fps))] = True
    points[lost] = np.nan
    return pose(points, confidence)


def pose(points, confidence=1.0, names=NAMES):
    """From (frames, keypoints, 2)."""
    points = np.asarray(points, float)
    solid = np.concatenate([points, np.full((*points.shape[:2], 1), np.nan)], axis=2)
    return Pose("animal", tuple(names[: points.shape[1]]), solid, np.broadcast_to(confidence, points.shape[:2]).copy())


def rigid(place, length=60):
    """(frames, 5, 2): a body that heads along +x, around complex places."""
    points = np.asarray(place, complex)[:, None] + length * (BODY - BODY.mean())
    return np.stack([points.real, points.imag], axis=-1)


def store(project, name="a.mp4", fps=30, **poses):
    video = absent_video(project, name, len(next(iter(poses.values())).points), fps, (800, 800))
    store_poses(project, video, poses, "known")
    return video
