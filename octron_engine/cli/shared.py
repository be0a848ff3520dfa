"""What the commands have in common: arguments, progress on standard error, and reporting a batch."""

import json
import sys
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from octron_engine.core.outcome import Outcome
from octron_engine.settings import SamSize
from storage.errors import Unconfirmed, UserError
from storage.project import Project
from storage.videos import Video, find_video, list_videos

ProjectPath = Annotated[Path, typer.Argument(metavar="PROJECT", help="The project folder.")]
OneVideo = Annotated[str, typer.Argument(metavar="VIDEO", help="A path, or a video's name in the project.")]
Videos = Annotated[list[str] | None, typer.Argument(metavar="[VIDEO]...", help="Paths or names; by default all.")]
Sam = Annotated[SamSize, typer.Option(help="The size of SAM 2.1.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Replace = Annotated[bool, typer.Option("--replace", help="Replace proofread tracks without asking.")]
Result = TypeVar("Result")


def asking(work: Callable[..., Result], replace: bool) -> Result:
    """Call `work(replace=...)`. If it has a question, put that to the person at the terminal, if there is one."""
    try:
        return work(replace=replace)
    except Unconfirmed as question:
        if not sys.stdin.isatty():
            raise UserError(f"{question} To go ahead, add --replace.") from question
        typer.confirm(f"{question} Go ahead?", abort=True, err=True)
    return work(replace=True)


class ConsoleProgress:
    """One line that updates on a terminal; a line every few seconds in a log."""

    def __init__(self) -> None:
        self._stage, self._shown, self._terminal = "", 0.0, sys.stderr.isatty()

    def __call__(self, stage: str, done: float = 0, total: float = 0) -> None:
        if stage == self._stage and time.monotonic() - self._shown < (0.2 if self._terminal else 10):
            return
        self._stage, self._shown = stage, time.monotonic()
        line = f"{stage} {done / total:.0%}" if total else stage
        print(line.ljust(72) if self._terminal else line, end="\r" if self._terminal else "\n", file=sys.stderr)


def pairs(items: list[str] | None, flag: str) -> dict[str, Any]:
    """NAME=VALUE options. A value is a number or true or false if it reads as one."""
    found: dict[str, Any] = {}
    for item in items or ():
        name, equals, value = item.rpartition("=")
        if not equals:
            raise UserError(f"{flag} expects NAME=VALUE here, got {item}.")
        found[name] = value
        with suppress(ValueError):
            found[name] = json.loads(value.lower())
    return found


def print_table(columns: Iterable[tuple[str, Iterable[object]]]) -> None:
    """Print (name, values) pairs, such as a data frame's `items()`, as aligned columns."""

    from octron_engine.formats.table import number_text

    def cell(value: object) -> str:
        return "NULL" if value is None else number_text(value) if isinstance(value, float) else str(value)

    cells = [[name, *map(cell, values)] for name, values in columns]
    widths = [max(map(len, column)) for column in cells]
    for row in zip(*cells, strict=True):
        print("  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip())


def report(outcomes: Iterable[Outcome]) -> None:
    failed = False
    for outcome in outcomes:
        if outcome.failed:
            failed = True
            print(f"Error: {outcome}" + " To go ahead, add --replace." * outcome.asks, file=sys.stderr)
        else:
            print(str(outcome).ljust(72 * sys.stdout.isatty()))
    if failed:
        raise typer.Exit(1)


def open_any(path: Path, names: Iterable[str] | None) -> tuple[Project, list[Video]]:
    """A project, and the videos that were named, tracked or not; by default all."""
    project = Project.open(path)
    return project, [find_video(project, name) for name in names or ()] or list_videos(project)


def open_tracked(path: Path, names: Collection[str] | None) -> tuple[Project, list[Video]]:
    """A project, and the tracked videos that were named, by default all."""
    from storage.tracked import find_tracked

    return (project := Project.open(path)), find_tracked(project, names)
