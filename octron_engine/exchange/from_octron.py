"""Importing an OCTRON folder: whichever of annotations, a model and predictions it has. It is only ever read."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from octron_engine.core.outcome import attempt, summarised
from octron_engine.exchange.import_request import ImportRequest
from octron_engine.exchange.models import import_model
from octron_engine.exchange.octron_annotations import import_annotations
from octron_engine.exchange.octron_tracks import import_tracks
from octron_engine.formats import octron
from storage.errors import UserError
from storage.files import file_name


def _folders(root: Path, holding: str) -> list[Path]:
    return sorted({path.parent for depth in range(3) for path in root.glob("*/" * depth + holding)})


def _annotations(root: Path) -> list[Path]:
    return _folders(root, "* masks.zarr")


def _predictions(root: Path) -> list[Path]:
    folders = [folder for folder in _folders(root, "*track_*.csv") if folder.name != "fused_originals"]
    return [folder for folder in folders if octron.track_files(folder)]


def _weights(root: Path) -> Path | None:
    folders, names = ("model/training", "training", "."), ("best.pt", "last.pt")
    places = (root / folder / "weights" / name for folder in folders for name in names)
    return next((path for path in places if path.is_file()), None)


def is_octron_folder(path: Path) -> bool:
    return path.is_dir() and bool(_predictions(path) or _annotations(path) or _weights(path))


def import_folder(request: ImportRequest) -> str:
    """A project, one prediction folder, or a folder of those. What is refused is reported, and the rest go on."""
    root, predictions = request.path, _predictions(request.path)
    if request.video and len(predictions) > 1:
        stem = Path(file_name(request.video)).stem
        if not (predictions := [folder for folder in predictions if folder.name.rpartition("_")[0] == stem]):
            raise UserError(f"{root.name} has no prediction folder for {request.video}.")
    steps: list[tuple[Path, Callable[[ImportRequest], str]]] = [
        (folder, import_annotations) for folder in _annotations(root)
    ]
    if weights := _weights(root):
        steps.append((weights, import_model))
    if request.purpose == "results":
        steps += [(folder, import_tracks) for folder in predictions]
    if not steps:
        raise UserError(f"{root.name} holds predictions, which can be imported as results only.")
    return summarised([attempt(path.name, partial(step, replace(request, path=path))) for path, step in steps])
