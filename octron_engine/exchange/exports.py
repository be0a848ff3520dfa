"""Use case: write results or annotations in an outside format. Nothing appears at the target until it is whole."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

from octron_engine.core.progress import Progress, silent
from octron_engine.exchange.export_request import ExportRequest, ExportSettings
from octron_engine.exchange.registry import FORMATS, ExportFormat
from octron_engine.formats.names import file_names
from storage.bounds import is_3d
from storage.damage import despite_damage, listener
from storage.errors import UserError
from storage.files import atomic
from storage.project import Project
from storage.tracked import tracked_videos
from storage.videos import Video, list_videos, undamaged, unused_name
from storage.wording import option


def check_target(path: Path, *suffixes: str) -> None:
    """An export replaces an earlier one of its kind. A slip of the tab key must not cost a video, or any other file."""
    if not path.exists():
        return
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise UserError(f"{path} exists and is not a {suffixes[0]} file, so it was left alone.")
    if path.suffix.lower() in (".mp4", ".slp", ".boris"):
        raise UserError(f"{path} exists and may be the only copy of something, so it was left alone.")


def export(
    project: Project,
    format: str,
    out: str | Path,
    videos: Sequence[Video] | None = None,
    settings: ExportSettings = ExportSettings(),
    progress: Progress = silent,
    warn: Callable[[str], None] = warnings.warn,
) -> Path:
    """`out` is one file if it has a suffix and one file is enough, and otherwise a new or empty folder.

    With `videos` None, it is of all that the format can take. `warn` is told of anything that was left out.
    """
    name, kind, target = FORMATS.name_of(format), FORMATS[format], Path(out).expanduser().absolute()

    @despite_damage
    def write(warn: Callable[[str], None]) -> None:
        request = ExportRequest(project, _chosen(project, kind, videos, warn), settings, progress, warn, kind.suffix)
        wants_folder = target.is_dir() or not target.suffix
        if not kind.suffix or (wants_folder and (kind.per_video or kind.or_folder)):
            _into_folder(request, kind, target)
        else:
            _into_file(request, name, target)

    with listener(warn) as once:
        write(once)
    return target


def _into_file(request: ExportRequest, name: str, out: Path) -> None:
    kind = FORMATS[name]
    if kind.per_video and len(request.videos) > 1:
        which = option("--video", "Videos")
        raise UserError(f"A {name} file holds one video. Name one ({which}), or give a folder to write to.")
    check_target(out, kind.suffix)
    with atomic(out, request.project.root) as temporary:
        if kind.per_video:
            kind.write(request, request.videos[0], temporary)
        else:
            kind.write(request, temporary)
        check_target(out, kind.suffix)  # Something may have been put there meanwhile.


def exportable(project: Project, kind: ExportFormat) -> list[Video]:
    """The videos that this format takes when none are named."""
    return tracked_videos(project) if kind.needs_tracks else list_videos(project)


def new_target(
    folder: Path, format: str, video_count: int, table: str | None = None, coming: Sequence[Path] = ()
) -> Path:
    """An unused path in the folder for `export`: a file if one is enough, and otherwise a folder.

    `coming` are the targets of exports that have not finished.
    """
    kind, taken = FORMATS[format], {path.name.lower() for path in (*folder.glob("*"), *coming) if path.parent == folder}
    one_file = video_count == 1 if kind.per_video else table or not kind.or_folder
    return folder / unused_name((table or format) + (kind.suffix if one_file else ""), taken)


def _chosen(
    project: Project, kind: ExportFormat, named: Sequence[Video] | None, warn: Callable[[str], None]
) -> list[Video]:
    if named is not None and not named:
        raise UserError("No video was chosen.")
    if not (videos := undamaged(list(dict.fromkeys(named or exportable(project, kind))))):
        raise UserError("No video has been tracked yet." if kind.needs_tracks else "The project has no videos yet.")
    if kind.whole_project and len(videos) < len(list_videos(project)):
        which = option("--video", "Videos")
        raise UserError(f"A bundle holds every video's results, so it cannot be limited to some ({which}).")
    if solid := [video for video in videos if kind.flat and is_3d(project, video)]:
        names = ", ".join(video.name for video in solid)
        problem = f"This format cannot hold the 3D coordinates of {names}. Use csv, netcdf or deeplabcut for those."
        if len(solid) == len(videos):
            raise UserError(problem)
        warn(problem)
    return [video for video in videos if video not in solid]


def _into_folder(request: ExportRequest, kind: ExportFormat, out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} is not an empty folder, so it was left alone. Name a new one.")
    with atomic(out, request.project.root) as folder:
        folder.mkdir()
        if not kind.per_video:
            kind.write(request, folder)
        elif not kind.suffix and len(request.videos) == 1:
            kind.write(request, request.videos[0], folder)
        else:
            names = file_names(video.name for video in request.videos)
            for video in request.videos:
                kind.write(request, video, folder / f"{names[video.name]}{kind.suffix}")
        if not any(folder.iterdir()):
            raise UserError("There is nothing of that kind to export.")
        if out.exists():
            out.rmdir()


def exported(
    project: Project, format: str, out: Path, videos: Sequence[Video], settings: ExportSettings, progress: Progress
) -> str:
    """Export, and say where it was written and what was left out."""
    path = export(project, format, out, videos, settings, progress, (omissions := list[str]()).append)
    return "\n".join([f"Wrote {path}", *omissions])
