"""Going on without the videos whose files are damaged, and always saying so.

A reader that meets a damaged file raises `damaged(path)`. If that happens within a function marked `despite_damage`,
the function runs again, and this time `list_videos` leaves that file's video out and tells the `listener`.
"""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import NamedTuple, ParamSpec, TypeVar

from storage.errors import ADVICE, UserError
from storage.folders import root_of

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Signature = tuple[int, ...]

# The other tables of the lake are derived: a damaged one counts as missing, and its video stays.
_SOURCES = ("frames", "detections", "appearance", "links", "tracks", "keypoints", "events")
_OF_A_VIDEO = re.compile(r"(?:videos/|annotations/|evaluation/[^/]+/|lake/(\w+)/video_id=)([0-9a-f]{16})\b")


class Finding(NamedTuple):
    """`video_id` is that of the video to leave out, if any. It stands while the file has this `signature`."""

    signature: Signature
    video_id: str | None
    problem: str


Findings = dict[Path, Finding]
_findings: ContextVar[Findings | None] = ContextVar("findings", default=None)
_listener: ContextVar[Callable[[str], object]] = ContextVar("listener", default=warnings.warn)


def signature(path: Path) -> Signature:
    """It changes whenever the file is written to, replaced or removed."""
    try:
        stat = path.stat()
    except OSError:
        return ()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def video_id_of(place: str) -> str | None:
    """Whose file this is, from its place in the project."""
    return found[2] if (found := _OF_A_VIDEO.match(place)) else None


def video_name(root: Path, video_id: str) -> str:
    """From the video's record or its frame index, whichever can be read."""
    import pyarrow.parquet as pq
    from pydantic_core import from_json

    with suppress(OSError, ValueError, KeyError, TypeError):
        return str(from_json((root / "videos" / f"{video_id}.video.json").read_bytes())["name"])
    path = root / "lake" / "frames" / f"video_id={video_id}" / "part.parquet"
    with suppress(OSError, ValueError, KeyError, StopIteration), pq.ParquetFile(path) as index:
        return str(next(index.iter_batches(1, columns=["video"]))["video"][0])
    return f"the video with the id {video_id}"


def _place(path: Path) -> tuple[Path | None, str]:
    root = root_of(path)
    return root, path.absolute().relative_to(root).as_posix() if root else str(path)


def named(path: Path) -> str:
    """A file as the subject of a sentence, with the video that it belongs to."""
    root, place = _place(path)
    return f"{place}, a file of {video_name(root, own)}," if root and (own := video_id_of(place)) else place


def damaged(path: Path, state: str = "is damaged") -> UserError:
    """The error for a file that cannot be read."""
    problem = f"{named(path)} {state}"
    if (findings := _findings.get()) is not None and (own := _OF_A_VIDEO.match(_place(path)[1])):
        findings[path] = Finding(signature(path), own[2] if own[1] in (None, *_SOURCES) else None, problem)
    return UserError(f"{problem}. {ADVICE}")


def left_out() -> dict[str, str]:
    """By id, the videos that the present work must do without, and what is wrong with each."""
    found = (_findings.get() or {}).items()
    return {own.video_id: own.problem for path, own in found if own.video_id and own.signature == signature(path)}


def tell(name: str, problem: str) -> None:
    """Say that a video, or anything else with a file of its own, is left out."""
    problem = problem.removesuffix(f". {ADVICE}").replace(f", a file of {name},", "")
    _listener.get()(f"{name} is left out: its file {problem}. {ADVICE}")


@contextmanager
def listener(hear: Callable[[str], object] | None = None) -> Iterator[Callable[[str], None]]:
    """`hear` is told once of each video that is left out inside. It gives a function to tell it anything else once.

    By default it is the listener further out. Where nobody listens, it is a Python warning.
    """
    heard, hear = set[str](), hear or _listener.get()

    def once(message: str) -> None:
        if message not in heard:
            heard.add(message)
            hear(message)

    token = _listener.set(once)
    try:
        yield once
    finally:
        _listener.reset(token)


@contextmanager
def overheard() -> Iterator[list[str]]:
    """A list that gains what the listener is told inside, for a file that must say what it lacks."""
    told, outer = list[str](), _listener.get()

    def hear(message: str) -> None:
        told.append(message)
        outer(message)

    with listener(hear):
        yield told


@contextmanager
def finding(findings: Findings) -> Iterator[Callable[[], bool]]:
    """Add the damaged files that are met inside. It gives a test of whether there are new ones, and so a new try."""
    for path in [path for path, own in findings.items() if own.signature != signature(path)]:
        del findings[path]
    known, token = len(findings), _findings.set(findings)
    try:
        yield lambda: len(findings) > known
    finally:
        _findings.reset(token)


def despite_damage(work: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For work on many videos that is safe to repeat. Only the outermost is repeated, so all of it agrees on them."""

    @wraps(work)
    def repeated(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if _findings.get() is not None:
            return work(*arguments, **keywords)
        findings = Findings()
        with listener():
            while True:
                with finding(findings) as any_new:
                    try:
                        return work(*arguments, **keywords)
                    except UserError:
                        if not any_new():
                            raise

    return repeated
