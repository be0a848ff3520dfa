"""Trained models. Each has its own folder and is never overwritten; it counts as done once it has a report."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import JsonValue

from storage import damage
from storage.errors import UserError
from storage.files import Id, Record, now
from storage.labels import Label, Name
from storage.project import Project
from storage.videos import Video, list_videos

Part = Literal["train", "val", "test"]


class FrameRef(Record):
    video_id: Id
    frame: int


class ModelRecord(Record):
    id: Id
    created: datetime
    architecture: str
    labels: tuple[Label, ...]
    settings: dict[str, JsonValue]
    split: dict[Part, tuple[FrameRef, ...]]
    annotations: str  # A digest of the masks it learns from; resuming needs them unchanged.
    version: str
    for_curve: bool = False  # Trained on a subset for a learning curve, so never chosen by default.
    by_ladder: bool = False  # Trained while tracking, and used only for videos on which it beats the default model.
    keypoints: dict[Name, tuple[Name, ...]] = {}  # noqa: RUF012
    masks: bool = True  # A model that learnt from keypoints alone gives none.


class Scores(Record):
    """Mask scores. Precision, recall and IoU are of predictions with confidence ≥ 0.5, matched at IoU ≥ 0.5."""

    objects: int
    mask_iou: float | None
    precision: float | None
    recall: float | None
    map50: float | None
    map50_95: float | None


SCORE_NAMES = {
    "mask_iou": "Mask IoU",
    "precision": "Precision",
    "recall": "Recall",
    "map50": "mAP50",
    "map50_95": "mAP50-95",
}


class FrameScore(FrameRef):
    iou: float


class KeypointScore(Record):
    """One keypoint that a person placed or marked hidden. `confidence` is None if the model gave no position."""

    label: Name
    keypoint: Name
    hidden: bool
    error: float | None
    confidence: float | None


class Report(Record):
    held_out_frames: int
    overall: Scores
    by_label: dict[str, Scores]
    precision_at_recall: dict[str, list[float]]  # At recall 0, 0.01, … 1.
    confusion: list[list[int]]  # [true][predicted], in order of the model's labels, then background.
    frames: tuple[FrameScore, ...]
    keypoints: tuple[KeypointScore, ...] = ()
    notes: tuple[str, ...] = ()
    seconds: float = 0

    def worst(self) -> list[FrameScore]:
        return sorted(self.frames, key=lambda score: score.iou)[:3]


class Curves(Record):
    epochs: tuple[dict[str, float], ...] = ()


@dataclass(frozen=True)
class Model:
    folder: Path
    record: ModelRecord

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def done(self) -> bool:
        return (self.folder / "report.json").is_file()

    @property
    def is_own(self) -> bool:
        """Whether a person asked for this model, so that it can be the default."""
        return not (self.record.for_curve or self.record.by_ladder)

    @property
    def score_names(self) -> dict[str, str]:
        """The titles of the scores that a model of this kind has."""
        return SCORE_NAMES if self.record.masks else {name: SCORE_NAMES[name] for name in ("precision", "recall")}

    def report(self) -> Report:
        return Report.read(self.folder / "report.json")

    def finish(self, report: Report) -> None:
        report.write(self.folder / "report.json")

    def picture(self, rank: int) -> Path:
        """Labels beside predictions for one of the report's worst frames."""
        return self.folder / f"worst-{rank}.jpg"

    def curves(self) -> Curves:
        return Curves.read(self.folder / "curves.json") if (self.folder / "curves.json").is_file() else Curves()

    def log_epoch(self, values: dict[str, float]) -> None:
        earlier = [epoch for epoch in self.curves().epochs if epoch["epoch"] < values["epoch"]]
        Curves(epochs=(*earlier, values)).write(self.folder / "curves.json")


def worst_pictures(project: Project, model: Model) -> dict[Path, tuple[Video, FrameScore]]:
    """A finished model's pictures of its worst frames, less those of videos that have been removed."""
    videos, worst = {video.id: video for video in list_videos(project)}, enumerate(model.report().worst())
    found = {model.picture(rank): (videos[own.video_id], own) for rank, own in worst if own.video_id in videos}
    return {path: shown for path, shown in found.items() if path.is_file()}


def create_model(project: Project, architecture: str, **fields: Any) -> Model:
    with project.lock("models"):
        folders = [*project.models.glob("*"), *project.history.glob("*/*/models/*")]  # A removed one may come back.
        numbers = [int(number) for path in folders if (number := path.name.split("-")[0]).isdecimal()]
        name = f"{max(numbers, default=0) + 1:03d}-{architecture}"
        model = Model(project.models / name, ModelRecord(id=name, created=now(), architecture=architecture, **fields))
        model.record.write(model.folder / "model.json")
    return model


def recorded_models(project: Project) -> tuple[list[Model], dict[str, UserError]]:
    """The models whose records can be read, oldest first, and, by id, what is wrong with the others."""
    models, lost = [], {}
    for path in project.models.glob("*/model.json"):
        try:
            models.append(Model(path.parent, ModelRecord.read(path)))
        except UserError as error:
            lost[path.parent.name] = error
    return sorted(models, key=lambda model: (model.record.created, model.id)), lost


def list_models(project: Project) -> list[Model]:
    """Oldest first, finished or not. One whose record is damaged is left out, and told to `damage.listener`."""
    models, lost = recorded_models(project)
    for name, error in lost.items():
        damage.tell(f"The model {name}", str(error))
    return models


def model_ids(project: Project) -> list[str]:
    """Newest first, damaged or not."""
    return sorted((path.parent.name for path in project.models.glob("*/model.json")), reverse=True)


def usable_models(project: Project) -> list[Model]:
    return [model for model in list_models(project) if model.done and not model.record.for_curve]


def find_model(project: Project, name: str | None = None, done: bool = True) -> Model:
    """The model with this id, or the newest of this family or of all. Without `done`, among the interrupted ones."""
    if name and (error := recorded_models(project)[1].get(name)):
        raise error
    models = [model for model in list_models(project) if model.done == done and (name or model.is_own)]
    if not models:
        raise UserError("This project has no trained model yet. Train one first." if done else "No training to resume.")
    for model in reversed(models):
        if name in (None, model.id) or (name == model.record.architecture and not model.record.for_curve):
            return model
    raise UserError(f"There is no model {name}. Choose from: {', '.join(model.id for model in models)}.")
