"""Principal components of head-up masks, fitted to all the videos together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.stats import linregress

from octron_engine.analysis.derivations import SHAPE, Pooled, analysed_videos, masked_videos, shape_pool
from octron_engine.analysis.measures import MeasureRow, measure_columns
from octron_engine.analysis.posture import facing
from octron_engine.analysis.selection import query_each
from octron_engine.analysis.settings import ShapeSettings
from octron_engine.core import shapes
from octron_engine.core.crops import rotated_crop
from octron_engine.core.progress import Progress
from octron_engine.trajectories.camera import camera_of
from octron_engine.trajectories.loader import Trajectories, body_masks, view
from storage import lake
from storage.analysis_schemas import SHAPE_COMPONENTS
from storage.derived import Tables
from storage.detections import Segmentation
from storage.errors import UserError
from storage.files import digest
from storage.project import Project
from storage.setups import read_setup
from storage.videos import Video

CANVAS = (64, 48)
CANVAS_LENGTHS = 1.25  # The canvas is this many of the longest bodies high, so that none is cut off.
MOST_MASKS = 20_000  # Bounds the memory and time of the fit.
EXTREMES = 50  # The OCTRON paper averages this many masks at each end of a component.
NAMES = [f"pc{number + 1}" for number in range(SHAPE_COMPONENTS)]


@dataclass(frozen=True)
class Basis:
    """Each component's share of the variance, and the mean mask of its highest and of its lowest scores."""

    explained: np.ndarray
    highest: np.ndarray
    lowest: np.ndarray


def read_basis(project: Project) -> Basis:
    analysed_videos(project, SHAPE)
    table = lake.read(project.shape_basis).to_pydict()
    means = (np.reshape(table[name], (-1, *CANVAS)) for name in ("highest", "lowest"))
    return Basis(np.array(table["explained"]), *means)


def _aligned(segmentation: Segmentation, rows: pd.DataFrame, step: float) -> Iterator[np.ndarray]:
    """Flat head-up masks, at `step` pixels to a cell."""
    for mask, heading, zoom in zip(body_masks(segmentation, rows), rows.heading, np.abs(view(rows)), strict=True):
        centre = np.subtract(mask.centroid, (mask.x0, mask.y0))
        yield rotated_crop(
            shapes.as_bytes(mask).astype(np.float32), centre, heading + np.pi / 2, step / float(zoom), CANVAS[::-1]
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
        trial = Trajectories(project, video)
        kind = kind or next(iter(trial.bodies), None)
        if kind in trial.bodies and len(rows := facing(trial, kind, progress)):
            cell = max(cell, CANVAS_LENGTHS * float(rows.extent.quantile(0.95)) * trial.setup.scale / CANVAS[0])
            own = rows.groupby("individual", observed=True).frame
            most = max(10, min(settings.frames, MOST_MASKS // len(videos) // own.ngroups))
            chosen = own.cumcount() % -(-own.transform("size") // most) == 0
            samples.append((trial.segmentation, rows[chosen], trial.setup.scale))
    masks = list[np.ndarray]()
    for done, (segmentation, rows, scale) in enumerate(samples):
        progress("Aligning masks", done, len(samples))
        masks += _aligned(segmentation, rows, cell / scale)
    return np.array(masks), cell, kind


def fit(project: Project, videos: Sequence[Video], settings: ShapeSettings, progress: Progress) -> Pooled:
    """Scores compare only on the same components, so these are fitted to every video in the unit of the chosen ones."""
    units = {video: read_setup(project, video).unit for video in masked_videos(project)}
    if len({units[video] for video in videos}) > 1:
        raise UserError("Some of these videos have a scale and some do not, and pixels cannot be pooled with mm.")
    videos, pool = [video for video, unit in units.items() if unit == units[videos[0]]], shape_pool(project)
    name = digest([pool, units[videos[0]], settings.model_dump()])
    if lake.note(project.shape_basis, "id") != name:
        masks, cell, kind = _sample(project, videos, settings, progress)
        if len(masks) <= SHAPE_COMPONENTS or not np.ptp(masks, axis=0).any():
            raise UserError(f"Too few different masks of {kind or 'an animal'} have a known head to find components.")
        if pool != shape_pool(project):
            raise UserError("A video's tracks or set-up changed while the shape components were fitted. Run it again.")
        notes = {"id": name, "pool": pool, "cell": repr(cell), "kind": str(kind), "masks": str(len(masks))}
        lake.write(project.shape_basis, _components(masks), **notes)
    shares = ", ".join(f"{share:.0%}" for share in lake.read(project.shape_basis)["explained"].to_pylist())
    count = lake.note(project.shape_basis, "masks")
    return Pooled(videos, settings, f"The components, fitted to {count} masks, explain {shares} of the variance.")


def _components(masks: np.ndarray) -> pa.Table:
    from sklearn.decomposition import PCA

    pca = PCA(SHAPE_COMPONENTS, svd_solver="randomized", random_state=0).fit(masks)
    order, count = np.argsort(pca.transform(masks), axis=0).T, min(EXTREMES, len(masks) // 2)
    ends = {end: list(masks[at].mean(1)) for end, at in (("highest", order[:, -count:]), ("lowest", order[:, :count]))}
    axes = {"axis": list(pca.components_), "mean_score": pca.components_ @ pca.mean_}
    return pa.table({"explained": pca.explained_variance_ratio_, **ends, **axes})


def measure(project: Project, video: Video, progress: Progress, settings: ShapeSettings) -> Tables:
    basis, notes = lake.read(project.shape_basis).to_pydict(), lake.notes(project.shape_basis)
    rows = facing(trial := Trajectories(project, video), notes["kind"], progress)
    stream = _aligned(trial.segmentation, rows, float(notes["cell"]) / trial.setup.scale)
    scores, axes = np.zeros((len(rows), SHAPE_COMPONENTS), np.float32), np.array(basis["axis"], np.float32).T
    for at in range(0, len(rows), 1024):
        progress(f"Scoring shapes in {video.name}", at, len(rows))
        scores[at : at + 1024] = np.array(list(islice(stream, 1024))) @ axes - basis["mean_score"]
    rows = rows.assign(**dict(zip(NAMES, scores.T, strict=True))).sort_index()
    means = rows.groupby("individual", observed=True)[NAMES].mean().stack()
    measures: list[MeasureRow] = [(name, f"mean shape {pc}", None, value, "") for (name, pc), value in means.items()]
    return {"shapes": dict(rows), "shape_measures": measure_columns(trial, measures, rows)}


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
    videos = analysed_videos(project, SHAPE)
    unit = read_setup(project, videos[0]).unit
    select = f"""select shapes.video, individual, frame, speed_{unit}_s as speed, pc{component} as score
        from shapes join kinematics using (individual, frame) where course_deg is not null order by all"""
    rows = query_each(project, videos, select, "shapes", "kinematics")
    if rows.empty:
        for video in videos:
            camera_of(project, video).require_places()
    line = np.full(3, np.nan)
    if rows.speed.nunique() > 1 and rows.score.nunique() > 1:
        found = linregress(np.log10(rows.speed.astype(float)), rows.score.astype(float))
        line = np.array([found.rvalue, found.slope, found.intercept])
    r, slope, intercept = line.tolist()
    return SpeedFit(r, slope, intercept, len(rows), f"{unit}/s", rows.iloc[:: len(rows) // 2000 + 1])
