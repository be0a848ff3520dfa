"""Principal components of head-up masks, fitted to all the videos together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.stats import linregress

from octron_engine.analysis.head_up import facing
from octron_engine.analysis.options import ShapeSettings
from octron_engine.analysis.selection import Selection
from octron_engine.core import shapes
from octron_engine.core.crops import rotated_crop
from octron_engine.core.progress import Progress
from octron_engine.trajectories.loader import Measure, Trial, body_masks
from storage import derived, lake
from storage.analysis_schemas import SHAPE_COMPONENTS
from storage.detections import Segmentation
from storage.errors import UserError
from storage.files import new_id
from storage.project import Project
from storage.setups import read_setup
from storage.videos import Video

CANVAS = (64, 48)
MOST_MASKS, EXTREMES = 20_000, 50
NAMES = [f"pc{number + 1}" for number in range(SHAPE_COMPONENTS)]


@dataclass(frozen=True)
class Basis:
    """Each component's share of the variance, and the mean mask of its highest and of its lowest scores."""

    explained: np.ndarray
    highest: np.ndarray
    lowest: np.ndarray


def _fresh_videos(project: Project) -> list[Video]:
    if not (videos := derived.fresh_videos(project, "shape")):
        raise UserError("The shape analysis is missing or out of date. Run it again.")
    return videos


def read_basis(project: Project) -> Basis:
    _fresh_videos(project)
    table = lake.read(derived.shape_basis(project)).to_pydict()
    means = (np.reshape(table[name], (-1, *CANVAS)) for name in ("highest", "lowest"))
    return Basis(np.array(table["explained"]), *means)


def _aligned(segmentation: Segmentation, rows: pd.DataFrame, step: float) -> Iterator[np.ndarray]:
    """Flat head-up masks, at `step` pixels to a cell."""
    for mask, heading in zip(body_masks(segmentation, rows), rows.heading, strict=True):
        centre = np.subtract(mask.centroid, (mask.x0, mask.y0))
        yield rotated_crop(
            shapes.as_bytes(mask).astype(np.float32), centre, heading + np.pi / 2, step, CANVAS[::-1]
        ).ravel()


def _sample(
    project: Project, videos: Sequence[Video], settings: ShapeSettings, progress: Progress
) -> tuple[np.ndarray, float, str | None]:
    """The masks to fit to, the size of a cell in the videos' unit, and the kind of animal.

    Only sampled rows are kept, so that memory does not grow with the number of videos.
    """
    samples, cell, kind = [], 0.0, settings.kind
    for done, video in enumerate(videos):
        progress("Choosing masks", done, len(videos))
        trial = Trial(project, video, "shape")
        if len(rows := facing(trial, kind := trial.kind(kind), progress)):
            cell = max(cell, 1.25 * float(rows.extent.quantile(0.95)) * trial.setup.scale / CANVAS[0])
            own = rows.groupby("individual", observed=True).frame
            most = max(10, min(settings.frames, MOST_MASKS // len(videos) // own.ngroups))
            chosen = own.cumcount() % -(-own.transform("size") // most) == 0
            samples.append((trial.segmentation, rows[chosen], trial.setup.scale))
    masks = list[np.ndarray]()
    for done, (segmentation, rows, scale) in enumerate(samples):
        progress("Aligning masks", done, len(samples))
        masks += _aligned(segmentation, rows, cell / scale)
    return np.array(masks), cell, kind


def analyse(project: Project, videos: Sequence[Video], settings: ShapeSettings, progress: Progress) -> str:
    from sklearn.decomposition import PCA

    if len({read_setup(project, video).unit for video in videos}) > 1:
        raise UserError("Some of these videos have a scale and some do not, and pixels cannot be pooled with mm.")
    masks, cell, kind = _sample(project, videos, settings, progress)
    if len(masks) <= SHAPE_COMPONENTS or not np.ptp(masks, axis=0).any():
        raise UserError("There are too few different masks with a known head to find shape components.")
    pca = PCA(SHAPE_COMPONENTS, svd_solver="randomized", random_state=0).fit(masks)
    order, count = np.argsort(pca.transform(masks), axis=0).T, min(EXTREMES, len(masks) // 2)
    ends = {"highest": order[:, -count:], "lowest": order[:, :count]}
    basis = {"explained": pca.explained_variance_ratio_} | {end: list(masks[at].mean(1)) for end, at in ends.items()}
    lake.write(derived.shape_basis(project), pa.table(basis), id=new_id())

    for video in videos:
        rows = facing(trial := Trial(project, video, "shape"), trial.kind(kind), progress)
        stream = _aligned(trial.segmentation, rows, cell / trial.setup.scale)
        scores = np.zeros((len(rows), SHAPE_COMPONENTS), np.float32)
        for at in range(0, len(rows), 1024):
            progress(f"Scoring shapes in {video.name}", at, len(rows))
            scores[at : at + 1024] = pca.transform(np.array(list(islice(stream, 1024))))
        rows = rows.assign(**dict(zip(NAMES, scores.T, strict=True))).sort_index()
        means = rows.groupby("individual", observed=True)[NAMES].mean().stack()
        measures: list[Measure] = [(name, f"mean shape {pc}", None, value, "") for (name, pc), value in means.items()]
        trial.store({"shapes": dict(rows), "shape_measures": trial.measure_columns(measures)}, settings)
    shares = ", ".join(f"{share:.0%}" for share in pca.explained_variance_ratio_)
    return f"Fitted shape components to {len(masks)} masks. They explain {shares} of the variance."


@dataclass(frozen=True)
class SpeedFit:
    """A straight line through every frame's score against log₁₀ speed, and a `sample` of the frames to draw."""

    r: float
    slope: float
    intercept: float
    frames: int
    unit: str
    sample: pd.DataFrame


def against_speed(project: Project, component: int) -> SpeedFit:
    videos = _fresh_videos(project)
    unit = read_setup(project, videos[0]).unit
    select = f"""select shapes.video, individual, frame, speed_{unit}_s as speed, pc{component} as score
        from shapes join kinematics using (individual, frame) where course_deg is not null order by all"""
    rows = pd.concat(Selection(project, video).query(select, "shapes", "kinematics") for video in videos)
    line = np.full(3, np.nan)
    if rows.speed.nunique() > 1 and rows.score.nunique() > 1:
        found = linregress(np.log10(rows.speed.astype(float)), rows.score.astype(float))
        line = np.array([found.rvalue, found.slope, found.intercept])
    r, slope, intercept = line.tolist()
    return SpeedFit(r, slope, intercept, len(rows), f"{unit}/s", rows.iloc[:: len(rows) // 2000 + 1])
