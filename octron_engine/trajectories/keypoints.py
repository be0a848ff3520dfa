"""Which keypoints to trust, and the body's place from them. Points are (frames, keypoints, axes), NaN where missing."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from octron_engine.core.geometry import norms
from storage.keypoints import Pose, mean_where

LIKELY = 0.6  # DeepLabCut's own cut-off. Other tools' scores are lower throughout, so it is scaled to the file's.
NEVER_LIKELY = 0.1
LEAP_STEPS, LEAP_LENGTHS = 5, 0.25  # A lone outlier leaps over this many of the steps around it, and of body lengths.
STRAY_LENGTHS = 1.0  # A point this much further from the body than usual is on something else.
FIXED = 0.1  # A landmark moves less than this share of what the body does.
LEFT_BEHIND = 0.5  # Its distance from the body varies by over this share, and by over a body length ...
OUTSIDE = 4  # ... or it lies over this many widths of the main group of keypoints away.
BODY_SHARE = 0.5  # A keypoint helps to give the position if it is seen this often, against the one seen most.
ROUNDS = 4  # Of placing the missing keypoints, and the centre, from each other.
SAMPLED_FRAMES = 5000


class Cleaned(NamedTuple):
    """An individual's trusted body `points`, by `names`; its `length`, NaN for one point; its fixed `landmarks`."""

    names: tuple[str, ...]
    points: np.ndarray
    confidence: np.ndarray
    length: float
    landmarks: dict[str, tuple[float, float]]


