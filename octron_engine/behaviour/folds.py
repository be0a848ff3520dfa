"""Which frames a classifier may be tested on: none that show the animals, or the moments, that it learnt from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from octron_engine.behaviour.features import REACH_S
from octron_engine.behaviour.truth import Truth
from octron_engine.core.intervals import flags_of
from octron_engine.video.reader import frame_times
from storage.clocks import clocks
from storage.project import Project
from storage.replicates import replicate_of
from storage.videos import Video, list_videos

FOLDS = 4


@dataclass(frozen=True)
class Fold:
    """For each video, flags of the frames that are `tested` on, and of those that are `usable` for learning."""

    tested: list[np.ndarray]
    usable: list[np.ndarray]


def folds_of(project: Project, truths: Mapping[Video, Truth]) -> tuple[list[Fold], str]:
    """The folds and what they are made of: whole replicates if several show the behaviour, or else blocks of time."""
    replicates = replicate_of(project, truths)
    showing = dict.fromkeys(replicates[video] for video, own in truths.items() if (own.positive & own.watched).any())
    if len(showing) < 2:
        return _time_blocks(project, truths), "time blocks"
    order, count, folds = list(showing | dict.fromkeys(replicates.values())), min(FOLDS, len(showing)), []
    for fold in range(count):
        tested = [np.full(video.frame_count, order.index(replicates[video]) % count == fold) for video in truths]
        folds.append(Fold(tested, [~frames for frames in tested]))
    return folds, "independent videos"


def _time_blocks(project: Project, truths: Mapping[Video, Truth]) -> list[Fold]:
    """Each block has an equal share of what was watched, and is the same moments in all the videos of a clock."""
    clock, folds = clocks(project), [Fold([], []) for _ in range(FOLDS)]
    moments = {video: frame_times(project, video) - clock[video.name].ahead_s for video in truths}
    for video, own in moments.items():
        views = (view for view in truths if clock[view.name].name == clock[video.name].name)
        watched = np.concatenate([moments[view][truths[view].watched] for view in views])
        cuts = np.quantile(watched if len(watched) else own, np.arange(1, FOLDS) / FOLDS)
        for fold, start, stop in zip(folds, [-np.inf, *cuts], [*cuts, np.inf], strict=True):
            fold.tested.append((own >= start) & (own < stop))
            fold.usable.append((own < start - REACH_S) | (own >= stop + REACH_S))
    return folds


def learnt_frames(project: Project, video: Video, spans: Mapping[str, Sequence[tuple[int, int]]]) -> np.ndarray:
    """Flags of a video's frames whose moments lie in `spans`, which are by video id, in any view of its trial."""
    clock, found = clocks(project), np.zeros(video.frame_count, bool)
    own = frame_times(project, video) - clock[video.name].ahead_s
    views = (view for view in list_videos(project) if clock[view.name].name == clock[video.name].name)
    for view in (view for view in views if spans.get(view.id)):
        ends = np.append(frame_times(project, view), view.duration_s) - clock[view.name].ahead_s
        learnt = ends[np.minimum(np.array(spans[view.id]) + (0, 1), view.frame_count)]
        found |= flags_of(np.searchsorted(own, learnt - 1e-9) - (0, 1), video.frame_count)
    return found
