"""A lake of many videos, and every import, export and analysis on an input of the usual size and ten times that.

python -m benchmarks.lake many [VIDEOS] [ROWS_EACH]
python -m benchmarks.lake features
"""

import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa

from benchmarks.analyses import lengthen, seconds
from benchmarks.commands import timed
from octron_engine.analysis.registry import analyse
from octron_engine.exchange.exports import export
from octron_engine.exchange.imports import import_path
from octron_engine.exchange.registry import FORMATS
from octron_engine.exchange.report import report_html
from octron_engine.plots.registry import draw
from octron_engine.settings import LinkSettings
from octron_engine.track.link import link_video
from octron_engine.track.review.proofread import Proofreader
from octron_engine.workflows.check import find_problems
from octron_engine.workflows.simulate.recording import Recording
from octron_engine.workflows.simulate.scene import Scene
from storage import lake, results
from storage.events import Event, save_events
from storage.project import Project
from storage.videos import Video, save_video
from tests.helpers import annotate_truth, simulated


def _scene(folder: Path, frames: int) -> tuple[Project, Video, Recording]:
    project, recording = Project.create(folder), Recording(Scene(frames=frames, parts=False))
    segmentation, _ = simulated(project, recording)
    link_video(segmentation, LinkSettings(animals=3, tracker="motion"))
    return project, segmentation.video, recording


def many(scratch: Path, videos: int = 1000, rows: int = 100_000) -> None:
    project, first, _ = _scene(scratch / "many", 30)
    first = lengthen(project, first, rows)
    tables = {name: lake.read(lake.part(project, name, first)) for name in ("frames", "tracks")}
    for number in range(1, videos):
        save_video(project, video := first.model_copy(update={"hash": secrets.token_hex(32), "name": f"{number}.mp4"}))
        for name in ("detections", "links"):
            shutil.copytree(lake.partition(project, name, first), lake.partition(project, name, video))
        for name, table in tables.items():
            named = table.set_column(0, table.field(0), pa.repeat(video.name, len(table)))
            lake.write(lake.part(project, name, video), named, tracks="long")
    for name, parameters in (("trajectories", {"video": "7.mp4"}), ("occupancy", {"videos": ["7.mp4"]})):
        work = partial(draw, project, name, **parameters)
        print(f"{name}: {seconds(work):.2f} s the first time, then {seconds(work, 3):.2f} s")
    for title, query in (
        ("one video", "select individual, avg(x) from tracks where video = '7.mp4' group by all"),
        ("all", "select video, individual, count(*), avg(x), avg(y), avg(area) from tracks group by all"),
    ):
        print(f"sql, {title}: {timed('sql', project.root, query)}")


def features(scratch: Path) -> None:
    times: dict[str, list[float]] = {}
    for frames in (300, 3000):
        project, video, recording = _scene(folder := scratch / str(frames), frames)
        annotate_truth(project, video, recording, range(0, frames, 30))
        bouts = [Event("a", n, n + 15) for n in range(0, frames, 150)]
        save_events(project, video, "boris", "", bouts)
        names = results.read_tracks(project, video)["individual"].unique().to_pylist()
        work: dict[str, Callable[[], object]] = {"edit": partial(Proofreader(project, video).swap, *names[:2], 9)}
        work |= {name: partial(analyse, project, name) for name in ("movement", "occupancy", "posture", "shape")}
        work |= {"report": partial(report_html, project), "check": partial(find_problems, project)}
        outs = {name: folder / "out" / f"{name}{kind.suffix}" for name, kind in FORMATS.items()}
        work |= {f"export {name}": partial(export, project, name, out) for name, out in outs.items()}
        for name in ("deeplabcut", "sleap", "boris", "octron", "octron-annotations", "coco", "yolo"):
            other = Project.create(folder / "in" / name)
            work[f"import {name}"] = partial(import_path, other, outs[name], fps=30)
        for name, step in work.items():
            times.setdefault(name, []).append(seconds(step))
    for name, (usual, large) in times.items():
        print(f"{name:26}{usual:7.2f} s{large:7.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        (many if sys.argv[1] == "many" else features)(Path(temporary), *map(int, sys.argv[2:]))
