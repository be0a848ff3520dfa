"""Use cases: cluster skin patterns, apply the clusters to further videos, and name them."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from octron_engine.analysis.derivations import PATTERN, Pooled, analysed_videos, masked_videos
from octron_engine.analysis.measures import MeasureRow, measure_columns
from octron_engine.analysis.pattern.crops import SHAPE, lightness_crops
from octron_engine.analysis.posture import facing
from octron_engine.analysis.settings import PatternSettings
from octron_engine.core.progress import Progress
from octron_engine.trajectories.loader import Trajectories
from storage import derived, history, lake, results
from storage.derived import Tables
from storage.errors import UserError
from storage.files import atomic, new_id
from storage.patterns import PatternModel, current_pattern_model
from storage.project import Project
from storage.videos import Video

TRAINING_CROPS = 1000  # The OCTRON paper's.
CHUNK = 256


def fit(project: Project, videos: Sequence[Video], settings: PatternSettings, progress: Progress) -> Pooled:
    """The project's model serves every video. Another is trained only if asked for, or for a setting that differs."""
    model = current_pattern_model(project)
    chosen = settings.model_dump(exclude={"refit", "device", "every_s"})
    if model is None or settings.refit or any(model.fit().settings[name] != value for name, value in chosen.items()):
        model = _train(project, videos, settings, progress)
    return Pooled(
        [*videos], settings.model_copy(update={"refit": False}), f"There are {model.fit().clusters} clusters."
    )


def measure(project: Project, video: Video, progress: Progress, settings: PatternSettings) -> Tables:
    import zarr

    from octron_engine.analysis.pattern.clusterer import Clusterer

    model, trial = _model(project), Trajectories(project, video)
    clusterer, rows = Clusterer.load(model, settings.device), facing(trial, trial.kind(model.fit().kind), progress)
    every = max(1, min(round(settings.every_s * trial.rate), len(rows) // TRAINING_CROPS))
    rows = rows[rows.frame // trial.stride % every == 0]
    stream, found = lightness_crops(trial, rows, settings.method), np.zeros((len(rows), 4))
    with atomic(model.crops(video)) as temporary:
        stored = zarr.create_array(temporary, shape=(len(rows), *SHAPE), chunks=(CHUNK, *SHAPE), dtype="float16")
        for at in range(0, len(rows), CHUNK):
            progress(f"Classifying {video.name}", at, len(rows))
            stored[at : at + CHUNK] = crops = np.array(list(islice(stream, CHUNK)))
            found[at : at + CHUNK] = np.column_stack(clusterer.classify(crops))
        shutil.rmtree(model.crops(video), ignore_errors=True)
    pc1, pc2, cluster, noise = found.T
    rows = rows.assign(
        pc1=pc1, pc2=pc2, cluster=cluster.astype(int), noise=noise > 0, duration_s=rows.duration_s * every
    )
    return _tables(trial, rows, model, settings)


def _model(project: Project) -> PatternModel:
    if (model := current_pattern_model(project)) is None:
        raise UserError("There are no skin-pattern clusters yet. Run the pattern analysis first.")
    return model


def _train(project: Project, videos: Sequence[Video], settings: PatternSettings, progress: Progress) -> PatternModel:
    from octron_engine.analysis.pattern.clusterer import train

    crops, kind = list[np.ndarray](), settings.kind
    for done, video in enumerate(videos):
        progress("Cropping animals", done, len(videos))
        trial = Trajectories(project, video)
        rows = facing(trial, kind := trial.kind(kind), progress)
        sample = rows.sample(min(len(rows), -(-TRAINING_CROPS // len(videos))), random_state=0)
        crops += lightness_crops(trial, sample.sort_values("frame"), settings.method)
    if len(crops) < (needed := 2 * max(settings.min_cluster_size, settings.min_samples, 5)):
        raise UserError(f"There are {len(crops)} crops with a known head, and clustering needs at least {needed}.")
    last = current_pattern_model(project)
    model = PatternModel(project.analyses / "pattern" / new_id(after=last.folder.name if last else ""))
    with history.replacing(project, model.folder / "fit.json", "a fit of the skin-pattern clusters"):
        train(model, np.array(crops), str(kind), settings, progress)
    return model


def _tables(trial: Trajectories, rows: pd.DataFrame, model: PatternModel, settings: PatternSettings) -> Tables:
    classes = model.classes()
    rows = rows.assign(**{"class": rows.cluster.map(classes).astype(object)})
    seconds = rows.groupby(["individual", "class"], observed=True).duration_s.sum()
    measures: list[MeasureRow] = [
        (name, "share of time in skin class", shown, own.droplevel(0).get(shown, 0) / own.sum(), "")
        for name, own in seconds.groupby(level=0, observed=True)
        for shown in sorted(set(classes.values()))
    ]
    return {"patterns": dict(rows), "pattern_measures": measure_columns(trial, measures, rows)}


def name_clusters(project: Project, names: Mapping[int, str]) -> None:
    """Group clusters into classes by giving them the same name. An empty name leaves a cluster out."""
    model, videos = _model(project), derived.current_videos(project, masked_videos(project), PATTERN)
    unnamed = replace(PATTERN, pooled=lambda project: model.folder.name)
    before = {video: derived.stamp(project, video, unnamed) for video in videos}
    model.name_classes(project, names)
    for video in videos:
        with derived.making(project, video, PATTERN), results.steady(project, video):
            if derived.stamp(project, video, unnamed) == before[video]:  # Only the names are new, so no crop is redone.
                rows = lake.read(lake.part(project, "patterns", video)).to_pandas()
                derived.ensure(project, video, PATTERN, partial(_tables, Trajectories(project, video), rows, model))


def gallery(project: Project, each: int = 8) -> dict[int, np.ndarray]:
    """For each cluster, a strip of its crops from across the videos, as 8-bit grey."""
    import zarr

    model, videos = _model(project), analysed_videos(project, PATTERN)
    rows = pd.concat(
        {
            n: derived.read(project, v, PATTERN, "patterns", ["cluster", "noise"]).to_pandas()
            for n, v in enumerate(videos)
        }
    )
    strips = {}
    for cluster, own in rows[~rows.noise].groupby("cluster"):
        picks = own.index[np.unique(np.linspace(0, len(own) - 1, each).astype(int))]
        crops = [zarr.open_array(model.crops(videos[number]), mode="r")[int(row)] for number, row in picks]
        strips[int(cluster)] = np.clip(np.hstack(crops) * 2.55, 0, 255).astype(np.uint8)
    return strips
