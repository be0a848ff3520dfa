"""Use cases: cluster skin patterns, apply the clusters to further videos, and name them."""

import shutil
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from octron_engine.analysis.head_up import facing
from octron_engine.analysis.options import PatternSettings
from octron_engine.analysis.pattern.crops import SHAPE, lightness_crops
from octron_engine.analysis.registry import last_settings
from octron_engine.core.progress import Progress
from octron_engine.trajectories.loader import Measure, Trial
from storage import derived
from storage.errors import UserError
from storage.files import atomic, new_id
from storage.patterns import PatternModel, current_pattern_model
from storage.project import Project
from storage.videos import Video

TRAINING_CROPS, CHUNK = 1000, 256


def analyse(project: Project, videos: Sequence[Video], settings: PatternSettings, progress: Progress) -> str:
    import zarr

    from octron_engine.analysis.pattern.classifier import Classifier

    model = current_pattern_model(project)
    chosen = settings.model_dump(exclude_unset=True, exclude={"refit", "device", "every_s"})
    if model is None or settings.refit or any(model.fit().settings[name] != value for name, value in chosen.items()):
        model = _fit(project, videos, settings, progress)
    classifier, kind, noise, total = Classifier.load(model, settings.device), model.fit().kind, 0, 0
    settings = classifier.settings.model_copy(update={"every_s": settings.every_s})
    for video in videos:
        trial = Trial(project, video, "pattern")
        rows = facing(trial, trial.kind(kind), progress)
        every = max(1, min(round(settings.every_s * trial.rate), len(rows) // TRAINING_CROPS))
        rows = rows[rows.frame // trial.segmentation.run.stride % every == 0]
        stream, found = lightness_crops(trial, rows, settings.method), np.zeros((len(rows), 4))
        with atomic(model.crops(video)) as temporary:
            stored = zarr.create_array(temporary, shape=(len(rows), *SHAPE), chunks=(CHUNK, *SHAPE), dtype="float16")
            for at in range(0, len(rows), CHUNK):
                progress(f"Classifying {video.name}", at, len(rows))
                stored[at : at + CHUNK] = crops = np.array(list(islice(stream, CHUNK)))
                found[at : at + CHUNK] = np.column_stack(classifier.classify(crops))
            shutil.rmtree(model.crops(video), ignore_errors=True)
        rows = rows.assign(
            pc1=found[:, 0],
            pc2=found[:, 1],
            cluster=found[:, 2].astype(int),
            noise=found[:, 3] > 0,
            duration_s=rows.duration_s * every,
        )
        _store(trial, rows, model, settings)
        noise, total = noise + int(rows.noise.sum()), total + len(rows)
    return f"{total} crops fell into {model.fit().clusters} clusters; {noise} of them are noise."


def _fit(project: Project, videos: Sequence[Video], settings: PatternSettings, progress: Progress) -> PatternModel:
    from octron_engine.analysis.pattern.classifier import fit

    crops, kind = list[np.ndarray](), settings.kind
    for done, video in enumerate(videos):
        progress("Cropping animals", done, len(videos))
        trial = Trial(project, video, "pattern")
        rows = facing(trial, kind := trial.kind(kind), progress)
        sample = rows.sample(min(len(rows), -(-TRAINING_CROPS // len(videos))), random_state=0)
        crops += lightness_crops(trial, sample.sort_values("frame"), settings.method)
    if len(crops) < (needed := 2 * max(settings.min_cluster_size, settings.min_samples, 5)):
        raise UserError(f"There are {len(crops)} crops with a known head, and clustering needs at least {needed}.")
    last = current_pattern_model(project)
    model = PatternModel(project.analyses / "pattern" / new_id(after=last.folder.name if last else ""))
    fit(model, np.array(crops), str(kind), settings, progress)
    return model


def _store(trial: Trial, rows: pd.DataFrame, model: PatternModel, settings: PatternSettings) -> None:
    classes = model.classes()
    rows = rows.assign(**{"class": rows.cluster.map(classes).astype(object)})
    seconds = rows.groupby(["individual", "class"], observed=True).duration_s.sum()
    measures: list[Measure] = [
        (name, "share of time in skin class", shown, own.droplevel(0).get(shown, 0) / own.sum(), "")
        for name, own in seconds.groupby(level=0, observed=True)
        for shown in sorted(set(classes.values()))
    ]
    trial.store({"patterns": dict(rows), "pattern_measures": trial.measure_columns(measures)}, settings)


def name_clusters(project: Project, names: Mapping[int, str]) -> None:
    """Group clusters into classes by giving them the same name. An empty name leaves a cluster out."""
    if (model := current_pattern_model(project)) is None:
        raise UserError("There are no skin-pattern clusters yet. Run the pattern analysis first.")
    videos = derived.fresh_videos(project, "pattern")
    tables = [derived.read(project, video, "patterns").to_pandas() for video in videos]
    model.name_classes(names)
    for video, rows in zip(videos, tables, strict=True):
        _store(Trial(project, video, "pattern"), rows, model, last_settings(project, video, "pattern"))


def gallery(project: Project, each: int = 8) -> dict[int, np.ndarray]:
    """For each cluster, a strip of its crops from across the videos, as 8-bit grey."""
    import zarr

    model, videos = current_pattern_model(project), derived.fresh_videos(project, "pattern")
    if not (model and videos):
        return {}
    rows = pd.concat(
        {n: derived.read(project, v, "patterns", ["cluster", "noise"]).to_pandas() for n, v in enumerate(videos)}
    )
    strips = {}
    for cluster, own in rows[~rows.noise].groupby("cluster"):
        picks = own.index[np.unique(np.linspace(0, len(own) - 1, each).astype(int))]
        crops = [zarr.open_array(model.crops(videos[number]), mode="r")[int(row)] for number, row in picks]
        strips[int(cluster)] = np.clip(np.hstack(crops) * 2.55, 0, 255).astype(np.uint8)
    return strips
