"""What a job can do. Each task calls one use case and returns what to tell the user."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import psutil

from octron_engine.analysis.registry import ANALYSES, analyse
from octron_engine.core.outcome import summarised
from octron_engine.core.progress import Progress
from octron_engine.settings import AnnotateSettings, Sample, TrackSettings, TrainSettings
from storage.labels import ObjectKey
from storage.project import Project
from storage.videos import find_video

Json = dict[str, Any]


@dataclass(frozen=True)
class Task:
    run: Callable[..., str]
    queued: bool = True  # Heavy tasks take turns; the others start at once.


def _demo(project: Project, progress: Progress, sample: Sample) -> str:
    from octron_engine.workflows.demo import run_demo

    return run_demo(project, sample, progress)


def _add(project: Project, progress: Progress, paths: list[str], fps: float | None, copy: bool) -> str:
    from octron_engine.video.add import add_videos

    return summarised(add_videos(project, paths, fps, copy, progress))


def _proxy(project: Project, progress: Progress, video: str) -> str:
    from octron_engine.video.proxy import make_proxy

    psutil.Process().nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 15))  # Never at the cost of someone clicking.
    make_proxy(project, find_video(project, video), progress)
    return f"{video} is ready to play."


def _propagate(
    project: Project, progress: Progress, video: str, start: int, settings: Json, keys: list[list[str]] | None
) -> str:
    progress("Starting SAM 2")
    from octron_engine.annotate.annotate import propagate

    chosen = [ObjectKey(*key) for key in keys] if keys else None
    return str(propagate(project, find_video(project, video), [start], AnnotateSettings(**settings), progress, chosen))


def _suggest(project: Project, progress: Progress, video: str) -> str:
    from octron_engine.annotate.suggest import suggest_frames

    return suggest_frames(project, find_video(project, video), progress=progress).reason


def _train(project: Project, progress: Progress, settings: Json) -> str:
    from octron_engine.segment.train import train

    return str(train(project, TrainSettings(**settings), progress))


def _resume(project: Project, progress: Progress, model: str) -> str:
    from octron_engine.segment.train import resume_training

    return str(resume_training(project, model, progress))


def _accuracy(project: Project, progress: Progress) -> str:
    from octron_engine.segment.accuracy import score_models

    return str(score_models(project, progress))


def _curve(project: Project, progress: Progress, settings: Json) -> str:
    from octron_engine.segment.train import learning_curve

    return str(learning_curve(project, TrainSettings(**settings), progress))


def _track(project: Project, progress: Progress, videos: list[str], settings: Json) -> str:
    from octron_engine.track.track import track

    return summarised(
        track(project, [find_video(project, name) for name in videos], TrackSettings(**settings), progress)
    )


def _analyse(name: str, project: Project, progress: Progress, videos: list[str], settings: Json) -> str:
    chosen = [find_video(project, video) for video in videos]
    return analyse(project, name, chosen, ANALYSES[name].settings(**settings), progress)


def _export(project: Project, progress: Progress, format: str, out: str, videos: list[str], settings: Json) -> str:
    from octron_engine.exchange.exports import ExportSettings, export

    chosen, notes = [find_video(project, video) for video in videos], list[str]()
    path = export(project, format, out, chosen, ExportSettings(**settings), progress, notes.append)
    return "\n".join([f"Wrote {path}", *notes])


TASKS = {
    "demo": Task(_demo),
    "add": Task(_add, queued=False),
    "proxy": Task(_proxy, queued=False),
    "propagate": Task(_propagate, queued=False),
    "suggest": Task(_suggest, queued=False),
    "train": Task(_train),
    "resume": Task(_resume),
    "accuracy": Task(_accuracy),
    "curve": Task(_curve),
    "track": Task(_track),
    "export": Task(_export, queued=False),
    **{name: Task(partial(_analyse, name)) for name in ANALYSES},
}
