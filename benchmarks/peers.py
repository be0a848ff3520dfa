"""Our speed beside stock Ultralytics and SAM 2, each short cut against the plain path, and large and long videos.

OCTRON_LAB_DATA=... python -m benchmarks.peers [yolo sam compact large long start] [--keep FOLDER]

`compact` uses the zebrafish project that `benchmarks.main_job` left in the same folder, or makes it.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks import main_job
from benchmarks.commands import Timing, timed
from octron_engine.core.devices import is_cpu
from octron_engine.core.objects import declarations
from octron_engine.models.agreement import agreement
from octron_engine.models.protocol import Detection
from octron_engine.segment.inference import ModelChoice, segment_frames
from octron_engine.settings import SegmentSettings
from octron_engine.video.add import add_video
from octron_engine.video.writer import write_video
from octron_engine.workflows.simulate.recording import Recording
from octron_engine.workflows.simulate.scene import Scene
from storage import results
from storage.annotations import Annotations, Change
from storage.detections import masks_of
from storage.masks import Mask
from storage.project import Project
from storage.videos import Video, find_video

DATA = Path(os.environ.get("OCTRON_LAB_DATA", ""))
FISH = DATA / "zebrafish"
STOCK_SAM_FRAMES = 4  # The last is timed. It would slow further until its memory is full, at seven.


def _tracked(project: Project, video: Video, *options: object) -> Timing:
    """From the video file to stored tracks and masks."""
    for table in ("detections", "links", "tracks", "appearance"):
        shutil.rmtree(project.lake / table / f"video_id={video.id}", ignore_errors=True)
    return timed("track", project.root, video.name, *options)


def _rate(video: Video, timing: Timing) -> str:
    return f"{video.frame_count / timing.stages['Segmenting']:.1f} frames/s segmenting; {timing}"


def _against_plain(project: Project, video: Video, weights: Path | None = None) -> str:
    segmentation, pairs = results.current_segmentation(project, video), []
    assert segmentation
    frames = range(7, video.frame_count, video.frame_count // 25)
    for frame, plain in segment_frames(
        ModelChoice(project, SegmentSettings(weights=weights, plain=True)), video, frames
    ):
        rows = segmentation.between(frame, frame)
        stored = map(Detection, rows["label"].to_pylist(), masks_of(rows), rows["confidence"].to_pylist())
        pairs.append((plain, list(stored)))
    return f"against the plain path: {agreement(pairs)}"


def yolo(folder: Path) -> None:
    project, weights = Project.create(Path(tempfile.mkdtemp(dir=folder))), FISH / "yolo11n-seg.pt"
    video = add_video(project, FISH / "test_B.avi")
    first, again = (_tracked(project, video, "--weights", weights, "--tracker", "bytetrack") for _ in range(2))
    batches = (1, 4) if is_cpu("auto") else (32,)
    stock = [timed("yolo", weights, FISH / "test_B.avi", batch, module="benchmarks.stock") for batch in batches]
    best = min(stock, key=lambda timing: timing.seconds)
    print(f"YOLO11n, first run: {first}\nYOLO11n, compiled: {again}; {_against_plain(project, video, weights)}")
    print(f"Stock Ultralytics: {best}. Ours is {best.seconds / again.seconds:.2f} times as fast.")


def sam(folder: Path) -> None:
    project, frames = Project.create(Path(tempfile.mkdtemp(dir=folder))), STOCK_SAM_FRAMES
    for name, file, compared in (("zebrafish", "test_A.avi", False), ("flies", "flies.mp4", True)):
        video, prompts, out = add_video(project, DATA / name / file), DATA / name / "prompts.csv", folder / "stock.npz"
        ours = timed("annotate", project.root, file, "--prompts", prompts, "--frames", 12, "--stride", 1)
        timed("sam", DATA / name / file, prompts, 2 if compared else frames, out, module="benchmarks.stock")
        stock, each = np.load(out), ours.stages["Propagating"] / 12
        if not compared:
            last = stock["seconds"][-1]
            print(f"SAM 2, {name}: {each:.2f} s a frame; stock {last:.1f} s. Ours is {last / each:.1f} times as fast.")
            continue
        log = Annotations(project, video)
        pairs = [
            [
                [Detection("", mask, 1) for mask in masks if mask]
                for masks in (map(Mask.trimmed, own), log.masks(n).values())
            ]
            for n, own in enumerate(stock["masks"])
        ]
        print(f"SAM 2, {name}, windows against whole frames: {agreement((a, b) for a, b in pairs)}")


def compact(folder: Path) -> None:
    if not (folder / "zebrafish").is_dir():
        print(main_job.run("zebrafish", FISH, folder / "zebrafish"))
    project = Project.open(folder / "zebrafish")
    video = find_video(project, "test_B.avi")
    timing, rows = _tracked(project, video, "--animals", 8), len(results.read_tracks(project, video))
    size = sum(path.stat().st_size for path in project.lake.glob(f"*/video_id={video.id}/**/*") if path.is_file())
    print(
        f"Compact, zebrafish: {_rate(video, timing)}; {_against_plain(project, video)}; {size / rows:.0f} bytes a mask"
    )


def _simulated(folder: Path, scene: Scene) -> tuple[Project, Video, Recording]:
    """With a model that has learnt from the simulator's own masks."""
    project, recording = Project.create(Path(tempfile.mkdtemp(dir=folder))), Recording(scene)
    recording.write(project.root / "scene.mp4")
    log = Annotations(project, video := add_video(project, project.root / "scene.mp4"))
    frames = range(0, scene.frames, scene.frames // 6)
    changes = [Change(key, n, "mask", mask=mask) for n in frames for key, mask in recording.frame(n)[1].items()]
    log.write(changes, declarations(log, [(recording.labels[0], change.key.individual) for change in changes]))
    timed("train", project.root, "--epochs", 8)
    return project, video, recording


def _lengthened(project: Project, recording: Recording, frames: int, fps: float) -> Video:
    images = list(recording.images())
    write_video(path := project.root / f"{frames}.mp4", islice(cycle(images + images[::-1]), frames), fps)
    return add_video(project, path)


def large(folder: Path) -> None:
    project, _, recording = _simulated(folder, Scene(animals=8, size=2048, frames=60, length=120, parts=False))
    video = _lengthened(project, recording, 1024, 30)
    timing = _tracked(project, video, "--animals", 8, "--tracker", "motion")
    print(f"Compact, 8 animals at 2048²: {_rate(video, timing)}; {_against_plain(project, video)}")


def long(folder: Path) -> None:
    project, _, recording = _simulated(folder, Scene(animals=3, size=320, frames=900, length=48, parts=False))
    for minutes in (6, 60):
        video = _lengthened(project, recording, 600 * minutes, 10)
        print(f"Compact, {minutes} minutes at 10 frames/s: {_rate(video, _tracked(project, video, '--animals', 3))}")


def start(folder: Path) -> None:
    project = Project.create(Path(tempfile.mkdtemp(dir=folder)))
    add_video(project, FISH / "test_B.avi")
    for arguments in (["--help"], ["sql", project.root, "select count(*) from tracks join videos using (video)"]):
        print(f"{arguments[0]}: {statistics.median(timed(*arguments).seconds for _ in range(5)):.2f} s")


def main() -> None:
    parts: dict[str, Callable[[Path], None]] = {
        part.__name__: part for part in (yolo, sam, compact, large, long, start)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--keep", type=Path, help="keep the projects in this folder")
    arguments = parser.parse_args()
    if not FISH.is_dir():
        sys.exit("Skipped: OCTRON_LAB_DATA does not name the folder of public sample recordings.")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(arguments.keep or scratch)).mkdir(parents=True, exist_ok=True)
        for name in arguments.parts:
            parts[name](folder)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
