"""Use case: write results or annotations in an outside format. Nothing appears at the target until it is whole."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Literal

from octron_engine.exchange.order import ExportSettings, Order
from octron_engine.formats.names import file_names
from octron_engine.progress import Progress, silent
from storage import results
from storage.errors import UserError
from storage.files import atomic
from storage.project import Project
from storage.videos import Video, list_videos


@dataclass(frozen=True)
class Format:
    """`writer` is a function of this package, which fills a file, or a folder if there is no `suffix`.

    It takes (order, video, path) if it is `per_video`, and otherwise (order, path).
    """

    about: str
    suffix: str
    writer: str
    per_video: bool = False
    of: Literal["tracks", "anything"] = "tracks"
    options: tuple[str, ...] = ()


_DRAWN = ("start_s", "stop_s", "masks", "names", "trail_s", "midlines")
FORMATS = {
    "csv": Format("Tidy tables", ".csv", "exchange.to_tools.tables", of="anything", options=("table",)),
    "parquet": Format("Tidy tables", ".parquet", "exchange.to_tools.tables", of="anything", options=("table",)),
    "mot": Format("MOTChallenge boxes", ".txt", "exchange.to_tools.mot", True),
    "deeplabcut": Format("DeepLabCut CSV", ".csv", "exchange.to_tools.deeplabcut", True),
    "sleap": Format("SLEAP predictions", ".slp", "exchange.to_tools.sleap", True),
    "nwb": Format("NWB pose estimation", ".nwb", "exchange.to_tools.nwb", True),
    "netcdf": Format("A dataset for the movement package", ".nc", "exchange.to_tools.netcdf", True),
    "boris": Format("Events as a BORIS project", ".boris", "exchange.to_tools.boris", of="anything"),
    "octron": Format("OCTRON prediction folders", "", "exchange.to_octron.predictions"),
    "octron-annotations": Format("An OCTRON project", "", "exchange.to_octron.annotations", of="anything"),
    "coco": Format("Annotated frames, with run-length masks", "", "exchange.to_datasets.coco_set", of="anything"),
    "yolo": Format("Annotated frames, with outlines", "", "exchange.to_datasets.yolo_set", of="anything"),
    "overlay": Format("The video with results drawn on it", ".mp4", "render.films.overlay", True, options=_DRAWN),
    "gif": Format("A short overlay", ".gif", "render.films.gif", True, options=_DRAWN),
    "clips": Format(
        "A clip centred on each animal", "", "render.films.animal_clips", True, options=(*_DRAWN[:2], "derotate")
    ),
    "event-clips": Format(
        "A clip of each event", "", "render.films.event_clips", True, "anything", ("behavior", "padding_s", *_DRAWN)
    ),
    "bundle": Format("All results, to open without the videos", ".zip", "exchange.to_tools.bundle", of="anything"),
}
_ALSO = {"dlc": "deeplabcut", "slp": "sleap", "movement": "netcdf", "motchallenge": "mot", "mp4": "overlay"}


def check_target(path: Path, *suffixes: str) -> None:
    """A slip of the tab key must not overwrite a video."""
    if path.exists() and (path.is_dir() or path.suffix.lower() not in suffixes):
        raise UserError(f"{path} exists and is not a {suffixes[0]} file, so it was left alone.")
    if path.exists() and path.suffix.lower() in (".mp4", ".slp", ".boris"):
        raise UserError(f"{path} exists and may be the only copy of something, so it was left alone.")


def export(
    project: Project,
    format: str,
    out: str | Path,
    videos: Sequence[Video] | None = None,
    settings: ExportSettings = ExportSettings(),
    progress: Progress = silent,
) -> Path:
    """`out` is one file if it has a suffix and one file is enough, and otherwise a new or empty folder."""
    name, out = _ALSO.get(format.lower(), format.lower()), Path(out).expanduser().absolute()
    if (kind := FORMATS.get(name)) is None:
        raise UserError(f"There is no format {format}. Choose from: {', '.join(FORMATS)}.")
    chosen = list(videos or (results.tracked_videos(project) if kind.of == "tracks" else list_videos(project)))
    if not chosen and name != "bundle":
        raise UserError("No video has been tracked yet.")
    order, tidy = Order(project, chosen, settings, progress), kind.writer.endswith(".tables")
    module, _, function = kind.writer.rpartition(".")
    write: Callable[..., object] = getattr(import_module(f"octron_engine.{module}"), function)
    if kind.suffix and ((out.suffix and not out.is_dir()) or not (kind.per_video or tidy)):
        if kind.per_video and len(chosen) > 1:
            raise UserError(f"A {name} file holds one video. Name one (--video), or give a folder to write to.")
        check_target(out, kind.suffix)
        with atomic(out) as temporary:
            if tidy:
                import_module("octron_engine.exchange.to_tools").table(
                    order, temporary, settings.table or "tracks", kind.suffix
                )
            else:
                write(order, *chosen[: kind.per_video], temporary)
        return out
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} is not an empty folder, so it was left alone. Name a new one.")
    with atomic(out) as folder:
        folder.mkdir()
        if kind.per_video:
            for video, own in zip(chosen, file_names(video.name for video in chosen).values(), strict=True):
                write(order, video, folder / f"{own}{kind.suffix}" if kind.suffix or len(chosen) > 1 else folder)
        else:
            write(order, folder, *[kind.suffix] * tidy)
        if not any(folder.iterdir()):
            raise UserError("There is nothing of that kind to export.")
        if out.exists():
            out.rmdir()
    return out
