"""The OCTRON paper's accuracy evaluation: models against people, on frames painted independently."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import stats

from octron_engine.core.objects import declarations
from octron_engine.core.progress import Progress, silent
from octron_engine.models.protocol import CONFIDENT, Detection
from octron_engine.segment.inference import ModelChoice, detection_rows, segment_frames
from octron_engine.settings import SegmentSettings, TrainSettings
from storage import evaluation, lake, schemas
from storage.annotations import Annotations, project_labels
from storage.detections import masks_of
from storage.masks import Mask, union
from storage.models import FrameRef, Model, list_models, usable_models
from storage.project import Project
from storage.videos import Video, list_videos

FRAMES_PER_VIDEO = 25  # More give steadier scores, and every annotator must paint them all.
CONSENSUS = "Consensus"
COLUMNS = ["model", "training_frames", "video", "frame", "label", "annotator", "predicted", "iou"]


def draw_evaluation_set(project: Project, videos: Sequence[Video], count: int = FRAMES_PER_VIDEO, seed: int = 0) -> int:
    """Reserve random frames of each video, among those that are not annotated and that no model has learnt from."""
    rng, drawn, used = np.random.default_rng(seed), [], evaluation.evaluation_frames(project)
    learnt = evaluation.frames_by_video(list(project.models.glob("*/second_round.json")))
    for ref in (ref for model in list_models(project) for refs in model.record.split.values() for ref in refs):
        learnt.setdefault(ref.video_id, set()).add(ref.frame)
    for video in videos:
        taken = [*used.get(video.id, ()), *learnt.get(video.id, ()), *Annotations(project, video).frames()]
        free = np.setdiff1d(np.arange(video.frame_count), taken)
        drawn += [FrameRef(video_id=video.id, frame=n) for n in rng.permutation(free)[:count].tolist()]
    evaluation.reserve(project, drawn)
    return len(drawn)


def paintings(project: Project, video: Video, annotator: evaluation.Annotator) -> Annotations:
    """An annotator's work on a video, with one object for each label: all its animals are painted as one mask."""
    annotations = Annotations(project, video, annotator.root)
    if new := declarations(annotations, [(label, label.name) for label in project_labels(project).values()]):
        annotations.write(objects=new)
    return annotations


def _videos(project: Project) -> Iterator[tuple[Video, set[int]]]:
    frames = evaluation.evaluation_frames(project)
    return ((video, frames[video.id]) for video in list_videos(project) if video.id in frames)


def is_predicted(project: Project, model: Model) -> bool:
    """Whether the model has been run on the whole evaluation set. One without masks need not be."""
    return not model.record.masks or all(
        lake.note(model.folder / "evaluation" / f"{video.id}.parquet", "frames") == str(sorted(frames))
        for video, frames in _videos(project)
    )


def predict_evaluation_set(project: Project, model: Model, progress: Progress = silent) -> None:
    """Store the model's masks, one for each label and frame. Scores are made from them when asked for."""
    choice = ModelChoice(project, SegmentSettings(model=model.id, confidence=CONFIDENT), compile=False)
    for video, frames in _videos(project):
        rows = []
        for done, (frame, found) in enumerate(segment_frames(choice, video, sorted(frames))):
            progress(f"Running {model.id} on {video.name}", done, len(frames))
            groups = {label: [d for d in found if d.label == label] for label in {d.label for d in found}}
            merged = [
                Detection(label, mask, float(np.mean([d.confidence for d in group])))
                for label, group in groups.items()
                if (mask := union(d.mask for d in group))
            ]
            rows += detection_rows(frame, merged)
        table = pa.Table.from_pylist(rows, schemas.DETECTIONS)
        lake.write(model.folder / "evaluation" / f"{video.id}.parquet", table, frames=str(sorted(frames)))


def scored_models(project: Project) -> list[Model]:
    """Those whose masks for the whole evaluation set are stored, oldest first."""
    return [m for m in list_models(project) if m.done and m.record.masks and is_predicted(project, m)]


