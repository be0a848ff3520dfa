"""Use case: the whole pipeline on a sample. Steps that are already done are not repeated."""

from collections.abc import Iterator
from pathlib import Path

from octron_engine.annotate.annotate import annotate
from octron_engine.core.outcome import summarised
from octron_engine.core.progress import Progress, prefixed, silent
from octron_engine.formats.prompts import read_prompts
from octron_engine.segment.train import resume_training, train
from octron_engine.settings import LinkSettings, Sample, TrackSettings
from octron_engine.track.track import track
from octron_engine.video.add import add_video
from octron_engine.video.container import Image
from octron_engine.video.reader import VideoReader
from octron_engine.video.writer import write_video
from octron_engine.workflows import samples
from octron_engine.workflows.simulate.recording import Recording
from storage.annotations import Annotations
from storage.models import list_models
from storage.project import Project
from storage.tracked import tracked_videos
from storage.videos import Video

Prepared = tuple[list[Video], int]  # The videos, of which the first has the prompts, and the number of animals.


def _simulated(project: Project, prompts: Path, progress: Progress) -> Prepared:
    recording, path = Recording(), project.videos / "simulated.mp4"

    def images() -> Iterator[Image]:
        for number, image in enumerate(recording.images()):
            progress("Simulating a recording", number, recording.scene.frames)
            yield image

    if not path.is_file():
        write_video(path, images(), recording.scene.fps)
    recording.write_prompts(prompts)
    return [add_video(project, path, progress=progress)], recording.scene.count


def _zebrafish(project: Project, prompts: Path, progress: Progress) -> Prepared:
    videos = [add_video(project, path, progress=progress) for path in samples.zebrafish_clips(project.videos, progress)]
    with VideoReader(project, videos[0]) as reader:
        boxes = samples.dark_movers(reader, samples.FISH)
    rows = [f"0,fish,fish{number},{','.join(map(str, box))}\n" for number, box in enumerate(boxes, 1)]
    prompts.write_text("".join(["frame,label,individual,x0,y0,x1,y1\n", *rows]), encoding="utf-8")
    return videos, samples.FISH


def run_demo(project: Project, sample: Sample = "simulated", progress: Progress = silent) -> str:
    def step(number: int) -> Progress:
        return prefixed(progress, f"Step {number} of 4")

    prompts = project.root / "prompts.csv"
    videos, animals = (_zebrafish if sample == "zebrafish" else _simulated)(project, prompts, step(1))
    if not (models := list_models(project)):
        if len(Annotations(project, videos[0]).frames()) < 10:
            annotate(project, videos[0], read_prompts(prompts), progress=step(2))
        train(project, progress=step(3))
    elif not any(model.done for model in models):
        resume_training(project, progress=step(3))
    tracked, settings = tracked_videos(project), TrackSettings(link=LinkSettings(animals=animals))
    waiting = [video for video in videos if video not in tracked]
    message = summarised(track(project, waiting, settings, step(4))) if waiting else "The demo is already tracked."
    return f"{message}\n{samples.CREDIT}" if sample == "zebrafish" else message
