"""3D from calibrated cameras: find those that agree, match their animals, and triangulate."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import combinations

import numpy as np

from octron_engine.core.progress import Progress, silent
from octron_engine.multiview import matching
from octron_engine.multiview.triangulation import Lens, agreed, epipolar_error, errors, triangulate
from octron_engine.multiview.views import Solution, median
from storage.cameras import Camera
from storage.errors import UserError

LIMIT = 0.01  # Of the picture's diagonal.
OUTLIER = 2  # Times the limit.
JUDGED_MOMENTS, CHUNK_POINTS = 300, 50_000
NEGLIGIBLE = 0.25  # Of the limit. No camera is blamed for less, however well the others agree.
CLEARER = 2.0  # How many times better leaving out one camera must fit than leaving out any other, to blame it.
# How many times better the rest must fit for a camera to be left out of a rig that is within the limit.
# A pair is checked along one direction only, so it often fits well by chance.
BETTER, BETTER_AS_A_PAIR = 3.0, 6.0

Rig = tuple[int, ...]  # Some of the cameras, by number.


def solve(
    cameras: Sequence[Camera], views: Sequence[np.ndarray], fps: float, limit: float | None, progress: Progress = silent
) -> Solution:
    """Each view is (frames, its own individuals, keypoints, 2)."""
    lenses, step = [Lens(camera) for camera in cameras], matching.moment_frames(fps)
    limit = limit or LIMIT * float(np.median([math.hypot(*camera.size) for camera in cameras]))
    progress("Matching individuals")
    rays = [lens.rays(view[::step]) for lens, view in zip(lenses, views, strict=True)]
    scores = {
        (a, b): matching.pair_scores(rays[a], rays[b], partial(epipolar_error, lenses[a], lenses[b]), limit)
        for a, b in combinations(range(len(views)), 2)
    }
    # The individuals are those of the view that sees most at once.
    most = [(~np.isnan(view[..., 0])).any(axis=2).sum(axis=1).max() for view in views]
    order = sorted(range(len(views)), key=lambda view: -most[view])
    kept = _sound(lenses, [view[::step] for view in views], scores, order, limit)
    used, faulty = [view for view in order if view in kept], [view for view in order if view not in kept]
    numbers = matching.assign(scores, used)
    numbers |= {view: own for view, own in matching.assign(scores, used + faulty, True).items() if view in faulty}
    numbers = {view: np.repeat(own, step, axis=0)[: len(views[0])] for view, own in numbers.items()}
    pixels = np.stack([matching.arranged(views[view], numbers[view]) for view in used + faulty])
    shape, flat = pixels.shape[1:-1], pixels.reshape(len(views), -1, 2)
    points, found = np.empty((flat.shape[1], 3)), np.empty(flat.shape[:2], np.float32)
    good, every = [lenses[view] for view in used], [lenses[view] for view in used + faulty]
    for start in range(0, len(points), CHUNK_POINTS):
        progress("Triangulating", start, len(points))
        part = slice(start, start + CHUNK_POINTS)
        own = flat[: len(used), part]
        found[:, part] = errors(every, flat[:, part], triangulate(good, own)).clip(max=1e9)
        points[part] = agreed(good, own, OUTLIER * limit)
    return Solution(
        used[0],
        points.reshape(*shape, 3),
        (~np.isnan(pixels[: len(used), ..., 0])).sum(axis=0) > 1,
        {view: numbers[view] for view in used},
        dict(zip(used + faulty, found.reshape(-1, *shape), strict=True)),
        notes=["Two cameras can check each other in one direction only."] if len(used) == 2 else [],
    )


def _sound(lenses: list[Lens], views: list[np.ndarray], scores: matching.Scores, order: list[int], limit: float) -> Rig:
    """Each set of cameras is matched afresh, so that a faulty one cannot mix up the animals of the rest."""
    busy = [np.flatnonzero((~np.isnan(view[..., 0])).any(axis=(1, 2))) for view in views]
    moments = np.unique(np.concatenate([own[:: len(own) // JUDGED_MOMENTS + 1] for own in busy]))
    sampled = {pair: score[moments] for pair, score in scores.items()}

    def medians(rig: Rig) -> dict[int, float]:
        numbers = matching.assign(sampled, [view for view in order if view in rig], forced=True)
        pixels = np.stack([matching.arranged(views[view][moments], numbers[view]).reshape(-1, 2) for view in rig])
        own = [lenses[view] for view in rig]
        return dict(zip(rig, map(median, errors(own, pixels, triangulate(own, pixels))), strict=True))

    if kept := _agreeing(len(views), lambda rig: max(medians(rig).values()), limit):
        return kept
    each = ", ".join(
        f"{lenses[view].camera.name} {f'{error:.1f} px' if error < math.inf else 'no fit'}"
        for view, error in medians(tuple(range(len(views)))).items()
    )
    raise UserError(
        f"The cameras disagree (median reprojection error: {each}; the limit is {limit:.1f} px), and there are too few "
        "that agree to tell which is at fault. Check the calibration and the time offsets, or add a view."
    )


def _agreeing(count: int, misfit: Callable[[Rig], float], limit: float) -> Rig | None:
    """The cameras to keep, always a majority; None if they disagree and nothing shows which are right.

    `misfit` is the median reprojection error of the worst camera when only these are used.
    """
    misfit = cache(misfit)

    def noise(rig: Rig) -> float:
        """Fewer cameras always fit better, since each point takes three of their numbers. This allows for it."""
        return misfit(rig) * math.sqrt(2 * len(rig) / (2 * len(rig) - 3))

    kept = rig = tuple(range(count))
    while len(rig) - 1 > count / 2 and misfit(kept) > NEGLIGIBLE * limit:
        rig, second, *_ = sorted((tuple(c for c in rig if c != out) for out in rig), key=noise)
        better = noise(kept) > (BETTER if len(rig) > 2 else BETTER_AS_A_PAIR) * noise(rig)
        clear = noise(second) > CLEARER * noise(rig) and misfit(second) > NEGLIGIBLE * limit
        if misfit(rig) <= limit and clear and (better or misfit(kept) > limit):
            kept = rig
    return kept if misfit(kept) <= limit else None
