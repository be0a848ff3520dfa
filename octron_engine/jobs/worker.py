"""The process that runs one job: `python -m octron_engine.jobs.worker PROJECT JOB_FOLDER`."""

import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import psutil

from octron_engine.core.outcome import summarised
from octron_engine.core.progress import start_logging
from octron_engine.jobs.store import BEAT_S, Job, Status, list_jobs, load_job
from octron_engine.jobs.tasks import TASKS
from storage import damage
from storage.errors import Unconfirmed, UserError
from storage.in_use import using
from storage.locks import locked
from storage.project import Project
from storage.wording import for_the_screen

REPORT_EVERY_S = 0.25


class Cancelled(BaseException):
    """Not an Exception, so that no library's error handling swallows it."""


class Reporter:
    def __init__(self, job: Job) -> None:
        self._job, self._stage, self._since, self._reported = job, "", (0.0, 0.0), 0.0

    def __call__(self, stage: str, done: float = 0, total: float = 0) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._since = stage, (now, done)
        elif now - self._reported < REPORT_EVERY_S:
            return
        if self._job.cancelled:
            raise Cancelled
        self._reported, elapsed = now, now - self._since[0]
        rate = (done - self._since[1]) / elapsed if elapsed > 1 else 0
        self._job.report(Status(state="running", stage=stage, done=done, total=total, rate=rate))


def _wait_for_turn(project: Project, job: Job) -> None:
    queued = {name for name, task in TASKS.items() if task.queued}
    for other in (other for other in list_jobs(project) if other.worker.is_here):
        while other.request.id < job.request.id and other.request.task in queued and other.status().active:
            if job.cancelled:
                raise Cancelled
            job.report(Status(stage=f"Waiting for: {other.request.title}"))
            time.sleep(0.5)


@contextmanager
def _alive(job: Job) -> Iterator[None]:
    """Keep a pulse beside the work, which may be silent for minutes, and kill it for a computer that cannot."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(BEAT_S):
            with suppress(OSError):
                job.beat()
            if job.overdue:
                with suppress(OSError):
                    job.report(Status(state="cancelled"))
                psutil.Process().kill()

    (thread := threading.Thread(target=beat)).start()
    try:
        with locked(job.folder.parents[1], job.lock):
            yield
    finally:
        ended.set()
        thread.join()


def run(project: Project, job: Job) -> Status:
    try:
        task = TASKS[job.request.task]
        if task.queued:
            _wait_for_turn(project, job)
        if task.idle:
            psutil.Process().nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 15))
        with damage.listener((left_out := list[str]()).append):
            result = task.run.with_stored(project, job.request.arguments, progress=Reporter(job))
        if task.answers:
            result.write(job.answer)
        message = summarised(result) if isinstance(result, list) else str(result)
        return Status(state="done", message="\n".join([message, *left_out]))
    except Cancelled:
        return Status(state="cancelled")
    except (UserError, OSError) as error:
        return Status(state="failed", message=str(error), asks=isinstance(error, Unconfirmed))
    except Exception as error:
        traceback.print_exc()
        if isinstance(error, MemoryError) or "out of memory" in str(error):
            return Status(state="failed", message="There was not enough memory. Try a smaller model or image size.")
        message = f"octron-lab hit a fault of its own ({error!r}). The details are in {job.folder / 'log.txt'}."
        return Status(state="failed", message=message)


def _in_use(project: Project, job: Job) -> AbstractContextManager[None]:
    """Keep in the project the videos that a job names or, if it names none, everything. A playback copy needs none."""
    given = job.request.arguments
    listed = videos if isinstance(videos := given.get("videos"), list) else []
    names = [str(name) for name in (*listed, given.get("video"), given.get("reference")) if name]
    return using(project, job.request.title, [] if job.request.task == "proxy" else names or None)


if __name__ == "__main__":
    start_logging()
    opened = Project.open(sys.argv[1])
    own = load_job(Path(sys.argv[2]))
    with for_the_screen(), _alive(own):
        with _in_use(opened, own):
            ended = run(opened, own)
        own.report(ended)
