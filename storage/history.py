"""The project's history: who replaced or removed what, when, and what was there before.

Each change is a file, `history/<step>/<change>.json`, with any files that it displaced in a folder of the same name.
It is written before the change is made, so that a kill never leaves a change that cannot be taken back.
"""

import getpass
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, JsonValue

from storage.errors import UserError
from storage.files import Id, Record, atomic, new_id, now
from storage.folders import make_folder
from storage.history_records import described
from storage.project import Project
from storage.videos import Video, refuse_if_removed

AUTHOR = "OCTRON_LAB_AUTHOR"
Kind = Literal["record", "file", "run", "rename", "rate", "pixels", "annotations", "video", "model", "annotator"]


def _inside(path: str) -> str:
    if (own := PurePath(path)).anchor or not own.parts or ".." in own.parts:
        raise ValueError("a place must be inside the project")
    return path


Place = Annotated[str, AfterValidator(_inside)]


class Change(Record):
    """One thing that a step changed. `lines` say how, and `kind` decides what the fields after them mean.

    `place` is the thing's file or folder, and `kept` lists the places whose earlier content is in the history.
    """

    id: Id
    step: Id
    created: datetime
    author: str = ""
    title: str = ""
    restores: Id | None = None
    video_id: Id | None = None
    video: str = ""
    kind: Kind
    lines: tuple[str, ...]
    subject: str = ""  # A record's class, or what to call a file.
    place: Place | None = None
    before: JsonValue = None
    after: JsonValue = None
    kept: tuple[Place, ...] = ()

    def folder(self, project: Project) -> Path:
        return project.history / self.step / self.id


@dataclass(frozen=True)
class Step:
    """What one click, command or call changed. It is taken back as a whole."""

    changes: tuple[Change, ...]

    @property
    def id(self) -> str:
        return self.changes[0].step

    @property
    def name(self) -> str:
        """What a person types to choose it."""
        return self.id[-6:]

    @property
    def author(self) -> str:
        return self.changes[0].author or "unknown"

    @property
    def restores(self) -> str | None:
        """The id of the step that it took back."""
        return self.changes[0].restores

    @property
    def time(self) -> datetime:
        return self.changes[0].created.astimezone()

    def _videos(self) -> dict[str, list[str]]:
        """Each thing that changed, and the videos in which it did, unless it names them itself."""
        videos: dict[str, list[str]] = {}
        for change in self.changes:
            for line in change.lines:
                videos.setdefault(line, []).extend([change.video] if change.video and change.kind != "video" else [])
        return videos

    @property
    def lines(self) -> list[str]:
        return [f"{', '.join(names)}: {line}" if names else line for line, names in self._videos().items()]

    @property
    def title(self) -> str:
        (line, names), *more = self._videos().items()
        first = f"{len(names)} videos: {line}" if len(names) > 3 else self.lines[0]
        return self.changes[0].title or first + f", and {len(more)} more change{'s' * (len(more) > 1)}" * bool(more)

    @property
    def only_removes(self) -> bool:
        """Going by its own title, if it has one."""
        title = self.changes[0].title
        return all(line.startswith("Removed") for line in ([title] if title else self._videos()))

    def concerns(self, video: str | None) -> bool:
        """Whether it changed the video of this name. Every step concerns None."""
        return video is None or any(change.video == video for change in self.changes)

    def __str__(self) -> str:
        details = [f"    {line}" for line in self.lines if line != self.title]
        return "\n".join([f"{self.name}  {self.time:%Y-%m-%d %H:%M}  {self.author}  {self.title}", *details])


@dataclass
class OpenStep:
    title: str
    restores: str | None
    changes: list[Change] = field(default_factory=list)

    def done(self) -> Step:
        return Step(tuple(self.changes))


_open: ContextVar[OpenStep | None] = ContextVar("step", default=None)


@contextmanager
def step(title: str = "", restores: str | None = None) -> Iterator[OpenStep]:
    """Make one step of every change inside. Within another step, they join that one. With none, there is no step."""
    token = _open.set(own := _open.get() or OpenStep(title, restores))
    try:
        yield own
    finally:
        _open.reset(token)


def author() -> str:
    """The name in `AUTHOR`, or else that of the user's account."""
    with suppress(OSError, KeyError, ImportError):
        return os.environ.get(AUTHOR, "").strip() or getpass.getuser()
    return ""


def step_ids(project: Project) -> list[str]:
    """Oldest first."""
    return sorted(folder.name for folder in project.history.glob("[0-9a-f]" * len(new_id())))


