"""Taking one video up the ladder: to the cheapest model that agrees with SAM 2, then to SAM 2 where that fails."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from octron_engine.core.progress import Progress, prefixed
from octron_engine.core.shapes import agreement
from octron_engine.models.compact.design import choose_design
from octron_engine.models.sam.sam import GPU_GAIN, Sam
from octron_engine.models.training import Instance, Sample
from octron_engine.segment.inference import ModelChoice
from octron_engine.segment.ladder.checks import FAILED, Check, Checker, mean_agreement
from octron_engine.segment.ladder.lessons import Lessons
from octron_engine.segment.ladder.order import Order
from octron_engine.segment.ladder.recognise import Recogniser
from octron_engine.segment.ladder.repairs import follow_stretches, follow_throughout
from octron_engine.segment.ladder.revision import Revision
from octron_engine.segment.ladder.takeover import AGREED, Outline, Takeover
from octron_engine.segment.train import train
from octron_engine.settings import TrainSettings
from octron_engine.video.reader import VideoReader
from storage.errors import UserError
from storage.models import list_models
from storage.wording import option

log = logging.getLogger(__name__)
AGREES = 0.93  # A model that agrees this well is not worth minutes of SAM 2 ...
EQUALS = 0.97  # ... and one that agrees this well is not worth a fraction of a minute.
WORTH_LEARNING = 0.86  # One that agrees less is worth an encoder, which is several times slower.
GAPS = 0.1  # So is one that lacks this share of the masks, if SAM 2 can see the animals there.
LESSONS_S, TRAINING_S, MEGAPIXEL_S = 25, 60, 0.13  # In the time budget: teaching an encoder, and running it.
RETRIES = 1.2  # Looks for each animal and frame, with those that are repeated.
MENDING = 0.25  # Share of the budget for the stretches of a model that is good on the whole.


class Climb:
    """`given` are a person's masks, by frame, and `segment` runs a model through the video.

    After `run`, `choice` is the model that was taken, with its `checks`, and `notes` are for the user. Where SAM 2
    has `redone` a frame's label, it has all the animals, and whatever else the model found there is wrong.
    """

    def __init__(
        self,
        order: Order,
        sam: Sam,
        reader: VideoReader,
        given: Mapping[int, Sequence[Outline]],
        segment: Callable[[ModelChoice], Revision],
        progress: Progress,
    ) -> None:
        self.choice, self.checks, self.notes = order.choice, list[Check](), list[str]()
        self.redone: set[tuple[int, str]] = set()
        self._order, self._reader, self._given, self._segment, self._progress = order, reader, given, segment, progress
        self._frames, self._left_s = range(0, order.video.frame_count, order.choice.settings.skip + 1), order.budget_s
        self._recogniser = Recogniser(sam, order.choice.project, order.video, order.choice.labels)
        self._checker = Checker(self._recogniser, reader, order.cast, progress)

    def run(self) -> tuple[Revision, Takeover]:
        """The model's masks, and what SAM 2 and the person have instead of them."""
        method = self._order.settings.climbs
        hasty = method == "sam2" or (method == "auto" and self._following_s() <= self._left_s)
        self.checks = self._check(self.choice, give_up=hasty)
        if method == "auto" and self._agreement < (AGREES if hasty else WORTH_LEARNING):
            self._try_encoder()
        revision = self._segment(self.choice)
        short = method == "auto" and self._following_s() <= self._left_s
        brief = self._following_s() <= MENDING * self._left_s
        if method == "sam2" or (short and self._agreement < (EQUALS if brief else AGREES)):
            whole = self._takeover(math.inf if method == "sam2" else self._left_s, None)
            follow_throughout(whole, revision, self.checks)
            if method == "sam2" or self._holds(whole):
                complete = [label for label in self._recogniser.labels if self._has_all(whole, label)]
                self.redone = {(frame, label) for frame, label in whole.visited if label in complete}
                return revision, whole
            self._left_s -= self._following_s()  # Following has failed, as when the frames are unrelated stills.
        elif method == "auto" and not short and self._learn(revision):
            revision = self._segment(self.choice)
        share = 0 if method == "model" else 1 if self._agreement < WORTH_LEARNING else MENDING
        stretches = self._takeover(min(share * self._order.budget_s, self._left_s), revision)
        follow_stretches(stretches, revision, self.checks)
        return revision, stretches

    @property
    def _agreement(self) -> float:
        return mean_agreement(self.checks)

    def _check(self, choice: ModelChoice, give_up: bool = False) -> list[Check]:
        checks = self._checker.run(choice, self._frames, give_up)
        log.info("%s agrees with SAM 2 by %.3f", choice.name, mean_agreement(checks))
        return checks

    def _following_s(self) -> float:
        """What it would take SAM 2 to follow every animal through the video."""
        seconds = 0.0
        for label in self._recogniser.labels:
            borne_out = [check.animals for check in self.checks if check.label == label and check.agreement > 0.5]
            animals = self._order.counts.get(
                label, max(float(np.median(borne_out or [1])), self._order.cast.usual(label))
            )
            seconds += RETRIES * len(self._frames) * animals * self._recogniser.look_s(label)
        return seconds

    def _encoder_s(self) -> float:
        """What it would take an encoder to go through the video, at the detail that these animals need."""
        video, labels = self._order.video, self._recogniser.labels
        seen = [Instance(labels[c.label], "", mask) for c in self.checks if (mask := c.seen.mask or c.mask)]
        design = choose_design(list({i.label: 0 for i in seen}), [Sample(video, 0, tuple(seen))], encoder=True)
        seconds = MEGAPIXEL_S * math.prod(design.working_size(video.width, video.height)) / 1e6 * len(self._frames)
        return seconds / (1 if self._recogniser.sam.device.type == "cpu" else GPU_GAIN)

    def _try_encoder(self, bonus: float = 0) -> bool:
        """Take the encoder that was last trained for some video, if with the `bonus` it agrees better on this one."""
        project, settings = self.choice.project, self.choice.settings
        models = [m for m in list_models(project) if m.done and m.record.by_ladder]
        models = [model for model in models if model.record.labels == self.choice.labels]
        if not models or self.choice.keypoints or self._encoder_s() > self._left_s:
            return False
        other = ModelChoice(project, settings.model_copy(update={"model": models[-1].id, "weights": None}))
        if better := mean_agreement(checks := self._check(other)) + bonus > self._agreement:
            self.choice, self.checks = other, checks
            self._left_s -= self._encoder_s()
        return better

    def _lacking(self, revision: Revision) -> float:
        """The share of the expected masks that a model has not found."""
        measures, cast = revision.base.measures(), self._order.cast
        found = sum(len(cast.believed_rows(measures, label)) for label in self._recogniser.labels)
        wanted = len(self._frames) * sum(cast.usual(label) for label in self._recogniser.labels)
        return 1 - found / wanted if wanted else 0

    def _learn(self, revision: Revision) -> bool:
        """Train an encoder on SAM 2's masks from across the video, if that is called for. Says if it was taken."""
        poor, lacking = self._agreement < WORTH_LEARNING, self._lacking(revision)
        if self.choice.keypoints or not self._recogniser.labels or not (poor or lacking > GAPS):
            return False
        if (needed := LESSONS_S + TRAINING_S + self._encoder_s()) > self._left_s:
            budget = option("--budget", "Time budget")
            self.notes += [f"To learn from this video, give a {budget} of {math.ceil(needed / 60)} minutes."] * poor
            return False
        lessons = Lessons(self._recogniser, self._reader, self._order.cast, LESSONS_S, self._progress)
        missed = lessons.from_gaps(revision)
        if not (poor or missed):
            return False
        lessons.from_new_places(revision)
        settings = TrainSettings(model="encoder", second_round=False, device=self.choice.settings.device)
        try:
            train(self.choice.project, settings, prefixed(self._progress, "A finer model"), lessons=lessons.samples())
        except UserError as error:
            log.warning("%s", error)
            self.notes.append("A finer model could not be trained. To see why, train an encoder yourself.")
            return False
        self._left_s -= LESSONS_S + TRAINING_S
        return self._try_encoder(bonus=lacking * missed)  # The old model's checks did not know what it missed.

    def _takeover(self, seconds: float, model: Revision | None) -> Takeover:
        takeover = Takeover(
            self._recogniser, self._reader, self._frames, self._order.cast, seconds, self._progress, model
        )
        takeover.outlines.update({frame: list(own) for frame, own in self._given.items()})
        return takeover

    def _has_all(self, takeover: Takeover, label: str) -> bool:
        """Whether it has followed every animal that the checks bore out."""
        return not takeover.spent and all(
            not takeover.wants(check.frame, label, check.seen.mask)
            for check in self.checks
            if check.label == label and check.agreement >= FAILED
        )

    def _holds(self, takeover: Takeover) -> bool:
        """Whether following has kept the animals of the checks in which SAM 2 and the model were at one."""
        followed = [
            max((agreement(o.mask, check.seen.mask) for o in takeover.outlines.get(check.frame, ())), default=0)
            for check in self.checks
            if check.agreement >= AGREED
        ]
        return any(takeover.outlines.values()) and float(np.mean(followed or [1])) >= FAILED
