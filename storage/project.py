"""A project is a folder. This file knows its layout, its format version and its locks."""

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from platformdirs import user_cache_path

from storage.errors import UserError
from storage.files import Record, digest, now
from storage.folders import MANIFEST, unwritable
from storage.locks import locked

FORMAT_VERSION = 1


class Manifest(Record):
    format: int
    created: datetime


@dataclass(frozen=True)
class _Place:
    """A path inside a project."""

    relative: str

    def __get__(self, project: "Project", owner: type) -> Path:
        return project.root / self.relative if project else Path(self.relative)


@dataclass(frozen=True)
class Project:
    """An open project. It holds no state but its path, so any number of them can share a folder."""

    root: Path

    videos, annotations, models = _Place("videos"), _Place("annotations"), _Place("models")
    evaluation, lake, jobs, history = _Place("evaluation"), _Place("lake"), _Place("jobs"), _Place("history")
    analyses, shape_basis = _Place("analyses"), _Place("analyses/shape.parquet")  # Fitted to all the videos together.
    cache, compiled = _Place("cache"), _Place("cache/compiled")  # Remade when missing.

    @classmethod
    def create(cls, path: str | Path) -> "Project":
        root = Path(path).expanduser().resolve()
        if (root / MANIFEST).exists():
            raise UserError(f"{root} is already a project.")
        if root.is_file():
            raise UserError(f"{root} is a file; a project needs a folder.")
        Manifest(format=FORMAT_VERSION, created=now()).write(root / MANIFEST)
        return cls(root)

    @classmethod
    def open(cls, path: str | Path) -> "Project":
        root = Path(path).expanduser().resolve()
        if not (root / MANIFEST).is_file():
            raise UserError(f"{root} is not a project: it has no {MANIFEST}. Create one first.")
        version = Manifest.read(root / MANIFEST).format
        if version > FORMAT_VERSION:
            raise UserError(
                f"{root} has format {version} and this octron-lab reads up to {FORMAT_VERSION}. Upgrade octron-lab."
            )
        return cls(root)

    @property
    def name(self) -> str:
        return self.root.name

    @property
    def read_only(self) -> bool:
        return not os.access(self.root, os.W_OK)

    def require_writable(self) -> None:
        """For work that would otherwise be refused only when it has a result to store."""
        if self.read_only:
            raise unwritable(self.root / MANIFEST)

    @property
    def local(self) -> Path:
        """This user's own folder for the playback copies, jobs and exports of a project that cannot take them."""
        return user_cache_path("octron-lab") / "projects" / digest(str(self.root))

    @property
    def exports(self) -> Path:
        return (self.local if self.read_only else self.root) / "exports"

    def cached(self, name: str) -> Path:
        """Where to find, or else to make, a file that is kept only to save time."""
        path = self.cache / name
        return self.local / name if self.read_only and not path.exists() else path

    def lock(self, name: str, busy: str | None = None) -> AbstractContextManager[None]:
        """Exclude other threads and processes: wait, or with `busy`, fail at once with that message. May be nested."""
        return locked(self.root, name, busy)
