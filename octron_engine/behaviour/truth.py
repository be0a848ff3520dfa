"""What people have labelled, and for which frames the lack of a label means that nothing happened."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from octron_engine.behaviour.distances import animals_of, frame_seconds
from octron_engine.core.intervals import Tally, flags_of, merged, runs
from octron_engine.trajectories.loader import in_trial
from storage.damage import despite_damage
from storage.errors import UserError
from storage.events import events_table, observed_spans, read_events
from storage.marks import Mark, read_marks
from storage.project import Project
from storage.videos import Video, list_videos
from storage.wording import worded

BY_PEOPLE = ("labels", "boris")
ENDS = ["start_frame", "stop_frame"]
_where_to_mark = partial(worded, "on the Events page or with: octron-lab watched", "on the Events page.")
# A bout finds an event only if it is at most this many times as long, as with the usual IoU of a half, plus a slack.
LONGER = 2
SLACK_S = 1.0  # People's ends are this inexact.
POINT_SLACK_S = 5.0  # A point marks one moment of an act whose length nobody noted.


def unwatched() -> str:
    return f"Mark the stretches that were watched in full, {_where_to_mark()}"


MOST_SLACK = 0.1  # Of the trial, so that the slack does not cover a short clip.


@dataclass(frozen=True)
class Truth:
    """One behaviour of one pair. `states` and `points` are spans; the other arrays have a value for each frame.

    Only `watched` frames can show what was missed. `reviewed` ones were picked by the thing that is being scored.
    `seconds` is 0 outside the trial.
    """

    states: np.ndarray
    points: np.ndarray
    watched: np.ndarray
    reviewed: np.ndarray
    seconds: np.ndarray
    notes: tuple[str, ...] = ()

    @cached_property
    def positive(self) -> np.ndarray:
        return flags_of(self.states, len(self.watched))

    @cached_property
    def events(self) -> np.ndarray:
        """Labels that overlap, such as two people's of one bout, are one event."""
        spans = np.concatenate([self.states, self.points])
        return merged(spans[np.argsort(spans[:, 0])])

    @cached_property
    def watched_events(self) -> np.ndarray:
        """Which of the events touch a watched frame."""
        return self.tallies["watched"].within(self.events) > 0

    @cached_property
    def longest_bouts(self) -> np.ndarray:
        """For each event, the seconds of the longest bout that can be said to have found it."""
        seconds, points = self.tallies["seconds"], self.events[:, 0] == self.events[:, 1]
        slack = np.minimum(np.where(points, POINT_SLACK_S, SLACK_S), MOST_SLACK * seconds.total)
        return LONGER * seconds.within(self.events) + slack + 1e-9

    @cached_property
    def judged(self) -> np.ndarray:
        return (self.watched | self.reviewed | flags_of(self.events, len(self.watched))) & (self.seconds > 0)

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        # A point event says nothing of how many frames the behaviour took.
        timed = self.watched & (len(self.states) > 0 or not len(self.points))
        timed &= self.positive | ~flags_of(self.points, len(timed))
        values = {"positive": timed & self.positive, "negative": timed & ~self.positive, "seconds": self.seconds}
        values |= {"watched": self.watched, "reviewed": self.reviewed}
        return {name: Tally(each) for name, each in values.items()}

    def only(self, frames: np.ndarray) -> "Truth":
        """As if nobody had looked at the other frames."""
        states, points = (spans[Tally(frames).within(spans) > 0] for spans in (self.states, self.points))
        return replace(
            self, states=states, points=points, watched=self.watched & frames, reviewed=self.reviewed & frames
        )


def labelled_behaviors(project: Project, videos: Sequence[Video]) -> list[str]:
    names = {name for video in videos for name in _by_people(project, video).behavior}
    return sorted(names | {name for video in videos for mark in read_marks(project, video) for name in mark.behaviors})


def _by_people(project: Project, video: Video) -> pd.DataFrame:
    events = read_events(project, video).to_pandas()
    return events[events.source.isin(BY_PEOPLE)]


def watched_frames(video: Video, marks: Sequence[Mark], behavior: str) -> np.ndarray | None:
    """None if nobody has said."""
    own = [mark for mark in marks if mark.kind in ("watched", "unwatched") and behavior in mark.behaviors]
    flags = np.zeros(video.frame_count, bool)
    for mark in own:
        flags[mark.span[0] : mark.span[1] + 1] = mark.kind == "watched"
    return flags if own else None


