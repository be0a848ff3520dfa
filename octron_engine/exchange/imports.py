"""Use case: import a file or folder from another tool. Its content says which."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from octron_engine.exchange.events import import_boris
from octron_engine.exchange.poses import import_poses
from octron_engine.exchange.request import Purpose, Request
from octron_engine.formats import anipose, boris, deeplabcut, long_table, sleap
from octron_engine.formats.poses import PoseFile
from octron_engine.formats.table import SUFFIXES, Head
from octron_engine.progress import Progress, silent
from octron_engine.video.index import check_rate
from storage.errors import UserError
from storage.project import Project


@dataclass(frozen=True)
class Importer:
    recognises: Callable[[Path], object]
    run: Callable[[Request], str]


def _table(header: Callable[[Path], Head | None]) -> Callable[[Path], object]:
    return lambda path: path.is_file() and path.suffix.lower() in SUFFIXES and header(path)


def _keypoints(read: Callable[[Path], PoseFile]) -> Callable[[Request], str]:
    """A table that can hold tracks, or labels to train on."""

    def run(request: Request) -> str:
        if request.purpose == "results":
            return import_poses(request, read(request.path))
        from octron_engine.keypoints.labels import import_keypoint_labels

        if (video := request.named_video()) is None and request.video:
            raise UserError(f"Labels need their pictures, and the project has no video {request.video}. Add it first.")
        return import_keypoint_labels(request.project, request.path, video, request.progress)

    return run


def _results_only(run: Callable[[Request], str]) -> Callable[[Request], str]:
    def checked(request: Request) -> str:
        if request.purpose != "results":
            raise UserError(f"{request.path.name} can be imported as results only.")
        return run(request)

    return checked


IMPORTERS = {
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
    progress: Progress = silent,
) -> str:
    """`video` is a name in the project, a video file, or a name for a recording whose file is not at hand."""
    check_rate(fps)
    if not (path := Path(path).expanduser()).exists():
        raise UserError(f"There is no file or folder {path}.")
    progress(f"Reading {path.name}")
    for importer in IMPORTERS.values():
        if importer.recognises(path):
            return importer.run(
                Request(
                    project, path, str(video) if video else None, fps, purpose, observation, min_confidence, progress
                )
            )
    raise UserError(f"{path.name} is in none of the formats that can be imported: {'; '.join(IMPORTERS)}.")
