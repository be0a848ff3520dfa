"""The project's list of videos. A video is known by the hash of its content, not by its name or place."""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Annotated

from pydantic import StringConstraints

from storage import damage
from storage.errors import ADVICE, UserError
from storage.files import Id, Record, file_name, now
from storage.project import Project

PICTURES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp"}
MOST_PLACES = 8

Hash = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


def files_of(path: Path) -> list[Path]:
    """A video's one file, or a folder's pictures in natural order: 2 before 10."""
    if not path.is_dir():
        return [path]
    pictures = [file for file in path.iterdir() if file.suffix.lower() in PICTURES and not file.name.startswith(".")]
    return sorted(pictures, key=lambda file: (_natural(file.stem), file.name))


def _natural(name: str) -> list[str | int]:
    return [int(part) if at % 2 else part.casefold() for at, part in enumerate(re.split(r"(\d+)", name))]


class Location(Record):
    """Where a video's file was last seen, and how to tell cheaply that it has not changed since.

    `others` are the places where the same content has been seen too, the latest first.
    """

    relative: str | None
    absolute: str
    size: int
    modified_ns: int
    others: tuple[str, ...] = ()

    @classmethod
    def of(cls, project: Project, path: Path) -> "Location":
        stats = [file.stat() for file in files_of(path)]
        size, modified = sum(stat.st_size for stat in stats), max((stat.st_mtime_ns for stat in stats), default=0)
        same_drive = path.drive == project.root.drive
        relative = PurePath(os.path.relpath(path, project.root)).as_posix() if same_drive else None
        return cls(relative=relative, absolute=str(path), size=size, modified_ns=modified)

    def knowing(self, other: "Location | None") -> "Location":
        """This, with the places of `other` to fall back on."""
        places = dict.fromkeys([*([other.absolute, *other.others] if other else []), *self.others])
        return self.model_copy(update={"others": tuple(own for own in places if own != self.absolute)[:MOST_PLACES]})


class Video(Record):
    """A recording. One that came as tracks alone has no `location`, and keeps its `first_id` if its file follows."""

    hash: Hash
    name: str
    location: Location | None
    added: datetime
    frame_count: int
    width: int
    height: int
    fps: float
    duration_s: float
    codec: str
    fps_override: float | None = None
    first_id: Id | None = None
    levels: tuple[float, float] | None = None  # In footage of more than 8 bits, the values shown as black and white.
    interlaced: bool = False

    @property
    def id(self) -> str:
        return self.first_id or self.hash[:16]

    def check_frame(self, frame: int) -> None:
        if not 0 <= frame < self.frame_count:
            raise UserError(f"{self.name} has frames 0 to {self.frame_count - 1}; there is no frame {frame}.")


def content_hash(path: Path, on_bytes: Callable[[int], None] = lambda done: None) -> str:
    """BLAKE2b-256 of the whole file, which is also how OCTRON knows a video."""
    digest = hashlib.blake2b(digest_size=32)
    done = 0
    for each in files_of(path):
        with each.open("rb") as file:
            while block := file.read(1 << 24):
                digest.update(block)
                on_bytes(done := done + len(block))
    return digest.hexdigest()


def recorded_videos(project: Project) -> tuple[list[Video], dict[str, UserError]]:
    """The videos whose records can be read and, by name, what is wrong with the others."""
    videos, lost = [], {}
    for path in project.videos.glob("[!.]*.video.json"):
        try:
            videos.append(Video.read(path))
        except UserError as error:
            lost[damage.video_name(project.root, path.name.partition(".")[0])] = error
    return sorted(videos, key=lambda video: video.name), lost


def read_or_stand_in(record: Path, name: str) -> Video:
    """The video of a record or, if that is damaged, one with only its id and this name, to remove or restore it by."""
    try:
        return Video.read(record)
    except UserError:
        unknown = dict.fromkeys(("frame_count", "width", "height", "fps", "duration_s"), 0)
        own = record.name.partition(".")[0]
        return Video(hash="0" * 64, first_id=own, name=name, location=None, added=now(), codec="", **unknown)


def every_video(project: Project) -> list[Video]:
    """Damaged or not, for removing."""
    paths = project.videos.glob("[!.]*.video.json")
    videos = (read_or_stand_in(path, damage.video_name(project.root, path.name.partition(".")[0])) for path in paths)
    return sorted(videos, key=lambda video: video.name)


