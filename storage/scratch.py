"""Temporary files and folders, and telling those of a run that was killed from those of one that is alive.

Each has a lock in the project for as long as it is in use. One that is outside the project is also noted there.
"""

import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from storage.folders import writing
from storage.locks import acquire, is_held, lock_file

_NAME = re.compile(r"\.([0-9a-f]{12})\.tmp")


def _lock(path: Path) -> str:
    return f"scratch-{path.name[1:13]}"


def _note(root: Path, path: Path) -> Path:
    return lock_file(root, _lock(path)).with_suffix(".place")


def remove(path: Path) -> None:
    """Delete a file or folder, if it is there. A link is deleted, and not what it leads to."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink(missing_ok=True)


def _forget(root: Path, path: Path) -> None:
    with suppress(OSError):
        remove(_note(root, path))
        remove(lock_file(root, _lock(path)))


@contextmanager
def scratch(folder: Path, root: Path | None) -> Iterator[Path]:
    """An unused name in a folder, for work on the project at `root`. Whatever has that name at the end is deleted."""
    path = folder / f".{secrets.token_hex(6)}.tmp"
    with ExitStack() as stack:
        if root:
            stack.callback(_forget, root, path)
            with suppress(OSError):  # A read-only project can still be exported.
                stack.enter_context(acquire(lock_file(root, _lock(path))))
                if not path.absolute().is_relative_to(root):
                    _note(root, path).write_bytes(os.fsencode(path.absolute()))
        stack.callback(remove, path)
        yield path


@contextmanager
def scratch_folder(root: Path) -> Iterator[Path]:
    """A private folder among the system's temporary files."""
    with scratch(Path(tempfile.gettempdir()), root) as path:
        with writing(path):
            path.mkdir(0o700)
        yield path


def abandoned(root: Path) -> list[Path]:
    """The temporary files and folders, in a project or noted there, that no living run has."""
    found = list[Path]()
    for note in lock_file(root, "").parent.glob("*.place"):
        with suppress(OSError):  # Its run has just finished.
            found.append(Path(os.fsdecode(note.read_bytes())))
    for folder, folders, files in os.walk(root):
        found += [Path(folder, name) for name in folders + files if name.endswith(".tmp")]
        folders[:] = [name for name in folders if not name.startswith(".")]
    return [p for p in found if _NAME.fullmatch(p.name) and not is_held(root, _lock(p)) and os.path.lexists(p)]


def clear(root: Path, path: Path) -> None:
    """Delete one of the `abandoned`."""
    remove(path)
    _forget(root, path)


@contextmanager
def adding(root: Path) -> Iterator[None]:
    """Wrap work whose files are of no use until its last is written. Unless it succeeds, a mark of its start stays."""
    lock = lock_file(root, f"adding-{secrets.token_hex(6)}")
    try:
        with acquire(lock):
            with writing(mark := lock.with_suffix(".started")):
                mark.touch()
            yield
            mark.unlink(missing_ok=True)
    finally:
        with suppress(OSError):
            lock.unlink()


def additions(root: Path) -> tuple[dict[Path, int], dict[Path, int]]:
    """The marks of such work that was cut short, and of that which is going on, each with its date on that disk."""
    dead, alive = dict[Path, int](), dict[Path, int]()
    for mark in lock_file(root, "").parent.glob("adding-*.started"):
        with suppress(FileNotFoundError):
            (alive if is_held(root, mark.stem) else dead)[mark] = mark.stat().st_mtime_ns
    return dead, alive
