"""Use case: import a file or folder from another tool. Its content says which."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from octron_engine.core.progress import Progress, silent
from octron_engine.exchange import from_octron
from octron_engine.exchange.events import import_boris
from octron_engine.exchange.import_request import ImportRequest, Purpose
from octron_engine.exchange.labels import import_dataset
from octron_engine.exchange.models import import_model
from octron_engine.exchange.octron_tracks import import_tracks
from octron_engine.exchange.poses import import_poses
from octron_engine.formats import anipose, boris, coco, deeplabcut, long_table, octron, sleap, yolo
from octron_engine.formats.archives import unpacked
from octron_engine.formats.poses import PoseFile
from octron_engine.formats.table import SUFFIXES, Header
from octron_engine.video.index import check_rate
from storage.errors import UserError
from storage.project import Project


@dataclass(frozen=True)
class Importer:
    recognises: Callable[[Path], object]
    run: Callable[[ImportRequest], str]


def _table(header: Callable[[Path], Header | None]) -> Callable[[Path], object]:
    return lambda path: path.is_file() and path.suffix.lower() in SUFFIXES and header(path)


def _keypoints(read: Callable[[Path], PoseFile]) -> Callable[[ImportRequest], str]:
    """A table that can hold tracks, or labels to train on."""

    def run(request: ImportRequest) -> str:
        if request.purpose == "results":
            return import_poses(request, read(request.path))
        from octron_engine.exchange.keypoint_labels import import_keypoint_labels

        if (video := request.named_video()) is None and request.video:
            raise UserError(f"Labels need their pictures, and the project has no video {request.video}. Add it first.")
        return import_keypoint_labels(request.project, request.path, video, request.progress)

    return run


def _results_only(run: Callable[[ImportRequest], str]) -> Callable[[ImportRequest], str]:
    def checked(request: ImportRequest) -> str:
        if request.purpose != "results":
            raise UserError(f"{request.path.name} can be imported as results only.")
        return run(request)

    return checked


def _named(*suffixes: str) -> Callable[[Path], bool]:
    return lambda path: path.is_file() and path.name.lower().endswith(suffixes)


def _dataset_file(folder: Path) -> list[Path]:
    patterns = ("*.yaml", "*.yml", "annotations.json", "*.coco.json")
    return [path for pattern in patterns for path in folder.glob(pattern)] if folder.is_dir() else []


def _archive(request: ImportRequest) -> str:
    with unpacked(request.path) as folder:
        inside = [path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX"))]
        return _import(replace(request, path=inside[0] if len(inside) == 1 else folder, copy=True))


IMPORTERS = {
    "an OCTRON folder": Importer(from_octron.is_octron_folder, from_octron.import_folder),
    "an OCTRON track table": Importer(_table(octron.header), _results_only(import_tracks)),
    "an OCTRON or Ultralytics model": Importer(_named(".pt"), import_model),
    "COCO": Importer(_named(".json"), lambda r: import_dataset(r, coco.read_coco(r.path))),
    "YOLO": Importer(_named(".yaml", ".yml"), lambda r: import_dataset(r, yolo.read_yolo(r.path))),
    "the folder of a dataset": Importer(_dataset_file, lambda r: _import(replace(r, path=_dataset_file(r.path)[0]))),
    "a zip or tar of those": Importer(_named(".zip", ".tar", ".tar.gz", ".tgz"), _archive),
    "SLEAP": Importer(sleap.is_sleap, _results_only(lambda r: import_poses(r, sleap.read_sleap(r.path, r.video)))),
    "DeepLabCut or Lightning Pose": Importer(deeplabcut.is_deeplabcut, _keypoints(deeplabcut.read_predictions)),
    "Anipose": Importer(_table(anipose.header), _results_only(lambda r: import_poses(r, anipose.read_anipose(r.path)))),
    "BORIS": Importer(lambda path: path.suffix.lower() == ".boris" or _table(boris.header)(path), import_boris),
    "a table of frame, individual, bodypart, x, y": Importer(
        _table(long_table.header), _keypoints(long_table.read_long_table)
    ),
}


def import_path(
    project: Project,
    path: str | Path,
    video: str | Path | None = None,
    fps: float | None = None,
    purpose: Purpose = "results",
    observation: str | None = None,
    min_confidence: float = 0,
    split: bool | None = None,
    progress: Progress = silent,
) -> str:
    """`video` is a name in the project, a video file, or a name for a recording whose file is not at hand."""
    check_rate(fps)
    if not (path := Path(path).expanduser()).exists():
        raise UserError(f"There is no file or folder {path}.")
    named = str(video) if video else None
    return _import(ImportRequest(project, path, named, fps, purpose, observation, min_confidence, split, progress))


def _import(request: ImportRequest) -> str:
    request.progress(f"Reading {request.path.name}")
    for importer in IMPORTERS.values():
        if importer.recognises(request.path):
            return importer.run(request)
    raise UserError(f"{request.path.name} is in none of the formats that can be imported: {'; '.join(IMPORTERS)}.")
