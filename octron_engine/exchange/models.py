"""Importing an Ultralytics checkpoint, such as OCTRON trains, as a model of the project."""

import shutil

from octron_engine import __version__
from octron_engine.exchange.import_request import ImportRequest, ImportResult
from octron_engine.segment.inference import ModelChoice
from octron_engine.segment.metrics import evaluate
from octron_engine.settings import SegmentSettings
from storage.files import atomic
from storage.models import create_model, list_models
from storage.videos import content_hash


def import_model(request: ImportRequest) -> ImportResult:
    project, path, digest = request.project, request.path, content_hash(request.path)
    if known := [model for model in list_models(project) if model.done and model.record.annotations == digest]:
        return ImportResult(f"{path.name} is already the model {known[0].id}.")
    choice = ModelChoice(project, SegmentSettings(weights=path, device="cpu"), compile=False)
    model = create_model(
        project,
        "imported",
        labels=choice.labels,
        keypoints=choice.keypoints,
        masks=choice.masks,
        settings={},
        split={"train": (), "val": (), "test": ()},
        annotations=digest,
        version=__version__,
    )
    with atomic(model.folder / "weights.pt") as temporary:
        shutil.copyfile(path, temporary)
    note = f"Imported from {path.name}, so it has no scores of its own. The Accuracy page can score it."
    model.finish(evaluate([], []).model_copy(update={"confusion": [], "notes": (note,)}))
    return ImportResult(f"{path.name} is now the model {model.id}.", counts={"models": 1})
