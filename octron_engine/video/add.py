"""Use case: add videos to a project."""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from octron_engine.core.outcome import Outcome, attempt
from octron_engine.core.progress import Progress, silent
from octron_engine.video.absent import absent_video
from octron_engine.video.file_pixels import square_imported
from octron_engine.video.index import build_index, check_rate
from octron_engine.video.pictures import TIFF, is_stack
from octron_engine.video.reader import frame_times
from octron_engine.video.store import storing
from storage import history, lake
from storage.errors import UserError
from storage.files import atomic, new_id, now
from storage.project import Project
from storage.scratch import adding
from storage.videos import (
    Location,
    Video,
    content_hash,
    files_of,
    is_own_copy,
    list_videos,
    locate,
    own_copies,
    record_path,
    unused_name,
)

SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mts", ".m2ts", ".ts", ".mpg", ".mpeg", ".wmv", ".h264"}
PAUSE = 2.5  # An interval this many times the usual one is reported. One dropped frame is not.


@dataclass(frozen=True)
class AddedVideo:
    """`pauses` are the gaps in its time: how many seconds each lasts, by the frame before it.

    With `was_removed`, it starts afresh, and the history has the work that was done on it before.
    """

    video: Video
    pauses: dict[int, float]
    was_removed: bool = False

    def __str__(self) -> str:
        video, count = self.video, len(self.pauses)
        about = f"{video.name}: {video.frame_count} frames, {video.width}×{video.height}, {video.fps:.6g} frames/s."
        about += " It was removed before; the history can restore its earlier work." * self.was_removed
        if not count:
            return about
        frame, longest = max(self.pauses.items(), key=lambda pause: pause[1])
        about += f" It has {count} gap{'s' * (count > 1)} in time"
        return f"{about}; the longest is {longest:.3g} s, after frame {frame}."


def video_files(path: Path) -> list[Path]:
    """The videos and stacks directly inside a folder; or the path itself, if it is a file or a folder of frames."""
    if not path.is_dir():
        return [path]
    found = [f for f in sorted(path.iterdir()) if f.suffix.lower() in SUFFIXES and not f.name.startswith(".")]
    frames = files_of(path)
    tiffs = [file for file in frames if file.suffix.lower() in TIFF]
    if tiffs and is_stack(tiffs[0]):
        found += tiffs
    return found or ([path] if frames else [])


def add_videos(
    project: Project,
    paths: Iterable[str | Path],
    fps: float | None = None,
    copy: bool = False,
    progress: Progress = silent,
) -> list[Outcome[AddedVideo]]:
    """Add files and folders of files. A file that is refused is reported, and the rest go on."""

    def one(path: Path) -> AddedVideo:
        present = set(project.videos.glob("*.video.json"))
        with adding(project.root):
            video = add_video(project, path, fps, copy, progress)
        record = record_path(project, video.id)
        was_removed = record not in present and any(project.history.glob(f"*/*/videos/{record.name}"))
        steps = np.diff(frame_times(project, video))
        paused = np.flatnonzero(steps > PAUSE * np.median(steps)).tolist() if len(steps) else []
        return AddedVideo(video, {frame: float(steps[frame]) for frame in paused}, was_removed)

    given = [Path(path).expanduser() for path in paths]
    with history.step():
        return [attempt(file.name, partial(one, file)) for path in given for file in video_files(path) or [path]]


def add_video(
    project: Project, file: str | Path, fps: float | None = None, copy: bool = False, progress: Progress = silent
) -> Video:
    """Index a video and link to it, or `copy` it in. Adding the same content again can set `fps`.

    It also relinks the video, unless the project has a copy of its own. Either way both places are remembered.
    """
    path = Path(file).expanduser().resolve()
    if not (path.is_file() or (path.is_dir() and files_of(path))):
        raise UserError(f"{path} holds no videos or pictures." if path.is_dir() else f"There is no file {path}.")
    check_rate(fps)
    size = Location.of(project, path).size
    digest = content_hash(path, lambda done: progress(f"Reading {path.name}", done, size))
    known = next((video for video in list_videos(project) if video.hash == digest), None)
    fps = fps or (known.fps_override if known else None)
    index = build_index(path, fps, progress)
    name = path.name  # Tracks may have been imported under it, without their file.
    imported = (video for video in list_videos(project) if video.name == name and video.location is None)
    if known is None and (known := next(imported, None)) and known.frame_count > len(index.times):
        raise UserError(
            f"{name} has {len(index.times)} frames, but what was imported under that name has {known.frame_count}. "
            "If it is another recording, rename the file."
        )
    location = _location(project, path, digest, known, copy)
    with project.lock("videos"):
        others = [video for video in list_videos(project) if video.hash != digest]
        video = Video(
            hash=digest,
            name=known.name if known else unused_name(name, {video.name for video in others}),
            location=location,
            added=known.added if known else now(),
            frame_count=len(index.times),
            width=index.width,
            height=index.height,
            fps=index.fps,
            duration_s=index.times[-1] + 1 / index.fps,
            codec=index.codec,
            fps_override=fps,
            # What was annotated must keep its looks when the file is relinked.
            levels=known.levels if known and known.location else index.levels,
            interlaced=known.interlaced if known and known.location else index.interlaced,
            first_id=known.id if known and known.id != digest[:16] else None,
        )
        own_size = json.dumps(index.own_size or (index.width, index.height))
        with storing(project, video, known, index, own_size=own_size):
            if known and not known.location:
                square_imported(project, video, known)
    return video


def _location(project: Project, path: Path, digest: str, known: Video | None, copy: bool) -> Location:
    """Where the video is read from, now that its content has been seen at `path`."""
    earlier = known.location if known else None
    for own in own_copies(project, known) if known else ():
        if own != path and content_hash(own) == digest:
            if not is_own_copy(project, path):
                return Location.of(project, own).knowing(earlier).knowing(Location.of(project, path))
            if path.is_file():  # It was uploaded a second time.
                path.unlink()
                with suppress(OSError):
                    path.parent.rmdir()
            return Location.of(project, own).knowing(earlier)
    if copy and not path.is_relative_to(project.root):
        source, path = path, project.videos / digest[:16] / path.name
        _copy(source, path)
    return Location.of(project, path).knowing(earlier)


def set_rate(project: Project, video: Video, fps: float | None) -> None:
    """Give a recording another frame rate; with None, that of its file."""
    if video.location is None:
        absent_video(project, video.name, video.frame_count, fps or video.fps)
        return
    index, notes = build_index(locate(project, video), fps), lake.notes(lake.part(project, "frames", video))
    timing = {"fps": index.fps, "duration_s": index.times[-1] + 1 / index.fps, "fps_override": fps}
    with project.lock("videos"), storing(project, video.model_copy(update=timing), video, index, **notes):
        pass


def store_upload(project: Project, name: str, content: BinaryIO) -> Path:
    """Keep an uploaded file inside the project, under its own name, ready to be added."""
    path = project.videos / new_id() / Path(name).name
    with atomic(path) as temporary, temporary.open("wb") as out:
        shutil.copyfileobj(content, out)
    return path


def _copy(source: Path, target: Path) -> None:
    if not target.is_dir():
        with atomic(target) as temporary:
            if source.is_dir():
                temporary.mkdir()
            for file in files_of(source):
                shutil.copyfile(file, temporary / file.name if source.is_dir() else temporary)
