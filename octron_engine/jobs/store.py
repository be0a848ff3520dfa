"""Jobs on disk. A job outlives the page that started it, so files are all that the two share."""

import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

import psutil
from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from storage.files import Id, Record, atomic, new_id, now
from storage.project import Project

State = Literal["waiting", "running", "done", "failed", "cancelled"]
GRACE_S = 5  # How long a cancelled job has to stop by itself.


class JobRequest(Record):
    id: Id
    task: str
    title: str
    arguments: dict[str, JsonValue]
    created: datetime


class Worker(Record):
    pid: int
    started: float

    def process(self) -> psutil.Process | None:
        """The worker if it is still alive; a process that merely has its number is not it."""
        try:
            process = psutil.Process(self.pid)
            alive = abs(process.create_time() - self.started) < 2 and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return None
        return process if alive else None


class Status(Record):
    state: State = "waiting"
    stage: str = "Starting"
    done: float = 0
    total: float = 0
    rate: float = 0  # Of `done`, a second.
    message: str = ""

    @property
    def active(self) -> bool:
        return self.state in ("waiting", "running")

    @property
    def seconds_left(self) -> float | None:
        return (self.total - self.done) / self.rate if self.total and self.rate else None


@dataclass(frozen=True)
class Job:
    folder: Path
    request: JobRequest

    @property
    def cancelled(self) -> bool:
        return (self.folder / "cancel").exists()

    def _process(self) -> psutil.Process | None:
        return Worker.read(self.folder / "worker.json").process()

    def report(self, status: Status) -> None:
        status.write(self.folder / "status.json")

    def status(self) -> Status:
        status = Status.read(self.folder / "status.json")
        if not status.active:
            return status
        if process := self._process():
            if self.cancelled and time.time() - (self.folder / "cancel").stat().st_mtime > GRACE_S:
                process.kill()
            return status
        if not (status := Status.read(self.folder / "status.json")).active:  # It finished just now.
            return status
        if self.cancelled:
            return Status(state="cancelled")
        cause = "It stopped without finishing, as when the computer restarts or runs out of memory."
        return Status(state="failed", message=f"{cause} What it had saved is kept; start it again to continue.")

    def cancel(self) -> None:
        self._mark("cancel")

    def dismiss(self) -> None:
        self._mark("dismissed")

    def _mark(self, name: str) -> None:
        with atomic(self.folder / name) as temporary:
            temporary.touch()


def start_job(project: Project, task: str, title: str, **arguments: object) -> Job:
    """Run one of the `TASKS` in a process of its own, with these keyword arguments. Videos are given by name."""
    request = JobRequest(id=new_id(), task=task, title=title, arguments=to_jsonable_python(arguments), created=now())
    job = Job(project.jobs / request.id, request)
    job.report(Status())
    request.write(job.folder / "request.json")
    with (job.folder / "log.txt").open("wb") as log:
        process = psutil.Popen(
            [sys.executable, "-m", "octron_engine.jobs.worker", str(project.root), request.id],
            cwd=Path(__file__).parents[2],  # Never the project: Python would import code from it.
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    _children.append(process)
    _children[:] = [child for child in _children if child.poll() is None]
    Worker(pid=process.pid, started=process.create_time()).write(job.folder / "worker.json")
    return job


_children: list[psutil.Popen] = []  # Kept until they have been waited for.


def load_job(project: Project, job_id: str) -> Job:
    return Job(project.jobs / job_id, JobRequest.read(project.jobs / job_id / "request.json"))


def list_jobs(project: Project) -> list[Job]:
    """Those not dismissed, oldest first."""
    folders = sorted(path.parent for path in project.jobs.glob("*/worker.json"))
    return [load_job(project, folder.name) for folder in folders if not (folder / "dismissed").exists()]
