"""The review reel: the candidate bouts that nobody has yet decided on."""

import numpy as np

from octron_engine.behaviour.detect import current_bouts
from octron_engine.behaviour.settings import Recipe
from octron_engine.behaviour.truth import reviewed_frames
from octron_engine.core.intervals import flags_of, runs
from storage.marks import read_marks
from storage.project import Project
from storage.videos import Video

PADDING_S = 1.0


def undecided(project: Project, video: Video, recipe: Recipe) -> np.ndarray:
    """Decisions belong to frames, not to a rule, so after a change of rule only the frames that it adds are asked."""
    flags = flags_of(current_bouts(project, video, recipe), video.frame_count)
    return runs(flags & ~reviewed_frames(video, read_marks(project, video), [recipe.behavior], recipe.measure.pair))
