"""Whether the camera moves during a trial, and where its pictures then lie on the background."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd

from octron_engine.core.progress import Progress, silent
from octron_engine.trajectories.background import corners, mapped
from octron_engine.trajectories.camera_path import MOST_MISFIT, apart, follow
from octron_engine.video.reader import frame_times
from storage import derived, lake
from storage.bounds import Extent, reach
from storage.clocks import views_ahead
from storage.errors import UserError
from storage.project import Project
from storage.results import current_segmentation
from storage.setups import read_setup
from storage.tracked import CAMERA_PATH, CLEANED, can_tell_camera, is_at_hand
from storage.videos import Video, list_videos

MOST_LOST = 0.1  # Of the trial, in which the background may be lost. Those frames are gaps in the tracks.
MOST_ASTRAY, A_JOLT = 0.1, 2  # Of the frames in which the camera is under way, this share or number may misfit.
MOST_IN_3D = 0.005  # Of its diagonal, by which a view of a 3D recording may move.
MOST_SLANT, MOST_STRETCH = 2.0, 1.12  # Laid on the first, a picture's scale from side to side, and by direction.


class Withheld(UserError):
    """What was asked for needs places, and the camera's movement does not allow any."""


@dataclass(frozen=True, eq=False)
class Camera:
    """`note` says what was found. With `matrices`, places are `followed` against the background.

    These are (frames, 3, 3). They take each frame's pixels to those of frame `reference`, and are NaN where the
    background was lost. A camera that is `unknown` is taken to be fixed.
    """

    state: Literal["fixed", "unknown", "followed", "withheld"]
    note: str = ""
    matrices: np.ndarray | None = None
    reference: int = 0
    way: float = 0.0  # The furthest that it moves the picture from its usual place, in pixels.
    reason: str = ""  # Why places are withheld, as a clause.

    @property
    def moves(self) -> bool:
        return self.state in ("followed", "withheld")

    @property
    def withheld(self) -> bool:
        return self.state == "withheld"

    def require_places(self) -> None:
        if self.withheld:
            raise Withheld(self.note)

    def place(self, frames: np.ndarray | int, points: np.ndarray) -> np.ndarray:
        """Where (..., 2) points of these frames lie on the background."""
        return points if self.matrices is None else mapped(self.matrices[frames], points)

    def factor(self, frames: np.ndarray | int, points: np.ndarray) -> np.ndarray:
        """Complex: what to multiply a short arrow x + iy at (..., 2) points by, to lay it on the background."""
        if self.matrices is None:
            return np.ones(points.shape[:-1], np.complex64)
        here = self.place(frames, points)
        across, down = ((self.place(frames, points + step) - here) @ (1, 1j) for step in np.eye(2))
        return np.asarray((across - 1j * down) / 2)


FIXED = Camera("fixed")


def camera_of(project: Project, video: Video, progress: Progress = silent) -> Camera:
    """The first time, this looks at the video. What it finds is stored, and holds when the file is not at hand."""
    if derived.settings_of(project, CLEANED).camera == "fixed":
        return Camera("unknown", f"The camera of {video.name} is taken to be fixed, as the settings say.")
    setup = read_setup(project, video)
    if setup.is_3d:
        return _of_views(project, video, progress)
    if not can_tell_camera(project, video):
        return Camera("unknown", f"The file of {video.name} is not at hand, so its camera is taken to be fixed.")
    if (segmentation := current_segmentation(project, video)) is None:
        return Camera("unknown", f"{video.name} has not been tracked yet.")
    if is_at_hand(project, video):
        derived.ensure(project, video, CAMERA_PATH, lambda _: follow(segmentation, progress))
    return _camera(project, video, setup.window(video), lake.note(lake.part(project, "camera_path", video), "stamp"))


def _of_views(project: Project, recording: Video, progress: Progress) -> Camera:
    """3D takes its cameras to stay where they are, so nothing can make up for one that does not."""
    names, states = views_ahead(project, recording), set[str]()
    for view in (video for video in list_videos(project) if video.name in names):
        if (camera := camera_of(project, view, progress)).way > MOST_IN_3D * np.hypot(view.width, view.height):
            return _withheld(recording, f"its view {view.name} does not stay as it was calibrated")
        states.add(camera.state)
    unknown = Camera("unknown", f"The cameras of {recording.name} cannot all be checked, and are taken to be fixed.")
    return unknown if not states or "unknown" in states else FIXED


def camera_notes(project: Project, videos: Iterable[Video]) -> list[str]:
    """What whoever reads a result should know: one note for each of the videos whose camera moves."""
    return [camera.note for video in videos if (camera := camera_of(project, video)).moves]


def ground(project: Project, video: Video) -> Extent:
    """What holds every place of the trial: the picture or, under a camera that is followed, all that it shows."""
    if (matrices := camera_of(project, video).matrices) is None:
        return reach(project, video)
    seen = mapped(matrices[:, None], corners(video.width, video.height)).reshape(-1, 2)
    low, high = np.nanmin(seen, axis=0), np.nanmax(seen, axis=0)
    return Extent(*low.tolist(), *(high - low).tolist())


