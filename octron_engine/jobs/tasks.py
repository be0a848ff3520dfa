"""What a job can do. Each task calls one use case and returns what to tell the user."""

from collections.abc import Callable
from dataclasses import dataclass

from octron_engine.outcome import Outcome
from octron_engine.progress import Progress
from storage.errors import UserError
from storage.project import Project


@dataclass(frozen=True)
class Task:
    run: Callable[..., str]
    queued: bool = True  # Heavy tasks take turns; the others start at once.


def _demo(project: Project, progress: Progress) -> str:
    from octron_engine.demo import run_demo

    return _outcomes([run_demo(project, progress)])


def _add(project: Project, progress: Progress, paths: list[str], fps: float | None, copy: bool) -> str:
    from octron_engine.video.add import add_videos

    return _outcomes(add_videos(project, paths, fps, copy, progress))


def _outcomes(outcomes: list[Outcome]) -> str:
    message = "\n".join(map(str, outcomes))
    if any(outcome.failed for outcome in outcomes):
        raise UserError(message)
    return message


TASKS = {"demo": Task(_demo), "add": Task(_add, queued=False)}
