"""Making folders and taking locks in a project, which may be someone else's, read-only, or on a full disk."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from storage.errors import UserError

MANIFEST = "project.json"
_REFUSED, _FULL = (errno.EROFS, errno.EACCES, errno.EPERM), (errno.ENOSPC, errno.EDQUOT)


class Unwritable(UserError, OSError):
    """A place is read-only, or its disk is full. Whatever only reads must go on without that write."""

    def __str__(self) -> str:
        return str(self.strerror)


def root_of(path: Path) -> Path | None:
    """The folder of the project that a path is in."""
    return next((folder for folder in path.absolute().parents if (folder / MANIFEST).is_file()), None)


def unwritable(path: Path, number: int = errno.EROFS) -> Unwritable:
    """The error for a write to `path` that the system has refused with this number."""
    root = root_of(path)
    if number in _FULL:
        message = f"There is no space left on the disk of {(root or path).name}. Free some, and try again."
    elif root:
        message = f"The project {root.name} is read-only, so nothing was changed. To change it, work on a copy."
    else:
        message = f"The folder {path.parent} is read-only. Choose another."
    return Unwritable(number, message)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Say in plain words why a write to `path` failed, if the cause is one that a person can remove."""
    try:
        yield
    except Unwritable:
        raise
    except OSError as error:
        named = Path(error.filename).absolute() if isinstance(error.filename, str | Path) else path.absolute()
        of_a_source = not (named.is_relative_to(root_of(path) or path.absolute().parent) or named in path.parents)
        if error.errno in _FULL or (error.errno in _REFUSED and not of_a_source):
            raise unwritable(path, error.errno) from error
        raise


def make_folder(path: Path) -> None:
    """Make a folder to write in. Someone else's project must not be able to send writes elsewhere through a link."""
    real = path.resolve()
    if real != path.absolute() and (root := root_of(path)) and not real.is_relative_to(root.resolve()):
        raise UserError(f"{path} is a link that leads out of the project, so nothing was written there.")
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)
