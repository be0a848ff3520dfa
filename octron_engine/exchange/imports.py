"""Use case: import a file or folder from another tool. Its content says which."""

import dataclasses
import logging
from pathlib import Path

from octron_engine.core.progress import Progress, silent
from octron_engine.exchange.import_request import ImportRequest, ImportResult, Purpose
from octron_engine.exchange.registry import IMPORTERS, Importer
from octron_engine.formats import archives
from octron_engine.video.index import check_rate
from storage import history
from storage.errors import UserError
from storage.project import Project
from storage.scratch import adding, scratch_folder

log = logging.getLogger(__name__)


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
    replace: bool = False,
    cautious: bool = False,
) -> ImportResult:
    """Import a file, folder or archive, and say what it brought. Keypoints under `min_confidence` are left out.

    `video` is a name in the project, a video file, or a name for a recording whose file is not at hand.
    Before it replaces proofread tracks, or if `cautious` any tracks, it raises `Unconfirmed`, unless `replace`.
    """
    check_rate(fps)
    if not (path := Path(path).expanduser()).exists():
        raise UserError(f"There is no file or folder {path}.")
    named, observation = str(video) if video else None, observation or None
    options = fps, purpose, observation, min_confidence, split, progress
    with history.step(f"Imported {path.name}"):
        return _import(ImportRequest(project, path, named, *options, replace=replace, cautious=cautious))


def _import(request: ImportRequest) -> ImportResult:
    request.progress(f"Reading {(path := request.path).name}")
    if _is_file_of(path, archives.SUFFIXES):
        with scratch_folder(request.project.root) as folder:
            inside = archives.unpacked(path, folder)
            return _import(dataclasses.replace(request, path=inside, copy=True))
    importer = _importer(path)
    log.info("%s is taken to be %s, and imported as %s", path.name, importer.about, request.purpose)
    if request.purpose != "results" and importer.results_only:
        raise UserError(f"{path.name} can be imported as results only.")
    with adding(request.project.root):
        return (importer.run if request.purpose == "results" else importer.labels or importer.run)(request)


def _is_file_of(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.is_file() and path.name.lower().endswith(suffixes)


def _importer(path: Path) -> Importer:
    for own in IMPORTERS.values():
        if (not own.suffixes or _is_file_of(path, own.suffixes)) and (not own.recognises or own.recognises(path)):
            return own
    known = "; ".join(own.about for own in IMPORTERS.values())
    raise UserError(f"{path.name} is in none of the formats that can be imported: {known}; a zip or tar of those.")