def read_step(project: Project, step_id: str) -> Step | None:
    """A damaged entry is passed over, so that it costs only itself. `check` reports it."""
    changes = []
    for path in sorted((project.history / step_id).glob("[!.]*.json")):
        with suppress(UserError, FileNotFoundError):
            changes.append(Change.read(path))
    return Step(tuple(changes)) if changes else None


def place_of(project: Project, path: Path) -> str:
    return path.relative_to(project.root).as_posix()


@contextmanager
def recording(
    project: Project, kind: Kind, *lines: str, video: Video | None = None, path: Path | None = None, **fields: Any
) -> Iterator[Change]:
    """Enter a change in the history, and then make it inside. If that fails, the entry is withdrawn."""
    if video and kind != "video":
        refuse_if_removed(project, video)
    with step() as own:
        step_id = own.changes[0].step if own.changes else new_id(after=max(step_ids(project), default=""))
        fields |= {"title": own.title, "restores": own.restores, "place": path and place_of(project, path)}
        fields |= {"video_id": video.id, "video": video.name} if video else {}
        change = Change(id=new_id(), step=step_id, created=now(), author=author(), kind=kind, lines=lines, **fields)
        change.write(entry := change.folder(project).with_suffix(".json"))
        own.changes.append(change)
        try:
            yield change
        except BaseException:
            own.changes.remove(change)
            entry.unlink()
            raise


def write(project: Project, path: Path, record: Record, video: Video | None = None) -> None:
    """Store a record whose fields all have defaults, and enter how it differs. Hold the record's lock meanwhile."""
    kind = type(record)
    old, new = kind(), kind.model_validate_json(record.model_dump_json())
    with suppress(UserError, FileNotFoundError):  # What is damaged cannot come back.
        old = kind.read(path)
    if not (lines := described(old, new)):
        new.write(path)
        return
    versions = {"before": old.model_dump(mode="json"), "after": new.model_dump(mode="json")}
    with recording(project, "record", *lines, video=video, path=path, subject=kind.__name__, **versions):
        new.write(path)


@contextmanager
def replacing(
    project: Project, path: Path, what: str, video: Video | None = None, gone: bool = False
) -> Iterator[None]:
    """Keep a file as it is, for it to be written inside or, with `gone`, deleted. `what` names it in a sentence."""
    kept = (place_of(project, path),) if path.is_file() else ()
    line = f"{'Removed' if gone else 'Replaced' if kept else 'Added'} {what}"
    with recording(project, "file", line, video=video, path=path, kept=kept, subject=what) as change:
        for place in kept:
            _duplicate(path, change.folder(project) / place)
        yield


def remove_file(project: Project, path: Path, what: str, video: Video | None = None) -> None:
    if path.is_file():
        make_folder(path.parent)  # It refuses a link that leads out of the project.
        with replacing(project, path, what, video, gone=True):
            path.unlink()


def set_aside(project: Project, kind: Kind, line: str, paths: Sequence[Path], video: Video | None = None) -> None:
    """Move a thing's files and folders into the history, or none of them. The first is what makes it exist."""
    kept, moved = tuple(place_of(project, path) for path in paths), list[tuple[Path, Path]]()
    with recording(project, kind, line, video=video, path=paths[0], kept=kept) as change:
        try:
            for path, place in zip(paths, kept, strict=True):
                target = change.folder(project) / place
                make_folder(path.parent)
                make_folder(target.parent)
                moved.append((path.rename(target), path))
        except BaseException:
            for target, path in reversed(moved):
                target.rename(path)
            raise


def kept_at(project: Project, change: Change, place: str) -> Path:
    path = change.folder(project) / place
    if not (path.exists() and path.resolve().is_relative_to(project.root.resolve())):
        raise UserError("What that step kept is no longer in the project's history folder.")
    return path


def put_back(project: Project, change: Change) -> None:
    """Copy what a change kept to its places. The one that makes the thing exist comes last."""
    for place in reversed(change.kept):
        if place == change.kept[0] or (change.folder(project) / place).exists():  # A kill may have left it unmoved.
            _duplicate(kept_at(project, change, place), project.root / place)


def _duplicate(source: Path, target: Path) -> None:
    """Copy a file, or a folder's files. Stored files are never changed in place, so the two may share their bytes."""
    if source.is_symlink():  # In someone else's project, it could bring in any file of this computer.
        return
    if source.is_dir() and target.is_dir():
        for inner in source.iterdir():
            _duplicate(inner, target / inner.name)
        return
    with atomic(target) as temporary:
        if source.is_dir():
            shutil.copytree(source, temporary, symlinks=True, copy_function=_link_or_copy)
        else:
            _link_or_copy(source, temporary)


def _link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