def _sample(points: np.ndarray) -> np.ndarray:
    seen = np.flatnonzero(~np.isnan(points[..., 0]).all(axis=1))
    return points[seen[:: len(seen) // SAMPLED_FRAMES + 1]]


def quantile(values: np.ndarray, share: float, axis: int = 0) -> np.ndarray:
    """Of what is present; NaN where nothing is."""
    ordered = np.moveaxis(np.sort(values, axis=axis), axis, 0)
    if not len(ordered):
        return np.full(ordered.shape[1:], np.nan)
    place = np.maximum((~np.isnan(ordered)).sum(axis=0, keepdims=True) - 1, 0) * share
    low, high = (np.take_along_axis(ordered, side(place).astype(int), 0)[0] for side in (np.floor, np.ceil))
    return np.asarray((low + high) / 2)


def body_length(points: np.ndarray) -> float:
    """The usual diagonal of the box around an animal's keypoints, in the frames that show most. NaN for one point."""
    points = _sample(points)
    counts = (~np.isnan(points[..., 0])).sum(axis=1)
    points = points[counts >= max(2, quantile(counts.astype(float), 0.5))]
    if not len(points):
        return np.nan
    return float(np.median(norms(np.nanmax(points, axis=1) - np.nanmin(points, axis=1)))) or np.nan


def fixed_points(points: np.ndarray) -> np.ndarray:
    """(keypoints,) booleans: which stay put and are not on the body, such as the corners of an arena.

    The head of a tethered animal also stays put, but its distance from the parts that move hardly changes.
    """
    points = _sample(points)
    usual = quantile(points, 0.5)
    roams = quantile(norms(points - usual), 0.9)
    fixed = roams < FIXED * quantile(roams, 0.9)
    apart = norms(points - quantile(points[:, ~fixed], 0.5, axis=1)[:, None])
    near, middle, far = (quantile(apart, share) for share in (0.05, 0.5, 0.95))
    # Once the body is seen to walk away from one fixed point, none can be on it.
    left_behind = fixed & (fixed & (far - near > np.fmax(body_length(points[:, ~fixed]), LEFT_BEHIND * middle))).any()
    # An animal that never moves leaves nothing behind, but landmarks still lie far outside its keypoints.
    offsets = norms(usual - quantile(usual, 0.5))
    core = 2 * quantile(offsets, 0.5)
    return np.asarray(left_behind | ((offsets > OUTSIDE * core) & (roams < FIXED * offsets) & (core > 0)))


def lone_outliers(place: np.ndarray, length: float | np.ndarray, joined: np.ndarray | bool = True) -> np.ndarray:
    """(n,) booleans for (n, axes) places in order of time: those that leap away from both neighbours, which agree.

    `joined` (n − 1,) says which rows follow on from the one before.
    """
    steps, lone = np.where(joined, norms(np.diff(place, axis=0)), 0), np.zeros(len(place), bool)
    leap = np.minimum(steps[1:], steps[:-1])
    lone[1:-1] = leap > 2 * norms(place[2:] - place[:-2])
    lone[1:-1] &= ~(leap <= LEAP_LENGTHS * np.broadcast_to(length, len(place))[1:-1])
    if lone.any():
        lone[1:-1] &= leap > LEAP_STEPS * median_filter(steps, 9, mode="mirror")[1:]
    return lone


def least_likelihood(poses: Mapping[str, Pose]) -> float:
    """The confidence under which a keypoint of these poses is a guess."""
    given = np.concatenate(
        [pose.confidence[pose.seen][:: len(pose.seen) // SAMPLED_FRAMES + 1] for pose in poses.values()]
    )
    return max(NEVER_LIKELY, LIKELY * float(np.fmin(quantile(given, 0.75), 1)))


def is_unsure(confidence: np.ndarray, least: float) -> np.ndarray:
    """In single precision, as most files hold them, so that a likelihood of 0.9 passes a cut-off of 0.9."""
    return (confidence.astype(np.float32) < np.float32(least)) & (least > 0)


def cleaned(pose: Pose, frames: np.ndarray | slice, least: float) -> Cleaned:
    """Some frames of a pose, without unlikely points, fixed landmarks, lone outliers and points far from the body."""
    confidence = pose.confidence[frames]
    points = np.where(is_unsure(confidence, least)[..., None], np.nan, pose.points[frames, :, : 2 + pose.is_3d])
    fixed = fixed_points(points)
    places = quantile(_sample(points[:, fixed]), 0.5)[:, :2].tolist()
    landmarks = dict(zip(np.array(pose.names)[fixed].tolist(), map(tuple, places), strict=True))
    points, length = points[:, ~fixed], body_length(points[:, ~fixed])
    for track in points.swapaxes(0, 1):
        seen = np.flatnonzero(~np.isnan(track[:, 0]))
        track[seen[lone_outliers(track[seen], length)]] = np.nan
    apart = norms(points - quantile(points, 0.5, axis=1)[:, None])
    enough = (~np.isnan(apart)).sum(axis=1, keepdims=True) > 2
    points[enough & (apart > quantile(apart[:: len(apart) // SAMPLED_FRAMES + 1], 0.5) + STRAY_LENGTHS * length)] = (
        np.nan
    )
    names = tuple(name for name in pose.names if name not in landmarks)
    return Cleaned(names, points, confidence[:, ~fixed], length, landmarks)


def without_scenery(poses: Mapping[str, Cleaned]) -> dict[str, Cleaned]:
    """Make landmarks of an individual that is only fixed points beside moving animals, as DeepLabCut's `single` is."""
    samples = {name: _sample(pose.points) for name, pose in poses.items()}
    usual = {name: quantile(points, 0.5) for name, points in samples.items()}
    roams = {name: np.fmax.reduce(quantile(norms(samples[name] - usual[name]), 0.9), initial=0) for name in poses}
    found = dict(poses)
    for name, pose in poses.items():
        others = [other for other in poses if poses[other].names != pose.names and roams[name] < FIXED * roams[other]]
        if any(name == "single" or pose.length > 3 * poses[other].length for other in others):
            places = {part: (x, y) for part, (x, y, *_) in zip(pose.names, usual[name].tolist(), strict=True) if x == x}
            found[name] = pose._replace(points=pose.points * np.nan, landmarks=pose.landmarks | places)
    return found


def steady_centre(points: np.ndarray) -> np.ndarray:
    """(frames, axes): the mean of the keypoints, which does not jump when one drops out; NaN where none is seen.

    A missing keypoint is taken to lie where it did, relative to the centre, before and after.
    """
    seen = ~np.isnan(points[..., 0])
    body = seen.sum(axis=0) >= max(BODY_SHARE * seen.sum(axis=0).max(initial=0), 1)
    points, seen = points[:, body], seen[:, body]
    centre = plain = mean_where(points, seen[..., None])
    count = seen.sum(axis=1, keepdims=True)
    gaps = [(at, np.flatnonzero(own), np.flatnonzero(~own & (count[:, 0] > 0))) for at, own in enumerate(seen.T)]
    whole = count[:, 0] == seen.shape[1]
    for number in range(ROUNDS if any(len(lacking) for *_, lacking in gaps) else 0):
        shift = np.zeros_like(plain)
        for keypoint, known, lacking in (gap for gap in gaps if len(gap[2])):
            known = np.flatnonzero(whole) if number == 0 and whole.any() else known  # Where the centre is exact.
            for axis, offsets in enumerate((points[known, keypoint] - centre[known]).T):
                shift[lacking, axis] += np.interp(lacking, known, offsets)
        centre = plain + shift / np.maximum(count, 1)
    return centre
