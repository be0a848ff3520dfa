"""Jobs on disk. A job outlives the page that started it, so files are all that the two share."""

import os
import platform
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from io import IOBase
from pathlib import Path
from typing import Any, Literal

import psutil
from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from storage.errors import UserError
from storage.files import Id, Record, atomic, file_name, new_id, now
from storage.folders import Unwritable
from storage.locks import is_held
from storage.project import Project

State = Literal["waiting", "running", "done", "failed", "cancelled"]
GRACE_S = 5  # How long a cancelled job has to stop by itself.
READING = ("proxy", "export", "match", "trackers")  # The tasks that can run on a project which cannot be written to.
BEAT_S, SILENT_S = 2, 60  # A job on another computer has stopped once its pulse is silent for this long.
UPLOADS = "uploads"


class JobRequest(Record):
    id: Id
    task: str
    title: str
    arguments: dict[str, JsonValue]
    created: datetime


def this_computer() -> str:
    """Its name and, in a container, which set of process numbers it sees."""
    numbers = Path("/proc/self/ns/pid")
    return f"{platform.node()} {os.readlink(numbers) if numbers.is_symlink() else ''}".strip()


class Worker(Record):
    pid: int
    started: float
    computer: str = ""

    @property
    def is_here(self) -> bool:
        return self.computer in ("", this_computer())

    def process(self) -> psutil.Process | None:
        """The worker if it is alive on this computer; a process that merely has its number is not it."""
        try:
            process = psutil.Process(self.pid)
            alive = abs(process.create_time() - self.started) < 2 and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return None
        return process if alive and self.is_here else None


_sightings: dict[Path, tuple[bytes, float]] = {}


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def seen_unchanged_s(path: Path) -> float:
    """For how long this program has seen a file as it is now. Its date would be by some other computer's clock."""
    content = _content(path)
    if _sightings.get(path, (None,))[0] != content:
        _sightings[path] = content, time.monotonic()
    return time.monotonic() - _sightings[path][1]


class Status(Record):
    state: State = "waiting"
    stage: str = "Starting"
    done: float = 0
    total: float = 0
    rate: float = 0  # Of `done`, a second.
    message: str = ""
    asks: bool = False  # It failed only for want of leave to replace something, and the message asks for that.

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

    @property
    def overdue(self) -> bool:
        """Whether it has had its time to stop by itself."""
        return self.cancelled and seen_unchanged_s(self.folder / "cancel") > GRACE_S

    @property
    def worker(self) -> Worker:
        return Worker.read(self.folder / "worker.json")

    @property
    def answer(self) -> Path:
        return self.folder / "answer.json"

    @property
    def uploads(self) -> Path:
        """Files that were sent with the request. They are kept only until it ends, or its question is settled."""
        return self.folder / UPLOADS

    def report(self, status: Status) -> None:
        if not (status.active or status.asks):
            shutil.rmtree(self.uploads, ignore_errors=True)
        status.write(self.folder / "status.json")

    def beat(self) -> None:
        """Show other computers that the worker is alive."""
        self._mark("pulse", new_id().encode())

    def _has_pulse(self) -> bool:
        """Once it has been silent for too long that is noted, so that nobody else need watch it for as long."""
        last = b"after " + _content(self.folder / "pulse")
        if _content(self.folder / "silent") == last:
            return False
        if seen_unchanged_s(self.folder / "pulse") <= SILENT_S:
            return True
        with suppress(Unwritable):
            self._mark("silent", last)
        return False

    def status(self) -> Status:
        status = Status.read(self.folder / "status.json")
        if not status.active:
            return status
        if process := (worker := self.worker).process():
            if self.overdue:
                process.kill()
            return status
        # Two computers may have one name, and then only the lock says that the worker is elsewhere.
        if (not worker.is_here or is_held(self.folder.parents[1], self.lock)) and self._has_pulse():
            where = "" if worker.is_here else f" (on {worker.computer.split()[0]})"
            return status.model_copy(update={"stage": status.stage + where})
        if not (status := Status.read(self.folder / "status.json")).active:  # It finished just now.
            return status
        shutil.rmtree(self.uploads, ignore_errors=True)
        if self.cancelled:
            return Status(state="cancelled")
        cause = "It stopped without finishing, as when the computer restarts or runs out of memory or disk space."
        return Status(state="failed", message=f"{cause} What it had saved is kept; start it again to continue.")

    @property
    def lock(self) -> str:
        """The name of the lock that its worker holds."""
        return f"job-{self.request.id}"

    def cancel(self) -> None:
        self._mark("cancel")

    def dismiss(self) -> None:
        self._mark("dismissed")
        shutil.rmtree(self.uploads, ignore_errors=True)

    def _mark(self, name: str, content: bytes = b"") -> None:
        with atomic(self.folder / name) as temporary:
            temporary.write_bytes(content)


def _kept(upload: Any, folder: Path) -> Path:
    upload.seek(0)
    with atomic(path := folder / file_name(upload.name)) as temporary, temporary.open("wb") as copy:
        shutil.copyfileobj(upload, copy)
    return path


def start_job(project: Project, task: str, title: str, **arguments: object) -> Job:
    """Run one of the `TASKS` in a process of its own, with these keyword arguments.

    Videos are given by name. An open file, such as an upload, is copied for the job, and the task gets its path.
    """
    try:
        project.require_writable()
        Status().write((folder := project.jobs / new_id()) / "status.json")
    except Unwritable:
        if task not in READING:
            raise
        Status().write((folder := project.local / "jobs" / new_id()) / "status.json")
    given = {
        name: _kept(own, folder / UPLOADS / name) if isinstance(own, IOBase) else own for name, own in arguments.items()
    }
    request = JobRequest(id=folder.name, task=task, title=title, arguments=to_jsonable_python(given), created=now())
    job = Job(folder, request)
    request.write(job.folder / "request.json")
    with (job.folder / "log.txt").open("wb") as log:
        process = psutil.Popen(
            [sys.executable, "-m", "octron_engine.jobs.worker", str(project.root), str(job.folder)],
            cwd=Path(__file__).parents[2],  # Never the project: Python would import code from it.
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    _children.append(process)
    _children[:] = [child for child in _children if child.poll() is None]
    Worker(pid=process.pid, started=process.create_time(), computer=this_computer()).write(job.folder / "worker.json")
    return job


def go_ahead(project: Project, job: Job) -> Job:
    """Start a job that asked once more, now with leave to replace."""
    arguments: dict[str, object] = {**job.request.arguments, "replace": True}
    with ExitStack() as files:
        for upload in job.uploads.glob("*/*"):
            arguments[upload.parent.name] = files.enter_context(upload.open("rb"))
        again = start_job(project, job.request.task, job.request.title, **arguments)
    job.dismiss()
    return again


_children: list[psutil.Popen] = []  # Kept until they have been waited for.


def load_job(folder: Path) -> Job:
    return Job(folder, JobRequest.read(folder / "request.json"))


def list_jobs(project: Project) -> list[Job]:
    """Those not dismissed, oldest first. One whose records are damaged is passed over; `check` reports it."""
    jobs = []
    for path in (*project.jobs.glob("*/worker.json"), *project.local.glob("jobs/*/worker.json")):
        if not path.with_name("dismissed").exists():
            with suppress(UserError, FileNotFoundError):
                Worker.read(path)
                Status.read(path.with_name("status.json"))
                jobs.append(load_job(path.parent))
    return sorted(jobs, key=lambda job: job.request.id)
