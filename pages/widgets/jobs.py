"""Starting and showing background jobs."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

import streamlit as st

from octron_engine.core.progress import Progress
from octron_engine.jobs.store import Job, Status, go_ahead, list_jobs, start_job
from pages.widgets.text import duration, plain
from storage.files import Record
from storage.project import Project
from storage.verdicts import DISTRUST

Answer = TypeVar("Answer", bound=Record)


def start(project: Project, task: str, title: str, **arguments: object) -> None:
    """Start a job, and draw the page again to show it. It takes the place of the cards of earlier attempts."""
    for earlier in matching(project, [task]):
        if earlier.request.title == title and earlier.status().state in ("failed", "cancelled"):
            earlier.dismiss()
    start_job(project, task, title, **arguments)
    st.rerun()


def matching(project: Project, tasks: Collection[str], **arguments: str) -> list[Job]:
    """The jobs of these kinds that were given these arguments, oldest first."""
    own = [job for job in list_jobs(project) if job.request.task in tasks]
    return [job for job in own if arguments.items() <= job.request.arguments.items()]


def answer(project: Project, task: str, kind: type[Answer], **arguments: str) -> Answer | None:
    """That of the newest job which was given these arguments and has finished."""
    done = [job for job in matching(project, [task], **arguments) if job.status().state == "done"]
    return kind.read(done[-1].answer) if done else None


def _states(project: Project) -> dict[str, bool]:
    return {job.request.id: job.status().active for job in list_jobs(project)}


def _bar(status: Status, detail: bool) -> None:
    text = plain(status.stage)
    if detail and status.seconds_left is not None:
        speed = f" · {status.rate:.1f} frames/s" if status.stage.startswith(("Segmenting ", "Propagating")) else ""
        text += f"{speed} · about {duration(status.seconds_left)} left"
    st.progress(min(status.done / status.total, 1.0) if status.total else 0.0, text)


def sidebar(project: Project) -> None:
    """Running jobs. When one ends, the page is drawn again to show what it made."""
    before, drawn = _states(project), False

    @st.fragment(run_every=1 if any(before.values()) else 5)
    def watch() -> None:
        if drawn and _states(project) != before:  # Any sooner, the page would not yet have seen the user's click.
            st.rerun()
        for job in list_jobs(project):
            if (status := job.status()).active:
                _bar(status, detail=False)

    watch()
    drawn = True


def _card(project: Project, job: Job, status: Status) -> None:
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        with st.container(gap="xsmall"):
            st.markdown(f"**{plain(job.request.title)}**")
            if status.active:
                _bar(status, detail=True)
            elif status.state == "cancelled":
                st.caption("Stopped. What it had finished is kept.")
            elif status.asks:
                st.warning(plain(status.message))
            else:
                done = st.warning if DISTRUST in status.message else st.success
                (done if status.state == "done" else st.error)(plain(status.message))
        if status.active:
            st.button("Stop", key=f"stop-{job.request.id}", on_click=job.cancel, disabled=job.cancelled)
            return
        if status.asks and st.button("Replace the tracks", key=f"replace-{job.request.id}", type="primary"):
            go_ahead(project, job)
            st.rerun()
        if st.button("Keep them" if status.asks else "Dismiss", key=f"dismiss-{job.request.id}", type="tertiary"):
            job.dismiss()
            st.rerun()


def cards(project: Project, tasks: Collection[str], quiet: bool = False, **arguments: str) -> bool:
    """Unfinished and failed jobs of these kinds and, unless `quiet`, the last success. Says if any is unfinished."""
    own = matching(project, tasks, **arguments)
    active = [job for job in own if job.status().active]
    finished = [job for job in own if job not in active]
    kept = [job for job in finished if (job == finished[-1] and not quiet) or job.status().state == "failed"]

    @st.fragment(run_every=1 if active else None)
    def draw() -> None:
        for job in kept[-3:] + active:
            _card(project, job, job.status())

    draw()
    return bool(active)


@contextmanager
def inline() -> Iterator[Progress]:
    """A bar for working out what the page is about to show. Leaving the page stops it, and loses nothing."""
    bar, shown = st.empty(), [0.0]

    def progress(stage: str, done: float = 0, total: float = 0) -> None:
        if time.monotonic() - shown[0] > 0.2:
            shown[0] = time.monotonic()
            bar.progress(min(done / total, 1.0) if total else 0.0, plain(stage))

    try:
        yield progress
    finally:
        bar.empty()
