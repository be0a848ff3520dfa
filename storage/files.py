"""Writes that either happen whole or not at all, and the JSON records made with them."""

import hashlib
import json
import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, JsonValue, StringConstraints, ValidationError

from storage.damage import damaged
from storage.folders import make_folder, root_of, writing
from storage.locks import check_excluded
from storage.scratch import scratch
from storage.wording import first_problem

# Ids become file names, so a record from someone else's project must not be able to hold a path.
Id = Annotated[str, StringConstraints(pattern=r"^[0-9a-z][0-9a-z-]{0,63}$")]

_clock = threading.Lock()
_last_microsecond = 0


def new_id(after: str = "") -> str:
    """A name that is unique across machines and sorts by time of creation, and later than the id `after`."""
    global _last_microsecond
    with _clock:
        _last_microsecond = max(_last_microsecond + 1, int(after[:13] or "0", 16) + 1, time.time_ns() // 1000)
        return f"{_last_microsecond:013x}{secrets.token_hex(3)}"


def digest(value: JsonValue) -> str:
    """A name for any JSON value, which is the same whenever the value is."""
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=16).hexdigest()


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def file_name(path: str) -> str:
    """The last part of a path from any system."""
    return path.replace("\\", "/").rpartition("/")[2]


@contextmanager
def atomic(path: Path, root: Path | None = None) -> Iterator[Path]:
    """Yield a temporary name to write a file or folder under; it becomes `path` only on success.

    If `path` may be outside the project, give the project's `root`, so that `check` finds what a kill leaves there.
    """
    check_excluded(path)
    make_folder(path.parent)
    with writing(path), scratch(path.parent, root_of(path) or root) as temporary:
        yield temporary
        for written in temporary.rglob("*") if temporary.is_dir() else [temporary]:
            if written.is_file():
                with written.open("rb+") as file:
                    os.fsync(file.fileno())
        _rename(temporary, path)
        if os.name == "posix":  # The new name too must outlast a power cut.
            folder = os.open(path.parent, os.O_RDONLY)
            with suppress(OSError):  # Some network drives cannot.
                os.fsync(folder)
            os.close(folder)


def _rename(source: Path, target: Path) -> None:
    # Windows refuses to replace a file while a reader has it open, which lasts moments.
    for _ in range(50):
        try:
            source.replace(target)
            return
        except PermissionError:
            time.sleep(0.1)
    source.replace(target)


class Record(BaseModel):
    """A validated, immutable JSON document."""

    model_config = ConfigDict(frozen=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise damaged(path, f"is damaged ({first_problem(error)})") from error

    def write(self, path: Path) -> None:
        with atomic(path) as temporary:
            temporary.write_text(self.model_dump_json(indent=1), encoding="utf-8")
