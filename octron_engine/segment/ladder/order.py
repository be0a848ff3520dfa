"""All that decides a video's masks: the model, settings and counts, the time allowed and a person's corrections."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from pydantic import JsonValue

from octron_engine.segment.inference import ModelChoice
from octron_engine.segment.ladder.cast import Cast
from octron_engine.settings import TrackSettings
from storage.annotations import Annotations, Entry, annotated_videos
from storage.arenas import Arena, read_arenas
from storage.files import digest
from storage.videos import Video

VERSION = 1  # Raise it whenever the ladder's results change.
LEAST_BUDGET_S, BUDGET_LENGTHS = 180, 1.5  # By default a video gets that long, or so many times its own length.


def boxed(annotations: Annotations) -> Counter[str]:
    """How many objects of each label a person has declared in a video."""
    return Counter(key.label for key, item in annotations.objects.items() if not item.from_tracks)


def default_budget_s(video: Video) -> float:
    return round(max(LEAST_BUDGET_S, BUDGET_LENGTHS * video.frame_count / video.fps))


@dataclass(frozen=True)
class Order:
    """`animals` are the counts that were given, by kind."""

    choice: ModelChoice
    video: Video
    settings: TrackSettings
    animals: Mapping[str, int]

    @cached_property
    def annotations(self) -> Annotations:
        return Annotations(self.choice.project, self.video)

    @cached_property
    def corrections(self) -> list[Entry]:
        """What a person has said of the masks."""
        names = {label.name for label in self.choice.labels}
        return [entry for entry in self.annotations.entries() if entry.is_correction and entry.label in names]

    @cached_property
    def counts(self) -> dict[str, int]:
        """By label, in the whole picture."""
        counts = {}
        for label in self.choice.labels:
            given = self.animals.get(label.kind)
            each = [arena.animals or given for arena in self._arenas] or [given]
            if label.role != "scenery" and all(each):
                counts[label.name] = sum(filter(None, each))
        return counts

    @cached_property
    def _arenas(self) -> tuple[Arena, ...]:
        return read_arenas(self.choice.project, self.video)

    @cached_property
    def cast(self) -> Cast:
        if not (most := boxed(self.annotations)):
            for annotations in annotated_videos(self.choice.project):
                most |= boxed(annotations)
        absent = Counter((entry.frame, entry.label) for entry in self.corrections if entry.state == "absent")
        return Cast(self.counts, most, absent, self._arenas)

    @property
    def budget_s(self) -> float:
        """How long the rungs above the model may take, on two processor cores."""
        return default_budget_s(self.video) if self.settings.budget is None else round(60 * self.settings.budget, 3)

    @property
    def corrected(self) -> str:
        return digest([entry.id for entry in self.corrections])

    @property
    def key(self) -> str:
        asked = self.settings.climbs, float(self.budget_s), self.settings.sam.size
        outlines: JsonValue = [arena.model_dump(mode="json") for arena in self._arenas]
        return digest([VERSION, self.choice.run_id, dict(self.counts), *asked, outlines, self.corrected])
