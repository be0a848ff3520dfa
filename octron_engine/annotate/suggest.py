"""Use case: suggest frames to annotate. Diverse ones at first; once there is a model, those it is least sure of."""

from pathlib import Path
from statistics import mode

from octron_engine.core.progress import Progress, silent
from octron_engine.models.protocol import CONFIDENT
from octron_engine.segment.inference import ModelChoice, segment_frames
from octron_engine.settings import SegmentSettings
from octron_engine.video.diverse import diverse_frames
from octron_engine.video.reader import VideoReader, evenly_spaced
from storage.annotations import Annotations
from storage.evaluation import evaluation_frames
from storage.files import Record
from storage.models import usable_models
from storage.project import Project
from storage.videos import Video

COUNT, LOOKED_AT = 10, 100  # Frames suggested, and frames that the model is run on to find them.


class Suggestions(Record):
    frames: tuple[int, ...] = ()
    reason: str = ""

    def __str__(self) -> str:
        return self.reason


def _path(project: Project, video: Video) -> Path:
    return project.cache / "suggestions" / f"{video.id}.json"


def stored_suggestions(project: Project, video: Video) -> Suggestions:
    """What `suggest_frames` last chose for the video; no frames if it has not run."""
    return Suggestions.read(_path(project, video)) if _path(project, video).is_file() else Suggestions()


def suggest_frames(project: Project, video: Video, count: int = COUNT, progress: Progress = silent) -> Suggestions:
    """Choose and store up to `count` frames that are neither annotated nor in the evaluation set."""
    annotations = Annotations(project, video)
    have, reserved = set(annotations.frames()), evaluation_frames(project).get(video.id, set())
    if usable_models(project):
        choice = ModelChoice(project, SegmentSettings())
        spread = evenly_spaced(video.frame_count, LOOKED_AT)
        frames = _least_sure(choice, annotations, [n for n in spread if n not in have | reserved], count, progress)
        suggestions = Suggestions(frames=frames, reason=f"Frames where {choice.model.id} is least sure, worst first.")
    else:
        progress("Comparing frames")
        with VideoReader(project, video) as reader:
            picked = diverse_frames(reader, count, have, reserved)
        suggestions = Suggestions(frames=tuple(picked), reason="Frames that look least like those annotated so far.")
    suggestions.write(_path(project, video))
    return suggestions


def _least_sure(
    choice: ModelChoice, annotations: Annotations, frames: list[int], count: int, progress: Progress
) -> tuple[int, ...]:
    """Doubt is a confidence near one half, or a number of animals other than the usual one."""
    wavering: dict[int, float] = {}
    numbers: dict[int, int] = {}
    for frame, found in segment_frames(choice, annotations.video, frames):
        progress("Looking for hard frames", len(numbers), len(frames))
        wavering[frame] = max((1 - abs(2 * detection.confidence - 1) for detection in found), default=0)
        numbers[frame] = sum(detection.confidence >= CONFIDENT for detection in found)
    usual = len(annotations.objects) or mode(numbers.values() or [0])
    picked: list[int] = []
    for frame in sorted(numbers, key=lambda frame: -wavering[frame] - abs(numbers[frame] - usual)):
        if all(abs(frame - other) > annotations.video.frame_count / (4 * count) for other in picked):
            picked.append(frame)
    return tuple(picked[:count])