def reviewed_frames(
    video: Video, marks: Sequence[Mark], behaviors: Collection[str], pair: Collection[str]
) -> np.ndarray:
    own = (mark for mark in marks if mark.kind == "review" and {mark.subject, mark.partner} == set(pair))
    return flags_of(np.array([mark.span for mark in own if set(mark.behaviors) & set(behaviors)]), video.frame_count)


def read_truth(project: Project, video: Video, behaviors: Sequence[str], pair: Collection[str]) -> Truth:
    """Any of `behaviors` counts, whichever of the pair did it. An event that names another tracked animal does not."""
    events, marks, notes = _by_people(project, video), read_marks(project, video), []
    boris, inside = events[events.source == "boris"], in_trial(project, video)
    others = set(animals_of(project, video).individuals) - set(pair)
    own = events[events.behavior.isin(behaviors) & ~events.subject.isin(others) & ~events.partner.isin(others)]
    if others and own.partner.isna().any():
        notes.append(f"Labels in {video.name} that name no partner are taken to be of this pair.")
    watched, observed = inside.copy(), flags_of(observed_spans(project, video, "boris"), video.frame_count)
    for behavior in behaviors:
        said = watched_frames(video, marks, behavior)
        if said is None and observed.any() and _coded_in_boris(project, boris, behavior):
            said, spans = observed, ", ".join(f"{first} to {last}" for first, last in runs(observed))
            notes.append(
                f"{video.name} is taken as watched for as long as it was observed in BORIS, frames {spans}. "
                f"If more or less was watched, mark that {_where_to_mark()}"
            )
        watched &= False if said is None else said
    reviewed = reviewed_frames(video, marks, behaviors, pair) & inside
    own = own[~_accepted_again(own, reviewed)]
    states, points = (own[rows][ENDS].to_numpy(np.int64) for rows in (own.duration_s > 0, own.duration_s == 0))
    states, points = (np.minimum(spans, video.frame_count - 1) for spans in (states, points))
    return Truth(states, points, watched, reviewed, frame_seconds(project, video), tuple(dict.fromkeys(notes)))


def _accepted_again(events: pd.DataFrame, reviewed: np.ndarray) -> np.ndarray:
    """Accepted candidates that BORIS has too. Their ends are those of the thing being scored, so BORIS's are used."""
    spans, boris = events[ENDS].to_numpy(np.int64).clip(0, len(reviewed) - 1), (events.source == "boris").to_numpy()
    known = Tally(flags_of(spans[boris & (events.duration_s > 0).to_numpy()], len(reviewed)))
    return ~boris & (Tally(~reviewed).within(spans) == 0) & (known.within(spans) > 0)


def _coded_in_boris(project: Project, boris: pd.DataFrame, behavior: str) -> bool:
    """Whether it is among the behaviours that were looked for, here or in another video's observation."""
    if (boris.behavior == behavior).any():
        return True
    everywhere = events_table(project).to_pandas()
    return bool(((everywhere.source == "boris") & (everywhere.behavior == behavior)).any())


@despite_damage
def check_behaviors(project: Project, behaviors: Sequence[str]) -> None:
    known = labelled_behaviors(project, list_videos(project))
    if not behaviors or set(behaviors) - set(known):
        missing = min(set(behaviors) - set(known), default="a behaviour")
        raise UserError(f"Nobody has labelled {missing}. Labelled so far: {', '.join(known) or 'nothing'}.")


def read_truths(
    project: Project, videos: Sequence[Video], behaviors: Sequence[str], pair: Collection[str]
) -> dict[Video, Truth]:
    """For those of the videos where anyone has judged a frame."""
    check_behaviors(project, behaviors)
    truths = {video: read_truth(project, video, behaviors, pair) for video in videos}
    if not (truths := {video: truth for video, truth in truths.items() if truth.judged.any()}):
        raise UserError(f"No frame of these videos has been labelled or reviewed for {', '.join(behaviors)}.")
    return truths


def watched_truths(
    project: Project, videos: Sequence[Video], behaviors: Sequence[str], pair: Collection[str]
) -> dict[Video, Truth]:
    """As `read_truths`, for work that needs to know what was missed."""
    truths = read_truths(project, videos, behaviors, pair)
    if not any(Tally(truth.watched).within(truth.events).any() for truth in truths.values()):
        raise UserError(f"No labelled event lies in a stretch that is known to have been watched. {unwatched()}")
    return truths


def watched_spans(project: Project, video: Video, behaviors: Sequence[str]) -> np.ndarray:
    """The stretches that someone has said were watched for all of these."""
    marks, flags = read_marks(project, video), np.ones(video.frame_count, bool)
    for behavior in behaviors:
        flags &= False if (said := watched_frames(video, marks, behavior)) is None else said
    return runs(flags)