@lru_cache(maxsize=16)
def _camera(project: Project, video: Video, window: tuple[float, float], stamp: str | None) -> Camera:
    path = lake.read(lake.part(project, "camera_path", video)).to_pandas()
    times = frame_times(project, video)
    first, stop = np.searchsorted(times, np.subtract(window, 1e-9)).clip([0, 1], [len(times) - 1, len(times)])
    trial = _judged(video, path, range(first, max(stop, first + 1)), times)
    if first == 0 or trial.withheld or trial.state == "unknown":
        return trial
    # Zones and the scale are drawn on the video's first frame, so places are given in that wherever they can be.
    whole = _judged(video, path, range(max(stop, first + 1)), times)
    if whole.matrices is None or whole.reference != 0 or np.isnan(whole.matrices[trial.reference or first]).any():
        return trial
    whole.matrices[:first] = np.nan
    return whole


def _withheld(video: Video, why: str) -> Camera:
    note = (
        f"The camera of {video.name} moves, and {why}. "
        "Distance, speed, immobility, zones and places are withheld, since they would be the picture's motion. "
        "If it is the scene that moves, set camera to fixed in the movement settings."
    )
    return Camera("withheld", note, way=np.inf, reason=f"its camera moves, and {why}")


def _keeps_its_scale(matrices: np.ndarray, video: Video) -> bool:
    """A camera that turns far lays its pictures ever more aslant on the first, which stretches them."""
    outline = corners(video.width, video.height)
    depth = matrices[:, 2, :2] @ outline.T + matrices[:, 2, 2:]
    cross = mapped(matrices[:, None], outline.mean(axis=0) + np.eye(3, 2))
    longer, shorter = np.linalg.svd(cross[:, :2] - cross[:, 2:], compute_uv=False).T
    return bool((depth.max(axis=1) < MOST_SLANT * depth.min(axis=1)).all() and (longer < MOST_STRETCH * shorter).all())


def _judged(video: Video, path: pd.DataFrame, frames: range, times: np.ndarray) -> Camera:
    """From the rows of `camera_path`, each of which stands for the frames up to the next."""
    if path.centred.iloc[0]:
        return _withheld(video, "seems to follow the animal, over a background too blank to measure that against")
    low, high = np.searchsorted(path.frame, frames.start, "right") - 1, np.searchsorted(path.frame, frames[-1])
    path = path.iloc[max(low, 0) : high + 1]
    seen, matrices = path.frame.to_numpy(), np.reshape(path.matrix.tolist(), (-1, 3, 3))
    lasts, tolerance = np.diff([frames.start, *seen[1:].clip(max=frames.stop), frames.stop]), path.tolerance.iloc[0]
    own = (path.shot == np.bincount(path.shot, lasts).argmax()).to_numpy()
    blank = path.blank.to_numpy() & (seen > seen[0])
    way = float(apart(matrices[own], np.median(matrices[own], axis=0), video).max())
    moves = way >= tolerance
    if not moves and not lasts[~own].any():
        unseen = f"The background of {video.name} is too blank to show whether the camera moves. It is taken as fixed."
        return Camera("unknown", unseen) if blank.sum() > (len(blank) - 1) / 2 else FIXED
    known = own & ~(blank & moves)
    if (lost := lasts[~known].sum()) > MOST_LOST * len(frames):
        at = times[seen[np.argmax(known != known[0])]] if known.any() else times[frames.start]
        cause = "the background is too blank or blurred" if blank[~known].mean() > 0.5 else "there is a cut or a blur"
        return _withheld(video, f"it cannot be followed through {at:.1f} s, where {cause}")
    under_way = np.append(False, apart(matrices[1:], matrices[:-1], video) > tolerance / 10)
    if (path.misfit[known & under_way] > MOST_MISFIT).sum() > max(MOST_ASTRAY * under_way.sum(), A_JOLT):
        return _withheld(video, "the background does not move as one, as with near and far things or with water")
    laid = np.linalg.inv(matrices[known][0]) @ matrices[known]
    if not _keeps_its_scale(laid, video):
        return _withheld(video, "it turns too far for one scale to hold")
    every, reference = np.full((video.frame_count, 3, 3), np.nan), max(int(seen[known][0]), frames.start)
    wanted = np.array(frames)[known[(np.searchsorted(seen, frames, "right") - 1).clip(0)]]
    for row, column in np.ndindex(3, 3):
        every[wanted, row, column] = np.interp(wanted, seen[known], laid[:, row, column] / laid[:, 2, 2])
    notes = [
        f"The camera of {video.name} moves, so places and movement are measured against the background, "
        f"as it lies in frame {reference}."
    ] * bool(moves)
    notes += [f"The background of {video.name} is lost in {lost} frames, which count as gaps."] * bool(lost)
    return Camera("followed", " ".join(notes), every, reference, way)
