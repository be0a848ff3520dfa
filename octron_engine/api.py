"""The Python interface: `Results` reads a project, and `Study` also does every step. Videos are given by name."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from octron_engine.analysis.registry import ANALYSES, analyse
from octron_engine.core import shapes
from octron_engine.core.outcome import summarised
from octron_engine.core.progress import Progress, silent
from octron_engine.exchange.bundle import open_project_or_bundle
from octron_engine.exchange.export_request import ExportSettings
from octron_engine.exchange.exports import export
from octron_engine.exchange.import_request import ImportResult
from octron_engine.exchange.imports import import_path
from octron_engine.exchange.poses import poses_of
from octron_engine.formats.prompts import read_prompts
from octron_engine.plots.registry import draw
from octron_engine.settings import AnnotateSettings, TrackSettings, TrainSettings
from octron_engine.tables import sql
from octron_engine.track.review import EditAction
from octron_engine.trajectories.loader import Trajectories
from octron_engine.video.add import add_videos
from octron_engine.video.reader import frame_times
from octron_engine.workflows.remove import Removed, remove
from octron_engine.workflows.restore import Restored, list_steps, restore, taken_back
from storage import lake
from storage.detections import Segmentation
from storage.edits import Edit
from storage.errors import Unconfirmed, UserError
from storage.masks import Mask
from storage.project import MANIFEST, Project
from storage.setups import update_setups
from storage.tracked import find_tracked
from storage.videos import Video, find_video, list_videos

if TYPE_CHECKING:
    import xarray as xr

    from octron_engine.analysis.comparison import Comparison
    from octron_engine.annotate.annotate import AnnotateResult
    from octron_engine.segment.train import TrainedModel

__all__ = ["Masks", "Results", "Study", "Unconfirmed", "UserError"]
Names = str | Iterable[str]


class Masks:
    """One individual's masks as a (frames, height, width) array of booleans, read only as it is indexed.

    `seen` lists the frames that have a mask; the others are all False.
    """

    def __init__(self, segmentation: Segmentation, rows: pd.DataFrame) -> None:
        video = segmentation.video
        self.shape, self.dtype = (video.frame_count, video.height, video.width), np.dtype(bool)
        self._segmentation, self._rows, self.seen = segmentation, rows, rows.frame.unique()

    def __len__(self) -> int:
        return self.shape[0]

    def crops(self, frames: Any = None) -> Iterator[tuple[int, Mask]]:
        """(frame, mask) in order, each mask as a tight crop: `pixels`, with its corner at `x0`, `y0`."""
        rows = self._rows if frames is None else self._rows[self._rows.frame.isin(frames)]
        return zip(rows.frame.tolist(), self._segmentation.masks(rows.detection.to_numpy(np.int64)), strict=True)

    def __getitem__(self, key: Any) -> np.ndarray:
        first, *rest = key if isinstance(key, tuple) else (key,)
        frames = np.arange(len(self))[first]
        pixels = np.zeros((frames.size, *self.shape[1:]), bool)
        for frame, mask in self.crops(frames.ravel()):
            for at in np.flatnonzero(frames == frame):
                shapes.paint(pixels[at], mask, True)
        if first is not Ellipsis:  # From here on it counts among the frames that were read.
            first = slice(None) if isinstance(first, slice) else np.arange(frames.size).reshape(frames.shape)
        return pixels[(first, *rest)]


class Results:
    """A project folder or results bundle, with its review edits applied. A mistake raises `UserError`."""

    def __init__(self, path: str | Path, progress: Progress = silent) -> None:
        self.project, self.progress = open_project_or_bundle(path), progress

    def sql(self, query: str, *parameters: object) -> pd.DataFrame:
        """Any query over the views. Each `?` in it takes one of the parameters."""
        return sql.query(self.project, query, parameters, warn=warnings.warn).to_pandas()

    def _view(self, view: str, order: str, video: str | None) -> pd.DataFrame:
        if video is None:
            return self.sql(f"select * from {view} order by video, {order}")
        return self.sql(f"select * from {view} where video = ? order by {order}", find_video(self.project, video).name)

    def videos(self) -> pd.DataFrame:
        return self.sql("select * from videos")

    def tracks(self, video: str | None = None) -> pd.DataFrame:
        return self._view("tracks", "frame, individual, label", video)

    def keypoints(self, video: str | None = None) -> pd.DataFrame:
        return self._view("keypoints", "frame, individual, keypoint", video)

    def events(self, video: str | None = None) -> pd.DataFrame:
        return self._view("events", "start_frame", video)

    def measures(self, video: str | None = None) -> pd.DataFrame:
        return self._view("measures", "individual, measure, detail", video)

    def masks(self, video: str, individual: str, label: str | None = None) -> Masks:
        """Of all the individual's parts together, or of one `label`."""
        seen = Trajectories(self.project, find_video(self.project, video), whole=True, filled=False)
        rows = seen.tracks[(seen.tracks.individual == individual) & ((seen.tracks.label == label) | (label is None))]
        if rows.empty:
            raise UserError(f"{seen.video.name} has no masks of {individual}{f' as {label}' if label else ''}.")
        seen.segmentation.require_masks()
        return Masks(seen.segmentation, rows)

    def dataset(self, video: str) -> "xr.Dataset":
        """Keypoints, or else centroids, as a poses dataset of the `movement` package: pixels, by time in seconds."""
        from octron_engine.formats.movement import dataset

        found = find_video(self.project, video)
        return dataset(poses_of(self.project, found), frame_times(self.project, found), found.fps)

    def compare(self, measure: str, by: str, replicate: str | None = None, ranks: bool = False) -> "Comparison":
        """A row of `measures` between the groups of a metadata column, as the `compare` command does."""
        from octron_engine.tables.compare import compare

        return compare(self.project, measure, by, replicate, ranks, self.progress)

    def plot(self, figure: str, **parameters: object) -> go.Figure:
        """One of the dashboard's figures. A wrong name lists them all."""
        if (chart := draw(self.project, figure, **parameters)).figure is None:
            raise UserError(f"There is nothing to draw for {figure}. {chart.note}".strip())
        return chart.figure

    def export(self, format: str, out: str | Path, *videos: str, **settings: object) -> Path:
        """Write these videos, by default all, in a format of the `export` command. What is left out is a warning."""
        return export(self.project, format, out, self._find(videos), ExportSettings(**settings), self.progress)

    def _find(self, names: Iterable[str]) -> list[Video] | None:
        return [find_video(self.project, name) for name in names] or None


