"""Locks that exclude other threads, programs and computers. The system releases those of a program that dies."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock, Timeout

from storage.errors import UserError
from storage.folders import Unwritable, make_folder, root_of, unwritable, writing

_stand_ins: dict[Path, AbstractContextManager[object]] = {}
_refused: ContextVar[tuple[Path, int] | None] = ContextVar("refused", default=None)


def lock_file(root: Path, name: str) -> Path:
    return root / "cache" / "locks" / f"{name}.lock"


def acquire(path: Path, wait: bool = True) -> AbstractContextManager[object]:
    """Take the lock now. Leaving the result's `with` block releases it."""
    make_folder(path.parent)
    with writing(path):
        return FileLock(path, is_singleton=True).acquire(timeout=-1 if wait else 0, poll_interval=0.01)


@contextmanager
def locked(root: Path, name: str, busy: str | None = None) -> Iterator[None]:
    """Where no lock file can be made, only this program's threads are excluded, and so nothing inside may write."""
    path, refused = lock_file(root, name), _refused.get()
    try:
        held = acquire(path, wait=not busy)
    except Timeout:
        raise UserError(busy) from None
    except Unwritable as error:
        held, refused = _stand_ins.setdefault(path, threading.RLock()), (root, error.errno or 0)
    token = _refused.set(refused)
    try:
        with held:
            yield
    finally:
        _refused.reset(token)


def check_excluded(path: Path) -> None:
    """Refuse to write in a project under a lock that other programs cannot see."""
    if (refused := _refused.get()) and root_of(path) == refused[0]:
        raise unwritable(path, refused[1])


def is_held(root: Path, name: str) -> bool:
    """Whether anyone has the lock, or may have for all that can be told."""
    if not (path := lock_file(root, name)).exists():
        return False
    with suppress(OSError), FileLock(path, timeout=0):
        return False
    return True
