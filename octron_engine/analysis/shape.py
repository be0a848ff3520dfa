"""Principal components of head-up masks, fitted to all the videos together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.stats import linregress

from octron_engine import shapes
from octron_engine.analysis.head_up import facing, upright
from octron_engine.analysis.options import ShapeSettings
from octron_engine.analysis.selection import Selection
from octron_engine.analysis.trial import Measure, Trial
from octron_engine.progress import Progress
from storage import derived, lake
from storage.analysis_schemas import SHAPE_COMPONENTS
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


def read_basis(project: Project) -> Basis:
    table = lake.read(derived.shape_basis(project)).to_pydict()
    return Basis(
        np.array(table["explained"]), *(np.reshape(table[name], (-1, *CANVAS)) for name in ("highest", "lowest"))
    )


def _aligned(trial: Trial, rows: pd.DataFrame, cell: float) -> Iterator[np.ndarray]:
    """Flat head-up masks, at `cell` of the video's unit to a cell."""
    steps = np.full(2, cell / trial.setup.scale)
    for mask, heading in zip(trial.masks(rows), rows.heading, strict=True):
        centre = np.subtract(mask.centroid, (mask.x0, mask.y0))
        yield upright(shapes.as_bytes(mask).astype(np.float32), centre, heading, steps, CANVAS).ravel()


def analyse(project: Project, videos: Sequence[Video], settings: ShapeSettings, progress: Progress) -> str:
    from sklearn.decomposition import PCA

    if len({read_setup(project, video).unit for video in videos}) > 1:
        raise UserError("Some of these videos have a scale and some do not, and pixels cannot be pooled with mm.")
    sample, cell, kind = list[np.ndarray](), 0.0, settings.kind
    for video in videos:
        trial = Trial(project, video, "shape")
        rows = facing(trial, kind := trial.kind(kind), progress)
        cell = (
            max(cell, 1.25 * float(rows.extent.quantile(0.95)) * trial.setup.scale / CANVAS[0]) if len(rows) else cell
        )
    for done, video in enumerate(videos):
        progress("Aligning masks", done, len(videos))
        rows = facing(trial := Trial(project, video, "shape"), trial.kind(kind), progress)
        own = rows.groupby("individual", observed=True).frame
        most = max(10, min(settings.frames, MOST_MASKS // len(videos) // max(own.ngroups, 1)))
        sample += _aligned(trial, rows[own.cumcount() % -(-own.transform("size") // most) == 0], cell)
    if len(sample) <= SHAPE_COMPONENTS or not np.ptp(masks := np.array(sample), axis=0).any():
        raise UserError("There are too few different masks with a known head to find shape components.")
    pca = PCA(SHAPE_COMPONENTS, svd_solver="randomized", random_state=0).fit(masks)
    order, count = np.argsort(pca.transform(masks), axis=0).T, min(EXTREMES, len(masks) // 2)
    extremes = {
        "highest": list(masks[order[:, -count:]].mean(axis=1)),
        "lowest": list(masks[order[:, :count]].mean(axis=1)),
    }
    lake.write(
        derived.shape_basis(project), pa.table({"explained": pca.explained_variance_ratio_, **extremes}), id=new_id()
    )

    for video in videos:
        rows = facing(trial := Trial(project, video, "shape"), trial.kind(kind), progress)
        stream, scores = _aligned(trial, rows, cell), np.zeros((len(rows), SHAPE_COMPONENTS), np.float32)
        for at in range(0, len(rows), 1024):
            progress(f"Scoring shapes in {video.name}", at, len(rows))
            scores[at : at + 1024] = pca.transform(np.array(list(islice(stream, 1024))))
        rows = rows.assign(**dict(zip(NAMES, scores.T, strict=True))).sort_index()
        means = rows.groupby("individual", observed=True)[NAMES].mean().stack()
        measures: list[Measure] = [
            (name, f"mean shape {component}", None, value, "") for (name, component), value in means.items()
        ]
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
    videos = derived.fresh_videos(project, "shape")
    if len(units := {read_setup(project, video).unit for video in videos}) != 1:
        raise UserError("The shape analysis is missing or out of date. Run it again.")
    (unit,) = units
    select = f"""select shapes.video, individual, frame, speed_{unit}_s as speed, pc{component} as score
        from shapes join kinematics using (individual, frame) where course_deg is not null order by all"""
    rows = pd.concat(Selection(project, video).query(select, "shapes", "kinematics") for video in videos)
    line = np.full(3, np.nan)
    if rows.speed.nunique() > 1 and rows.score.nunique() > 1:
        found = linregress(np.log10(rows.speed.astype(float)), rows.score.astype(float))
        line = np.array([found.rvalue, found.slope, found.intercept])
    r, slope, intercept = line.tolist()
    return SpeedFit(r, slope, intercept, len(rows), f"{unit}/s", rows.iloc[:: len(rows) // 2000 + 1])
