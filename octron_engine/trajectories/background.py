"""How the background of one picture lies in another. Lengths are in the pixels of the reduced pictures."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial import KDTree

from octron_engine.core.geometry import norms

SIDE, CELLS = 512, 16  # Along the picture's longer side. Each cell gives one point, so that all of it has a say.
PATCH = 15
FAINT, CLEAR = 0.3, 1.5  # Grey levels a pixel: the slope of the weakest corner that is used, and of a distinct one.
NOISY = 1.0  # Noise alone makes no corner with a slope of this many times its usual size.
FEWEST = 8  # Points that must agree.
ALIKE, CLEARLY = 0.75, 0.15  # The correlation of a point's two patches, and a difference in it.
AGREE, IN_PLACE = 1.0, 0.35
STAYING = 1 / 3  # If this share of the points stay in place, the rest are on things that move.
MOST_ERROR = 1.0  # That a fit may have, by its own scatter, at the picture's corners.
LEAST_WAY, FAIR_PART = 4.0, 0.12


def mapped(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., 2) points under (..., 3, 3) homographies."""
    whole = np.einsum("...ij,...j->...i", matrix[..., :2], points) + matrix[..., 2]
    return np.asarray(whole[..., :2] / whole[..., 2:])


def corners(width: float, height: float) -> np.ndarray:
    return np.array([(0, 0), (width, 0), (width, height), (0, height)]) - 0.5


def _shift(by: np.ndarray) -> np.ndarray:
    return np.array([[1, 0, by[0]], [0, 1, by[1]], [0, 0, 1.0]])