def list_videos(project: Project) -> list[Video]:
    """The project's videos, less any that has been found damaged. Each of those is told to `damage.listener`."""
    videos, lost = recorded_videos(project)
    for name, error in lost.items():
        damage.tell(name, str(error))
    return undamaged(videos)


def undamaged(videos: Sequence[Video]) -> list[Video]:
    """Those that have not been found damaged. It is a `UserError` if all have."""
    problems = damage.left_out()
    if videos and all(video.id in problems for video in videos):
        raise UserError(f"{problems[videos[0].id]}. {ADVICE}")
    for video in (video for video in videos if video.id in problems):
        damage.tell(video.name, problems[video.id])
    return [video for video in videos if video.id not in problems]


def record_path(project: Project, video_id: str) -> Path:
    return project.videos / f"{video_id}.video.json"


def save_video(project: Project, video: Video) -> None:
    video.write(record_path(project, video.id))


def refuse_if_removed(project: Project, video: Video) -> None:
    """For whoever still holds a video, such as a tab that was left open, and is about to store something for it."""
    if not record_path(project, video.id).is_file():
        raise UserError(f"{video.name} has been removed from the project. The history can restore it.")


def is_own_copy(project: Project, path: Path) -> bool:
    """Whether a file was uploaded or copied into the project, and so is not a user's that is only linked."""
    return path.parent.parent == project.videos and bool(re.fullmatch("[0-9a-f]{16}|[0-9a-f]{19}", path.parent.name))


def own_copies(project: Project, video: Video) -> list[Path]:
    """The project's own copies of a video's file."""
    places = dict.fromkeys(_last_places(project, video.location) if video.location else ())
    return [path for path in places if is_own_copy(project, path) and path.exists()]


def _last_places(project: Project, seen: Location) -> list[Path]:
    return [*([project.root / seen.relative] if seen.relative else []), Path(seen.absolute)]


def find_video(project: Project, name_or_path: str | Path) -> Video:
    """The video with this name in the project, or with the content of this file."""
    videos, lost = recorded_videos(project)
    if named := [video for video in videos if video.name == str(name_or_path)]:
        return named[0]
    if str(name_or_path) in lost:
        raise lost[str(name_or_path)]
    path = Path(name_or_path).expanduser()
    if path.exists():
        seen = Location.of(project, path.resolve())
        matches = [video for video in videos if video.location == seen.knowing(video.location)]
        if not matches:
            digest = content_hash(path)
            matches = [video for video in videos if video.hash == digest]
        if matches:
            return matches[0]
    known = ", ".join(video.name for video in videos[:8]) or "none yet"
    raise UserError(f"{name_or_path} is not in this project (its videos: {known}). Add it first.")


def unused_name(name: str, taken: Collection[str]) -> str:
    stem, suffix = os.path.splitext(name)
    candidates = (name if n == 1 else f"{stem} ({n}){suffix}" for n in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


@lru_cache(maxsize=1024)
def _hash_at(path: Path, *_state: object) -> str:
    """A read-only project cannot note where a video is now, and must not read it through at every look."""
    return content_hash(path)


def locate(project: Project, video: Video) -> Path:
    """The file that has this video's content: where it or a duplicate was, or by name in or beside the project."""
    if (seen := video.location) is None:
        raise UserError(f"{video.name} was imported without its video. Add a video file of that name to see it.")
    name, last_places = file_name(seen.absolute), _last_places(project, seen)
    nearby = [folder / name for folder in (project.videos, project.root, project.root.parent)]
    for path in [*last_places, *map(Path, seen.others), *nearby]:
        if not (path.is_file() or path.is_dir()) or (here := Location.of(project, path)).size != seen.size:
            continue
        if path in last_places and here.modified_ns == seen.modified_ns:
            return path
        if _hash_at(path, here, damage.signature(path)) == video.hash:
            # The stored record may be newer than `video`, or removed, or in a project that cannot be written to.
            with suppress(OSError):
                moved = {"location": Location.of(project, path.resolve()).knowing(seen)}
                save_video(project, Video.read(record_path(project, video.id)).model_copy(update=moved))
            return path
    cause = "has been replaced by a different file" if any(p.exists() for p in last_places) else "is missing"
    raise UserError(f"{video.name} {cause} at {seen.absolute}. Add the original from where it is now to relink it.")
