"""Labels for a better model, which SAM 2 draws where the last one lost the animals and where the picture looks new."""

from octron_engine.core.progress import Progress
from octron_engine.models.sam.follow import View
from octron_engine.models.training import Instance, Sample
from octron_engine.segment.ladder.cast import Cast
from octron_engine.segment.ladder.recognise import Recogniser
from octron_engine.segment.ladder.repairs import before_faults
from octron_engine.segment.ladder.revision import Revision
from octron_engine.segment.ladder.takeover import Outline, Takeover
from octron_engine.video.diverse import diverse_frames
from octron_engine.video.reader import VideoReader
from storage.annotations import Annotations
from storage.evaluation import evaluation_frames
from storage.labels import ObjectKey
from storage.masks import Mask

GAPS, GAP_STEPS = 2, 12  # The longest gaps, and how far the animal is followed into each.
PLACES, STEPS = 16, 2  # Frames unlike each other and the annotated ones, and how far from each, either way.
LEARNABLE = 0.7  # SAM 2's own quality, from which a mask teaches more than it misleads.
STEP_S = 0.08  # Following reaches poses that SAM 2 would not know at sight.


class Lessons:
    """It works for `seconds` of the time budget."""

    def __init__(
        self, recogniser: Recogniser, reader: VideoReader, cast: Cast, seconds: float, progress: Progress
    ) -> None:
        self._recogniser, self._reader, self._cast, video = recogniser, reader, cast, reader.video
        frames = range(0, video.frame_count, max(1, round(STEP_S * video.fps)))
        self._teacher = Takeover(recogniser, reader, frames, cast, seconds, progress)
        self._project = recogniser.project
        self._annotated = set(Annotations(self._project, video).frames())
        self._reserved = evaluation_frames(self._project).get(video.id, set())

    def from_gaps(self, model: Revision) -> bool:
        """Says if an animal was still in sight far into a gap. SAM 2 then knows it by that look too."""
        teacher, missed = self._teacher, False
        for _, (fault, frame, seed) in zip(range(GAPS), before_faults(teacher, model), strict=False):
            teacher.start(frame, [seed], (fault.direction,), GAP_STEPS)
            end = frame + fault.direction * GAP_STEPS * teacher.frames.step
            for outline in teacher.outlines.get(end, ()):
                if fault.score * model.base.run.stride > GAP_STEPS * teacher.frames.step:
                    self._recogniser.learn(outline.label, View(self._reader.read(end), outline.mask))
                    missed = True
        return missed

    def from_new_places(self, model: Revision) -> None:
        teacher, stride = self._teacher, model.base.run.stride
        for frame in diverse_frames(self._reader, PLACES, self._annotated, self._reserved):
            if teacher.spent:
                return
            if self._reader.decode(frame := frame - frame % stride) is None:
                continue
            image, seeds = self._reader.read(frame), list[Outline]()
            for label in self._recogniser.labels:
                places: list[Mask | None] = [found.mask for found in self._cast.believed(model.at(frame), label)]
                for place in [*places, None]:
                    enough = place is None and sum(seed.label == label for seed in seeds) >= self._cast.usual(label)
                    if enough or teacher.spent or not teacher.wants(frame, label, place):
                        continue
                    if place:
                        seen = self._recogniser.outline(label, image, place)
                    else:
                        seen = self._recogniser.search(label, image, [seed.mask for seed in seeds])
                    if seed := teacher.keep(frame, label, seen):
                        seeds.append(seed)
            teacher.start(frame, seeds, most=STEPS)

    def samples(self) -> list[Sample]:
        """Model-labelled frames. Wherever an animal or the scenery may lack its mask, they say so."""
        samples, labels = [], self._recogniser.labels
        for frame, outlines in sorted(self._teacher.outlines.items()):
            sure = [outline for outline in outlines if outline.quality >= LEARNABLE]
            if sure and frame not in self._reserved and frame not in self._annotated:
                instances = tuple(Instance(labels[o.label], str(number), o.mask) for number, o in enumerate(sure))
                lacking = [
                    name
                    for name in (*labels, *self._recogniser.scenery)
                    if sum(outline.label == name for outline in sure) < self._cast.usual(name)
                ]
                samples.append(Sample(self._reader.video, frame, instances, {ObjectKey(n, ""): [] for n in lacking}))
        return samples
