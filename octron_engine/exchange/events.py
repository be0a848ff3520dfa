"""Importing BORIS observations: which video each belongs to, and which of its frames."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from octron_engine.exchange.request import Request, matching_video, same_file
from octron_engine.formats.boris import Event, Media, Observation, Player, read_boris
from octron_engine.formats.poses import file_name
from octron_engine.video.absent import absent_video
from octron_engine.video.reader import frame_times
from storage.errors import UserError
from storage.events import save_events
from storage.project import Project
from storage.videos import Video

ROUNDING_S = 0.0005  # BORIS keeps milliseconds.
SLACK_S = 1.0  # Players differ this much on where a file ends.


@dataclass(frozen=True)
class Stretch:
    """One file's place on an observation's clock. `events` are on the file's own."""

    observation: Observation
    media: Media
    start: float | None
    length: float | None
    last: bool = True
    following: Media | None = None

    def events(self) -> Iterator[Event]:
        if self.observation.problem:
            raise UserError(f"Observation {self.observation.id} cannot be imported: {self.observation.problem}.")
        if self.start is None:
            raise UserError(
                f"This export does not say when {file_name(self.media.path)} starts within {self.observation.id}. "
                "Add all the videos of that observation first, or import the BORIS project."
            )
        shift, end = self.start + self.observation.offset, math.inf if self.last else self.length or math.inf
        if self.following and self.following.first_event is not None:  # An old export says which file each is in.
            end = min(end, round(self.following.first_event - shift, 6))
        for event in self.observation.events:
            start, stop = round(event.start - shift, 6), None if event.stop is None else round(event.stop - shift, 6)
            if start < end and (start >= 0 or (stop or 0) > 0):
                yield event._replace(start=max(start, 0), stop=None if stop is None else min(stop, end))


def _lengths(project: Project, player: Player, named: Video | None) -> list[float | None]:
    """Each file's length: as stated, or from the project's videos where they account for the observation's total."""
    if all(media.length for media in player.files):
        return [media.length for media in player.files]
    videos = [named] if named and len(player.files) == 1 else [matching_video(project, m.path) for m in player.files]
    total = player.total or math.nan
    if all(videos) and abs(sum(video.duration_s for video in videos if video) - total) < SLACK_S:
        return [video.duration_s for video in videos if video]
    lengths = [video.duration_s if video and video.location else None for video in videos]
    if lengths.count(None) == 1 and total > sum(filter(None, lengths)):
        return [length or total - sum(filter(None, lengths)) for length in lengths]
    return lengths


def _stretches(project: Project, observation: Observation, named: Video | None) -> Iterator[Stretch]:
    if not observation.players:
        yield Stretch(observation, Media(observation.id), 0, None)
    for player in observation.players:
        start, lengths = player.start, _lengths(project, player, named)
        if player.total and all(lengths) and player.total - sum(filter(None, lengths)) > SLACK_S:
            start = None  # Another file was played too, and nothing says whether before or after.
        for at, (media, length) in enumerate(zip(player.files, lengths, strict=True)):
            # A second player may stop before the observation does.
            last = at == len(lengths) - 1 and player is observation.players[0]
            yield Stretch(observation, media, start, length, last, next(iter(player.files[at + 1 :]), None))
            start = None if start is None or length is None else start + length


def _chosen(request: Request, observations: list[Observation]) -> list[tuple[Stretch, Video | str]]:
    """Pair files with the project's videos, or with the name of a recording to make."""
    project, named = request.project, request.named_video()
    wanted = [own for own in observations if request.observation in (None, own.id) and (own.events or own.problem)]
    found = [stretch for own in wanted for stretch in _stretches(project, own, named)]
    pairs: list[tuple[Stretch, Video | str]]
    if request.video:
        names = [request.video, *([named.location.absolute] if named and named.location else [])]
        own = [stretch for stretch in found if any(same_file(stretch.media.path, name) for name in names)]
        pairs = [(stretch, named or file_name(request.video)) for stretch in (found if len(found) == 1 else own)]
    else:
        pairs = [(stretch, video) for stretch in found if (video := matching_video(project, stretch.media.path))]
        if len(wanted) == 1 and len(pairs) < len(found) and (request.observation or len(found) == 1):
            pairs = [(s, matching_video(project, s.media.path) or file_name(s.media.path)) for s in found]
    if not pairs or len({target for _, target in pairs}) < len(pairs):
        choices: dict[str, list[str]] = {own.id: [] for own in (observations if not wanted else ())}
        for stretch in [stretch for stretch, _ in pairs] or found:
            choices.setdefault(stretch.observation.id, []).append(file_name(stretch.media.path))
        listing = "; ".join(f"{name} ({', '.join(files)})" if files else name for name, files in choices.items())
        raise UserError(
            f"Say which video (--video) or observation (--observation) of {request.path.name} to import. "
            f"It has: {listing or 'no events'}."
        )
    return pairs


def _rows(project: Project, video: Video, stretch: Stretch, events: list[Event]) -> list[dict[str, Any]]:
    times, clock, rows = frame_times(project, video), _clock(video, stretch.media), []
    for event in events:
        start, stop = event.start * clock, (event.start if event.stop is None else event.stop) * clock
        first, last = np.searchsorted(times, [start + ROUNDING_S, stop + ROUNDING_S], side="right") - 1
        rows.append(
            {"behavior": event.behavior, "subject": event.subject, "start_frame": first, "stop_frame": last}
            | {"start_s": start, "stop_s": stop, "duration_s": round(stop - start, 9)}
            | {"modifier": event.modifier or None, "comment": event.comment or None}
        )
    return rows


def _clock(video: Video, media: Media) -> float:
    """True seconds to one of BORIS's, which go by the file's own rate."""
    stated = media.fps and (video.fps_override or video.location is None)
    ratio = media.fps / video.fps if media.fps and stated else 1
    return 1 if math.isclose(ratio, 1, rel_tol=2e-3) else ratio


def import_boris(request: Request) -> str:
    project, observations, planned = request.project, read_boris(request.path), []
    for stretch, target in _chosen(request, observations):
        events = list(stretch.events())
        end = max((event.stop or event.start for event in events), default=0)
        if isinstance(target, str) and not (request.fps or stretch.media.fps):
            raise UserError(f"The project has no video {target}. Name the video (--video), or give its rate (--fps).")
        if (
            isinstance(target, Video)
            and target.location
            and end * _clock(target, stretch.media) > target.duration_s + SLACK_S
        ):
            raise UserError(f"{stretch.observation.id} has an event at {end:g} s, after the end of {target.name}.")
        planned.append((stretch, target, events, end))
    lines = []
    for stretch, target, events, end in planned:
        if isinstance(target, str):
            fps = request.fps or stretch.media.fps or 0
            frames = round((stretch.length or 0) * (stretch.media.fps or fps))
            target = absent_video(project, target, frames, fps)
        if target.location is None and (reach := end * _clock(target, stretch.media)) > target.duration_s:
            target = absent_video(project, target.name, math.floor(reach * target.fps) + 1, target.fps)
        save_events(project, target, "boris", stretch.observation.id, _rows(project, target, stretch, events))
        lines.append(f"{target.name}: {len(events)} events from {stretch.observation.id}.")
    total = sum(len(own.events) for own in observations)
    if (left := total - sum(len(events) for _, _, events, _ in planned)) > 0:
        lines.append(f"{left} events belong to other videos and were left out.")
    return "\n".join(lines)
