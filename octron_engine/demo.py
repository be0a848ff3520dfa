"""Use case: the whole pipeline on a simulated recording. Steps that are already done are not repeated."""

from collections.abc import Iterator

from octron_engine.annotate.annotate import annotate
from octron_engine.formats.prompts import read_prompts
from octron_engine.outcome import Outcome
from octron_engine.progress import Progress, prefixed, silent
from octron_engine.segment.train import resume_training, train
from octron_engine.settings import LinkSettings, TrackSettings
from octron_engine.simulate.recording import Recording
from octron_engine.track.track import track
from octron_engine.video.add import add_video
from octron_engine.video.container import Image
from octron_engine.video.writer import write_video
from storage.annotations import Annotations
from storage.models import list_models
from storage.project import Project


def run_demo(project: Project, progress: Progress = silent) -> Outcome:
    recording = Recording()
    scene, path, prompts = recording.scene, project.videos / "simulated.mp4", project.root / "prompts.csv"

    def step(number: int) -> Progress:
        return prefixed(progress, f"Step {number} of 4")

    def images() -> Iterator[Image]:
        for number, image in enumerate(recording.images()):
            step(1)("Simulating a recording", number, scene.frames)
            yield image

    if not path.is_file():
        write_video(path, images(), scene.fps)
    video = add_video(project, path, progress=step(1))
    if not (models := list_models(project)):
        if len(Annotations(project, video).frames()) < 10:
            recording.write_prompts(prompts)
            annotate(project, video, read_prompts(prompts), progress=step(2))
        train(project, progress=step(3))
    elif not any(model.done for model in models):
        resume_training(project, progress=step(3))
    return track(project, [video], TrackSettings(link=LinkSettings(animals=scene.count)), step(4))[0]