def curve_settings(project: Project) -> TrainSettings | None:
    """What a learning curve trains: the newest model with masks, again. None if there is no such model."""
    outlining = [model for model in usable_models(project) if model.record.masks]
    return TrainSettings(**outlining[-1].record.settings) if outlining else None


def unscored_models(project: Project) -> list[Model]:
    return [model for model in list_models(project) if model.done and not is_predicted(project, model)]


@dataclass(frozen=True)
class ScoredModels:
    models: list[Model]

    def __str__(self) -> str:
        return "The models are scored."


def score_models(project: Project, progress: Progress = silent) -> ScoredModels:
    """Predict the evaluation set with every finished model that lacks it."""
    for model in unscored_models(project):
        predict_evaluation_set(project, model, progress)
    return ScoredModels(scored_models(project))


def consensus(masks: Sequence[Mask | None]) -> Mask | None:
    """The pixels that at least half of the annotators painted."""
    if (extent := union(mask for mask in masks if mask)) is None:
        return None
    votes = np.sum([mask.window(extent.x0, extent.y0, extent.width, extent.height) for mask in masks if mask], axis=0)
    return Mask.trimmed(2 * votes >= len(masks), extent.x0, extent.y0)


def accuracy(project: Project, models: Sequence[Model], count_misses: bool = True) -> pd.DataFrame:
    """IoU for each model, frame, label and annotator, and for their consensus where two or more painted.

    A frame where the model found nothing scores 0; with `count_misses` off it is left out, as in the paper.
    """
    rows = []
    for video, frames in _videos(project):
        works = {person.name: Annotations(project, video, person.root) for person in evaluation.annotators(project)}
        painted: dict[tuple[int, str], dict[str, Mask | None]] = {}
        for name, work in works.items():
            for entry in (entry for entry in work.entries() if entry.frame in frames):
                painted.setdefault((entry.frame, entry.label), {})[name] = work.mask(entry)
        for masks in (masks for masks in painted.values() if len(masks) > 1):
            masks[CONSENSUS] = consensus(list(masks.values()))
        for model in models:
            table = lake.read(model.folder / "evaluation" / f"{video.id}.parquet")
            keys = zip(table["frame"].to_pylist(), table["label"].to_pylist(), strict=True)
            predictions, size = dict(zip(keys, masks_of(table), strict=True)), len(model.record.split["train"])
            for (frame, label), masks in painted.items():
                found = predictions.get((frame, label))
                for name, mask in masks.items():
                    if (found or (mask and count_misses)) and any(label == own.name for own in model.record.labels):
                        iou = found.iou(mask) if found and mask else 0.0
                        rows.append((model.id, size, video.name, frame, label, name, found is not None, iou))
    return pd.DataFrame(rows, columns=COLUMNS)


def worst_first(scores: pd.DataFrame) -> pd.DataFrame:
    """The video, frame and label of each painting in an `accuracy` table, by rising mean IoU."""
    return scores.groupby(["video", "frame", "label"]).iou.mean().sort_values().index.to_frame(index=False)


def against_consensus(scores: pd.DataFrame) -> pd.DataFrame:
    """Mean and deviation of IoU, and the paper's independent-samples t-test of consensus against single annotators."""
    rows = []
    for (model, size, label), group in scores.groupby(["model", "training_frames", "label"]):
        joint, single = (group.iou[(group.annotator == CONSENSUS) == wanted] for wanted in (True, False))
        testable = len(joint) > 1 and joint.std() > 1e-9 and single.std() > 1e-9
        test = stats.ttest_ind(joint, single) if testable else (np.nan, np.nan)
        rows.append((model, size, label, len(joint), joint.mean(), joint.std(), single.mean(), single.std(), *test))
    measures = ["frames", "consensus_mean", "consensus_sd", "annotator_mean", "annotator_sd", "t", "p"]
    return pd.DataFrame(rows, columns=["model", "training_frames", "label", *measures])
