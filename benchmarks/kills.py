"""Kill annotating, training, tracking and editing at random moments, and see that nothing is lost.

python -m benchmarks.kills [KILLS] [SEED]
"""

import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from octron_engine.annotate.annotate import annotate
from octron_engine.formats.prompts import read_prompts
from octron_engine.segment.train import resume_training, train
from octron_engine.settings import AnnotateSettings, LinkSettings, TrackSettings, TrainSettings
from octron_engine.tables import sql
from octron_engine.track.review.proofread import Proofreader
from octron_engine.track.track import track
from octron_engine.video.add import add_video
from octron_engine.workflows.check import find_problems
from octron_engine.workflows.simulate.recording import Recording
from octron_engine.workflows.simulate.scene import Scene
from storage.annotations import Annotations
from storage.models import list_models
from storage.project import Project
from storage.videos import list_videos

Say = Callable[[int], None]
EDITS = 30


def _tracks(project: Project) -> Any:
    return sql.query(project, "select frame, individual, x, y, area from tracks order by frame, x, y")


class Annotating:
    def run(self, project: Project, say: Say) -> None:
        def progress(stage: str, done: float = 0, total: float = 0) -> None:
            say(int(done) + 1 if stage == "Propagating" else 0)

        prompts = read_prompts(project.root / "prompts.csv")
        annotate(project, list_videos(project)[0], prompts, AnnotateSettings(frames=3, stride=2), progress)

    def kept(self, project: Project, acknowledged: int, whole: Any) -> bool:
        found = self.result(project)
        return len(found) >= acknowledged and all(whole[frame] == masks for frame, masks in found.items())

    def result(self, project: Project) -> Any:
        log = Annotations(project, list_videos(project)[0])
        return {n: {key: (mask.box, mask.encode()) for key, mask in log.masks(n).items()} for n in log.frames()}


class Training:
    def run(self, project: Project, say: Say) -> None:
        if not list_models(project):
            train(project, TrainSettings(epochs=2), lambda *_: say(0))
        elif not list_models(project)[0].done:
            resume_training(project)
        say(1)

    def kept(self, project: Project, acknowledged: int, whole: Any) -> bool:
        return not acknowledged or list_models(project)[0].done

    def result(self, project: Project) -> Any:
        return (list_models(project)[0].folder / "weights.safetensors").read_bytes()


class Tracking:
    def run(self, project: Project, say: Say) -> None:
        track(project, None, TrackSettings(link=LinkSettings(animals=2, tracker="motion")), lambda *_: say(0))
        say(1)

    def kept(self, project: Project, acknowledged: int, whole: Any) -> bool:
        return _tracks(project) == whole or not (acknowledged or len(_tracks(project)))

    result = staticmethod(_tracks)


class Editing:
    def run(self, project: Project, say: Say) -> None:
        reader = Proofreader(project, list_videos(project)[0])
        names = sorted(set(_tracks(project)["individual"].to_pylist()))
        for done in range(len(reader.history()), EDITS):
            say(done)
            reader.swap(*names, done + 1)
        say(EDITS)

    def kept(self, project: Project, acknowledged: int, whole: Any) -> bool:
        """The log has all that was acknowledged, and SQL shows exactly the log: a swap for each entry."""
        count, rows = len(Proofreader(project, list_videos(project)[0]).history()), _tracks(project)
        same = rows.slice(len(rows) - 1) == whole.slice(len(whole) - 1)
        return count - acknowledged in (0, 1) and same == (count % 2 == EDITS % 2)

    result = staticmethod(_tracks)


def _child(stage: Any, project: Project, pipe: Connection) -> None:
    stage.run(project, pipe.send)


def _run(stage: Any, project: Project, kill_after: float | None = None) -> tuple[int, float]:
    """The last acknowledgement, and the seconds from the first."""
    context = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
    context.set_forkserver_preload(["octron_engine.segment.train", "octron_engine.track.track"])
    ours, theirs = context.Pipe(duplex=False)
    (process := context.Process(target=_child, args=(stage, project, theirs))).start()
    theirs.close()
    acknowledged, started = ours.recv(), time.monotonic()
    with suppress(EOFError):
        while True:
            left = None if kill_after is None else max(started + kill_after - time.monotonic(), 0)
            if left == 0 or not ours.poll(left):
                process.kill()
            acknowledged = ours.recv()
    process.join()
    assert process.exitcode in (0, -9), f"{type(stage).__name__} failed"
    return acknowledged, time.monotonic() - started


def stress(stage: Any, before: Project, kills: int, rng: random.Random) -> Project:
    """Returns the project as an uninterrupted run leaves it."""
    name = type(stage).__name__
    whole = Project.open(shutil.copytree(before.root, before.root.with_name(name)))
    seconds, expected = _run(stage, whole)[1], stage.result(whole)
    for number in range(kills):
        project = Project.open(shutil.copytree(before.root, before.root.with_name("killed")))
        moment = rng.uniform(0, seconds)
        acknowledged, _ = _run(stage, project, moment)
        place = f"{name}, killed after {moment:.2f} s ({number + 1} of {kills})"
        assert not find_problems(project), f"{place}: the project is damaged"
        assert stage.kept(project, acknowledged, expected), f"{place}: something was lost, or half a result is shown"
        _run(stage, project)
        assert stage.result(project) == expected, f"{place}: the resumed result differs"
        shutil.rmtree(project.root)
    print(f"{name}: {kills} kills, nothing lost", flush=True)
    return whole


def main(kills: int = 100, seed: int = 0) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        recording = Recording(Scene(animals=2, frames=300, size=192, length=48, parts=False, seed=3))
        project, rng = Project.create(Path(scratch, "start")), random.Random(seed)
        recording.write(Path(scratch, "pair.mp4"))
        recording.write_prompts(project.root / "prompts.csv")
        add_video(project, Path(scratch, "pair.mp4"))
        for stage, share in ((Annotating(), 0.15), (Training(), 0.15), (Tracking(), 0.3), (Editing(), 0.4)):
            project = stress(stage, project, round(kills * share), rng)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
