"""Use cases: declare objects, turn prompts into stored masks, and propagate them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from octron_engine.annotate.carry import carry_keypoints
from octron_engine.annotate.propagate import Stop, Sweep
from octron_engine.core.objects import declarations
from octron_engine.core.progress import Progress, silent
from octron_engine.formats.prompts import PromptedObject
from octron_engine.models.sam.prompts import mask_from_prompt
from octron_engine.models.sam.sam import load_sam
from octron_engine.settings import AnnotateSettings
from octron_engine.video.reader import VideoReader
from storage.annotations import Annotations, Change
from storage.errors import UserError
from storage.labels import ObjectKey
from storage.project import Project
from storage.videos import Video

log = logging.getLogger(__name__)
# Enough to train on: about this many masks in all, within these numbers of frames.
ENOUGH_MASKS, FEWEST_FRAMES, MOST_FRAMES = 160, 12, 50


@dataclass(frozen=True)
class AnnotateResult:
    """The visited frames that have a mask, and where and why objects could be followed no further."""

    frames: list[int]
    stops: list[Stop]

    def __str__(self) -> str:
        span = f", from {self.frames[0]} to {self.frames[-1]}" if self.frames else ""
        lines = [f"Annotated {len(self.frames)} frames{span}."]
        return "\n".join(lines + [f"Stopped {stop.key} at frame {stop.frame}: {stop.reason}." for stop in self.stops])


def annotate(
    project: Project,
    video: Video,
    prompts: Sequence[PromptedObject],
    settings: AnnotateSettings = AnnotateSettings(),
    progress: Progress = silent,
) -> AnnotateResult:
    """Store a mask for each prompt, then propagate from every prompted frame."""
    for prompted in prompts:
        prompted.check(video)
    annotations = Annotations(project, video)
    objects = declarations(annotations, [(prompted.label, prompted.individual) for prompted in prompts])
    sam = load_sam(settings.sam, progress)
    changes = []
    with VideoReader(project, video) as reader:
        for done, prompted in enumerate(sorted(prompts, key=lambda prompted: prompted.frame)):
            progress("Segmenting the prompts", done, len(prompts))
            mask, prompt = mask_from_prompt(sam, reader.read(prompted.frame), prompted.prompt)
            if mask is None:
                raise UserError(f"SAM 2 finds nothing at the prompt for {prompted.key} in frame {prompted.frame}.")
            changes.append(Change(prompted.key, prompted.frame, "mask", "prompted", mask, prompt))
    annotations.write(changes, objects)
    return propagate(project, video, sorted({prompted.frame for prompted in prompts}), settings, progress)


def propagate(
    project: Project,
    video: Video,
    starts: Sequence[int],
    settings: AnnotateSettings = AnnotateSettings(),
    progress: Progress = silent,
    keys: Sequence[ObjectKey] | None = None,
    step: str | None = None,
) -> AnnotateResult:
    """Carry the masks in the frames `starts` (ascending) through time, for all objects or just `keys`.

    It is one undo step: a new one, or the `step` that a page has begun for it.
    """
    annotations = Annotations(project, video)
    step = annotations.hold_names(step)
    counts = [len(annotations.masks(start)) for start in starts]
    if not any(counts):
        raise UserError("There is no mask in this frame to propagate. Draw a box around an animal first.")
    visits = settings.frames
    if visits is None:
        visits = max(4, min(max(ENOUGH_MASKS // max(counts), FEWEST_FRAMES), MOST_FRAMES) // len(starts))
    plan = _plan(starts, video.frame_count - 1, visits, settings)
    sam, stops, visited = load_sam(settings.sam, progress), list[Stop](), list(starts)
    progress("Propagating", 0, total := sum(share for _, _, share in plan))
    with VideoReader(project, video) as reader:
        for start, end, share in plan:
            log.info("Propagating from frame %d towards %d, in up to %d steps", start, end, share)
            sweep = Sweep(sam, annotations, reader, step, settings, start, end, stops)
            for frame in sweep.run(share, keys):
                visited.append(frame)
                progress("Propagating", len(visited) - len(starts), total)
    carry_keypoints(annotations, keys, step, progress)
    return AnnotateResult([frame for frame in sorted(set(visited)) if annotations.masks(frame)], stops)


def _plan(starts: Sequence[int], last: int, visits: int, settings: AnnotateSettings) -> list[tuple[int, int, int]]:
    """(start, end, visits) of each sweep. A start's visits are shared between directions by the room that each has."""
    forward, backward = [], []
    for (previous, start), (_, following) in pairwise(pairwise([0, *starts, last])):
        ahead = (following - start) // (settings.stride or 1) if settings.direction != "backward" else 0
        behind = (start - previous) // (settings.stride or 1) if settings.direction != "forward" else 0
        forwards = min(ahead, round(visits * ahead / max(ahead + behind, 1)))
        forward.append((start, following, forwards))
        backward.append((start, previous, min(behind, visits - forwards)))
    return forward + backward[::-1]