class Study(Results):
    """A project folder, which is made if need be. Keywords are the options of the command of the same name.

    If some videos of a batch fail, the rest are still done, and then a `UserError` names them.
    """

    def __init__(self, path: str | Path, progress: Progress = silent) -> None:
        super().__init__(path if Path(path, MANIFEST).expanduser().exists() else Project.create(path).root, progress)

    def add(self, *paths: str | Path, fps: float | None = None, copy: bool = False) -> pd.DataFrame:
        """Add videos, or folders of them. Gives the `videos` view."""
        summarised(add_videos(self.project, paths, fps, copy, self.progress))
        return self.videos()

    def import_(self, path: str | Path, video: str | None = None, **options: Any) -> ImportResult:
        """Another tool's file. `options` are `fps`, `purpose`, `observation`, `min_confidence` and `split`.

        It raises `Unconfirmed` instead of replacing proofread tracks, unless you pass `replace=True`.
        """
        return import_path(self.project, path, video, **options, progress=self.progress)

    def annotate(self, video: str, prompts: pd.DataFrame | str | Path, **settings: object) -> "AnnotateResult":
        """Turn boxes or points into masks, and propagate them. `prompts` is a prompts file, or has its columns."""
        from octron_engine.annotate.annotate import annotate

        with TemporaryDirectory() as folder:
            if isinstance(prompts, pd.DataFrame):
                prompts.to_csv(prompts := Path(folder, "prompts.csv"), index=False)
            prompted = read_prompts(prompts)
        chosen = AnnotateSettings.of(**settings)
        return annotate(self.project, find_video(self.project, video), prompted, chosen, self.progress)

    def train(self, **settings: object) -> "TrainedModel":
        from octron_engine.segment.train import train

        return train(self.project, TrainSettings.of(**settings), self.progress)

    def track(self, *videos: str, replace: bool = True, **settings: object) -> pd.DataFrame:
        """Segment and link these videos, by default all that are not finished. Gives the `quality` view.

        Edits are carried over. With `replace=False`, it raises `Unconfirmed` instead of replacing proofread tracks.
        """
        from octron_engine.track.track import track

        summarised(track(self.project, self._find(videos), TrackSettings.of(**settings), self.progress, replace))
        return self.sql("select * from quality order by video")

    def edit(self, video: str, action: EditAction, *names: str, first: int = 0, last: int | None = None) -> Edit:
        """Correct the tracks from frame `first`: swap, split, merge, rename, delete, interpolate, confirm or undo."""
        from octron_engine.track.review.proofread import edit

        return edit(self.project, find_tracked(self.project, [video])[0], action, names, first, last)

    def setup(self, *videos: str, **fields: object) -> pd.DataFrame:
        """Set fields of `storage.setups.Setup` for these videos, by default all. Gives the `videos` view."""
        update_setups(self.project, dict.fromkeys(self._find(videos) or list_videos(self.project), fields))
        return self.videos()

    def analyse(self, analysis: str, *videos: str, **settings: object) -> pd.DataFrame:
        """Run an analysis on these videos, by default all. Gives its measures or, if it has none, its table."""
        done = analyse(self.project, analysis, self._find(videos), settings, self.progress)
        table = [*ANALYSES[analysis].derivation.tables][-1]
        parts = (lake.part(self.project, table, find_video(self.project, name)) for name in done.computed + done.kept)
        return pd.concat((lake.read(part).to_pandas() for part in parts), ignore_index=True)

    def remove(self, *videos: str, model: Names = (), annotator: Names = (), name: Names = ()) -> Removed:
        """Remove videos or 3D trials, models, annotators and lasting names. A linked file is never touched."""
        others = ([own] if isinstance(own, str) else list(own) for own in (model, annotator, name))
        return remove(self.project, videos, *others)

    def history(self, video: str | None = None) -> pd.DataFrame:
        """A row for each step that added, replaced or removed something, newest first."""
        undone = taken_back(steps := list_steps(self.project))
        steps = [step for step in steps if step.concerns(video)]
        rows = [(own.name, own.time, own.author, own.title, own.lines, own.id in undone) for own in steps]
        return pd.DataFrame(rows, columns=["step", "time", "author", "title", "changes", "taken_back"])

    def restore(self, step: str, replace: bool = False) -> Restored:
        """Take back a step of `history()`. That is a step too, and can be taken back."""
        return restore(self.project, step, replace)
