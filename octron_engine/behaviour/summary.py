"""Events in sum: the footage left to watch, the candidates left to review, and the time budget."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from octron_engine.behaviour.detect import current_bouts, ensure_events
from octron_engine.behaviour.distances import frame_seconds
from octron_engine.behaviour.settings import Recipe
from octron_engine.behaviour.truth import ENDS, reviewed_frames
from octron_engine.core.intervals import Tally, flags_of, runs
from octron_engine.trajectories.loader import in_trial
from storage.events import read_events
from storage.marks import read_marks
from storage.project import Project
from storage.videos import Video

KIND = ["source", "behavior", "subject", "partner"]
PADDING_S = 1.0  # Shown before and after a candidate in the review reel.


def footage_left(project: Project, video: Video, bouts: np.ndarray) -> str:
    seconds = Tally(frame_seconds(project, video))
    left = seconds.within(bouts).sum()
    share = f" ({left / seconds.total:.1%})" if seconds.total else ""
    return f"{len(bouts)} bout{'s' * (len(bouts) != 1)}, {left:.2f} s of {seconds.total:.2f} s left to watch{share}."


def current_events(project: Project, videos: Sequence[Video]) -> tuple[pd.DataFrame, list[str]]:
    """The videos' events, brought up to date; and a warning for each set that could not be."""
    warnings = ensure_events(project, videos)
    return pd.concat([read_events(project, video).to_pandas() for video in videos], ignore_index=True), warnings


def time_budget(project: Project, video: Video, events: pd.DataFrame) -> pd.DataFrame:
    """For each kind of event in the trial: how many, and the time of the frames in them. Overlaps count once."""
    inside, rows = in_trial(project, video), []
    seconds, trial = frame_seconds(project, video), Tally(inside)
    events = events[trial.within(events[ENDS].to_numpy(np.int64).clip(0, video.frame_count - 1)) > 0]
    for kind, own in events.fillna(dict.fromkeys(KIND, "")).groupby(KIND):
        states = own[own.duration_s > 0]
        total = seconds[flags_of(states[ENDS].to_numpy(), video.frame_count)].sum()
        rows.append((video.name, *kind, len(own), total, states.duration_s.mean(), total / seconds.sum()))
    return pd.DataFrame(rows, columns=["video", *KIND, "events", "total_s", "mean_s", "share"])


def undecided(project: Project, video: Video, recipe: Recipe) -> np.ndarray:
    """Decisions belong to frames, not to a rule, so after a change of rule only the frames that it adds are asked."""
    flags = flags_of(current_bouts(project, video, recipe), video.frame_count)
    return runs(flags & ~reviewed_frames(video, read_marks(project, video), [recipe.behavior], recipe.measure.pair))
