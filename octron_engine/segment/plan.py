"""What a training would learn from, and how long it would take on this machine."""

import timeit
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from octron_engine.models.families import FAMILIES
from octron_engine.segment.dataset import build_dataset
from octron_engine.settings import Task, TrainSettings
from storage.annotations import Annotations
from storage.models import Model, list_models
from storage.project import Project

REFERENCE_GFLOPS = 75  # Of the machine on which each family's cost was measured.


def learnable_tasks(logs: Sequence[Annotations]) -> list[Task]:
    """The tasks for which something is annotated. The first is the one to offer."""
    posed = any(log.points(frame) for log in logs for frame in log.frames())
    present: dict[Task, bool] = {"pose": posed, "segment": any(entry.mask for log in logs for entry in log.entries())}
    return [task for task in present if present[task]]


@dataclass(frozen=True)
class TrainingPlan:
    """`videos` has a row for each video: its frames in the parts train, val and test, and the objects in them."""

    videos: pd.DataFrame
    notes: tuple[str, ...]


def plan_training(project: Project, settings: TrainSettings) -> TrainingPlan:
    """How the annotated frames would be split, and which would be left out. Nothing is stored."""
    dataset = build_dataset(project, settings)
    samples = [(part, sample) for part, own in dataset.parts.items() for sample in own]
    rows = [(s.video.name, part == "train", part == "val", part == "test", len(s.instances)) for part, s in samples]
    table = pd.DataFrame(rows, columns=["video", "train", "val", "test", "objects"])
    notes = [f"Split by {'video' if dataset.by_video else 'blocks of time'}.", *dataset.poses.notes]
    if partial := sum(dataset.lacks_animals(sample) for _, sample in samples):
        notes.append(f"{partial} frames lack an animal; wherever it may be is ignored.")
    notes += [f"Left out: {count} frames, because {why}." for why, count in dataset.left_out.items()]
    return TrainingPlan(table.groupby("video", sort=False, as_index=False).sum(), tuple(notes))


@cache
def _gflops() -> float:
    matrix = np.ones((768, 768), np.float32)
    return 2 * 768**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=4)) / 1e9


def estimate_seconds(project: Project, settings: TrainSettings, frames: int) -> tuple[float, bool]:
    """The time without early stopping, and whether it comes from an earlier training rather than a CPU speed test."""
    family = FAMILIES[settings.model]
    stages = family.pose_stages if settings.task == "pose" else 1
    work = family.cost(settings, frames) * stages * (settings.epochs or family.epochs)
    for model in reversed(list_models(project)):
        earlier = FAMILIES.get(model.record.architecture)
        if model.done and earlier and earlier.fit == family.fit and (epochs := len(model.curves().epochs)) >= 5:
            done = earlier.cost(TrainSettings(**model.record.settings), len(model.record.split["train"])) * epochs
            return model.report().seconds * work / done, True
    if family.pictures_a_frame:  # An earlier training's time already includes its tiles.
        work *= family.pictures_a_frame(build_dataset(project, settings), settings)
    # Small convolutions gain less from a faster machine than a matrix product does.
    return work * (REFERENCE_GFLOPS / _gflops()) ** 0.7, False


def interrupted_models(project: Project) -> list[Model]:
    """Those whose training can be resumed, oldest first."""
    return [model for model in list_models(project) if not model.done and model.is_own]