class Picture:
    """A grey frame, reduced, with its lighting evened out. `boxes` are its animals' x0, y0, x1, y1 in full pixels."""

    def __init__(self, grey: np.ndarray, boxes: np.ndarray) -> None:
        factor = min(1.0, SIDE / max(grey.shape))
        self.reduction = np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])
        while factor < 0.5:  # Halving is many times quicker than any other ratio.
            grey, factor = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), 2 * factor
        small = cv2.resize(grey.astype(np.float32), None, fx=factor, fy=factor)
        smooth = cv2.GaussianBlur(small, (0, 0), 1)
        self._grain = float(np.median(np.abs(small - smooth)[::4, ::4]))
        self._detail = smooth - cv2.blur(small, (PATCH, PATCH))
        contrast = np.sqrt(np.abs(cv2.blur(self._detail**2, (PATCH, PATCH))) + 2)
        self.pixels = np.clip(128 + 40 * self._detail / contrast, 0, 255).astype(np.uint8)
        self.size = self.pixels.shape[::-1]
        self.boxes = mapped(self.reduction, boxes.reshape(-1, 2, 2))
        self.free = np.zeros(self.pixels.shape, bool)
        self.free[PATCH // 2 : -(PATCH // 2), PATCH // 2 : -(PATCH // 2)] = True
        for low, high in self.boxes:
            margin = PATCH / 2 + 0.05 * (high - low)
            (x0, y0), (x1, y1) = np.maximum([low - margin, high + margin + 1], 0).astype(int)
            self.free[y0:y1, x0:x1] = False

    @cached_property
    def _corners(self) -> tuple[np.ndarray, np.ndarray]:
        """The best corner of each cell, and its slope in its weaker direction."""
        cell = max(max(self.size) // CELLS, PATCH // 2)
        slope = 0.5 * np.sqrt(cv2.cornerMinEigenVal(self._detail, 9).clip(0)) * self.free
        slope = np.pad(slope, [(0, -side % cell) for side in slope.shape])
        squares = slope.reshape(len(slope) // cell, cell, -1, cell).swapaxes(1, 2)
        cells = squares.reshape(*squares.shape[:2], -1)
        row, column = np.nonzero(cells.max(axis=2) > FAINT)
        down, across = np.divmod(cells[row, column].argmax(axis=1), cell)
        points = np.column_stack([column * cell + across, row * cell + down])
        return points.astype(np.float32), slope[points[:, 1], points[:, 0]]

    @property
    def points(self) -> np.ndarray:
        return self._corners[0]

    @property
    def is_distinct(self) -> bool:
        """Whether it has so much to go by that it could only fail to match a picture of something else."""
        return bool((self._corners[1] > max(CLEAR, NOISY * self._grain)).sum() >= 2 * FEWEST)


@dataclass(frozen=True)
class Match:
    """`matrix` takes the anchor's pixels to the picture's, and `share` of its points were found there.

    `misfit` is how far parts of the background stray from that, as a share of the way that it has come.
    `strays` (points, 2) is by how much each did, in the anchor's pixels.
    """

    matrix: np.ndarray
    share: float
    misfit: float
    strays: np.ndarray


def match(anchor: Picture, picture: Picture, guess: np.ndarray, strays: np.ndarray | None = None) -> Match | None:
    """None if the two have too little in common. `guess` is about the matrix that is expected.

    The `strays` of the match before keep hold of what is nearer or further than the rest, and so show that it is.
    """
    best = None
    for start in _guesses(anchor, picture, guess) if len(anchor.points) >= FEWEST else ():
        found = _match_from(anchor, picture, start, np.zeros_like(anchor.points) if strays is None else strays)
        if found and (best is None or found.share > best.share):
            best = found
        if best and best.share > 0.3:
            break
    return best


def _guesses(anchor: Picture, picture: Picture, guess: np.ndarray) -> Iterator[np.ndarray]:
    yield guess
    images = [(own.pixels.astype(np.float32) - 128) * own.free for own in (anchor, picture)]
    yield _shift(np.array(cv2.phaseCorrelate(*(cv2.pyrDown(image) for image in images))[0]) * 2)


def _patches(pixels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(n, PATCH²), each with a mean of 0 and a length of 1."""
    offsets = np.mgrid[:PATCH, :PATCH].reshape(2, -1).T.astype(np.float32) - PATCH // 2
    patches = cv2.remap(pixels, points[:, None] + offsets, None, cv2.INTER_LINEAR).astype(np.float32)  # type: ignore[call-overload]
    patches -= patches.mean(axis=1, keepdims=True)
    return np.asarray(patches / np.maximum(np.linalg.norm(patches, axis=1, keepdims=True), 1e-6))


def _match_from(anchor: Picture, picture: Picture, guess: np.ndarray, strays: np.ndarray) -> Match | None:
    expected = np.rint(mapped(guess, anchor.points + strays)).clip(0, np.subtract(picture.size, 1)).astype(int)
    if len(used := np.flatnonzero(picture.free[expected[:, 1], expected[:, 0]])) < FEWEST:
        return None
    # Undoing the guess first keeps the patches alike, however far the camera has turned or zoomed.
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    undone = cv2.warpPerspective(picture.pixels, guess, anchor.size, flags=flags, borderValue=(128,))
    old, new = anchor.points[used], (anchor.points + strays)[used]
    new, found, _ = cv2.calcOpticalFlowPyrLK(
        anchor.pixels, undone, old, new, winSize=(PATCH, PATCH), maxLevel=2, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    patches = _patches(anchor.pixels, old)
    alike = (found[:, 0] > 0) & ((likeness := (patches * _patches(undone, new)).sum(axis=1)) > ALIKE)
    old, new = old[alike].astype(float), mapped(guess, new[alike])
    if len(old) < FEWEST or (matrix := _fitted(old, new, corners(*anchor.size))) is None:
        return None
    # A point on an edge slides along it. It has strayed only if it is clearly less at home where the fit puts it.
    fitted = mapped(np.linalg.inv(guess) @ matrix, old).astype(np.float32)
    strayed = (patches[alike] * _patches(undone, fitted)).sum(axis=1) < likeness[alike] - CLEARLY
    strays = np.zeros_like(strays)
    strays[used[alike]] = own = (mapped(np.linalg.inv(matrix), new) - old) * strayed[:, None]
    way = float(np.median(norms(mapped(matrix, old) - old)))
    return Match(matrix, len(old) / len(anchor.points), _astray(new, own, picture.boxes) / max(way, LEAST_WAY), strays)


def _astray(points: np.ndarray, strays: np.ndarray, boxes: np.ndarray) -> float:
    """How far a fair part of the background has strayed together, or much of that beside the animals."""
    tree, far = KDTree(points), norms(strays)
    neighbours = tree.query(points, 5)[1][:, 1:]
    company = (np.linalg.norm(strays[neighbours] - strays[:, None], axis=2) < far[:, None] / 2).sum(axis=1)
    far = far * ((far > AGREE) & (company >= 2))
    beside = far[tree.query(boxes.mean(axis=1), min(2 * FEWEST, len(points)))[1]]
    return float(max(np.quantile(far, 1 - FAIR_PART), np.median(beside) if len(boxes) else 0))


def _is_plausible(matrix: np.ndarray, outline: np.ndarray) -> bool:
    """Points that were matched by chance can fit a matrix that folds the picture or shrinks it to nothing."""
    depth = outline @ matrix[2, :2] + matrix[2, 2]
    return bool(depth.min() > 0.5 * depth.max() and 0.25 < np.linalg.det(matrix) / depth.mean() ** 3 < 4)


def _fitted(old: np.ndarray, new: np.ndarray, outline: np.ndarray) -> np.ndarray | None:
    """The simplest of a shift, a similarity and a homography that fits, since each freedom adds noise."""
    staying = norms(new - old) < IN_PLACE
    if staying.sum() >= max(FEWEST, STAYING * len(old)) and np.median(norms(new - old)) > AGREE:
        return _shift(np.median((new - old)[staying], axis=0))
    similar, inliers = cv2.estimateAffinePartial2D(old, new, ransacReprojThreshold=AGREE)
    if similar is None or (agreeing := inliers[:, 0] > 0).sum() < FEWEST:
        return None
    matrix, own = np.vstack([similar, (0, 0, 1)]), old[agreeing]

    def scatter(candidate: np.ndarray) -> float:
        return float(np.quantile(norms(mapped(candidate, old) - new), 0.6))

    shift = _shift(np.median(new[agreeing] - own, axis=0))
    spread = np.sqrt(np.square(own - own.mean(axis=0)).sum())
    error = np.median(norms(mapped(matrix, own) - new[agreeing])) * norms(outline - own.mean(axis=0)).max() / spread
    if error > MOST_ERROR or not _is_plausible(matrix, outline):
        return None
    if scatter(shift) < 1.2 * scatter(matrix) + 0.02:
        matrix = shift
    if scatter(matrix) > IN_PLACE and len(old) >= 5 * FEWEST:  # A wide lens that turns, or ground seen aslant.
        full, _ = cv2.findHomography(old, new, cv2.RANSAC, AGREE)
        if full is not None and _is_plausible(full, outline) and scatter(full) < 0.5 * scatter(matrix):
            return np.asarray(full)
    return matrix
