"""Events from BORIS and for it: which video each observation belongs to, and which of its frames."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from octron_engine.behaviour.detect import ensure_events
from octron_engine.exchange.export_request import ExportRequest
from octron_engine.exchange.import_request import (
    SAME_RATE,
    ImportRequest,
    ImportResult,
    matching_video,
    rate_option,
    same_file,
    video_option,
)
from octron_engine.formats import boris
from octron_engine.formats.boris import Media, Observation, Player, ScoredEvent
from octron_engine.video import pictures
from octron_engine.video.absent import absent_video
from octron_engine.video.index import build_index
from octron_engine.video.reader import frame_times
from storage.errors import UserError
from storage.events import Event, observed_note, read_events, save_events
from storage.files import file_name
from storage.project import Project
from storage.videos import Video, locate
from storage.wording import option

ROUNDING_S = 0.0005  # BORIS keeps milliseconds.
SLACK_S = 1.0  # Players differ this much on where a file ends.

Target = Video | str  # One of the project's videos, or the name of a recording to make.


@dataclass(frozen=True)
class Stretch:
    """One file's place on an observation's clock. `events` are on the file's own."""

    observation: Observation
    media: Media
    start: float | None
    length: float | None
    last: bool = True
    following: Media | None = None

    def events(self) -> Iterator[ScoredEvent]:
        if self.observation.problem:
            raise UserError(f"Observation {self.observation.id} cannot be imported: {self.observation.problem}.")
        if self.start is None:
            raise UserError(
                f"This export does not say when {file_name(self.media.path)} starts within {self.observation.id}. "
                "Add all the videos of that observation first, or import the BORIS project."
            )
        shift = self.start + self.observation.offset
        end = self.length if self.length and not self.last else math.inf
        if self.following and self.following.first_event is not None:  # An old export says which file each is in.
            end = min(end, round(self.following.first_event - shift, 6))
        for event in self.observation.events:
            start = round(event.start - shift, 6)
            if event.stop is None:
                if 0 <= start < end:
                    yield event._replace(start=start)
                continue
            stop = round(event.stop - shift, 6)
            if start < end and (start >= 0 or stop > 0):
                yield event._replace(start=max(start, 0), stop=min(stop, end))


def _sum(lengths: list[float | None]) -> float:
    return sum(length or 0 for length in lengths)


def _lengths(project: Project, player: Player, named: Video | None) -> list[float | None]:
    """Each file's length: as stated, or from the project's videos where they account for the observation's total."""
    if all(media.length for media in player.files):
        return [media.length for media in player.files]
    videos = [named] if named and len(player.files) == 1 else [matching_video(project, m.path) for m in player.files]
    lengths = [video.duration_s if video else None for video in videos]
    if player.total and all(lengths) and abs(_sum(lengths) - player.total) < SLACK_S:
        return lengths
    # A recording without its file is only as long as what was imported into it.
    lengths = [video.duration_s if video and video.location else None for video in videos]
    rest = (player.total or 0) - _sum(lengths)
    return [length or rest for length in lengths] if lengths.count(None) == 1 and rest > 0 else lengths


def _stretches(project: Project, observation: Observation, named: Video | None) -> Iterator[Stretch]:
    if not observation.players:
        yield Stretch(observation, Media(observation.id), 0, None)
    for player in observation.players:
        start, lengths = player.start, _lengths(project, player, named)
        if player.total and all(lengths) and player.total - _sum(lengths) > SLACK_S:
            start = None  # Another file was played too, and nothing says whether before or after.
        for media, length, following in zip(player.files, lengths, [*player.files[1:], None], strict=True):
            # A second player may stop before the observation does.
            last = following is None and player is observation.players[0]
            yield Stretch(observation, media, start, length, last, following)
            start = None if start is None or length is None else start + length


def _chosen(request: ImportRequest, observations: list[Observation]) -> list[tuple[Stretch, Target]]:
    """Pair files with their targets. Each target takes one, so anything less clear is put to the user."""
    project, named = request.project, request.named_video()
    wanted = [own for own in observations if request.observation in (None, own.id) and (own.events or own.problem)]
    found = [stretch for own in wanted for stretch in _stretches(project, own, named)]
    pairs: list[tuple[Stretch, Target]] = []
    if request.video:
        names = [request.video, named.location.absolute] if named and named.location else [request.video]
        for stretch in found:
            if len(found) == 1 or any(same_file(stretch.media.path, name) for name in names):
                pairs.append((stretch, named or file_name(request.video)))
    else:
        settled = len(wanted) == 1 and (request.observation or len(found) == 1)
        for stretch in found:
            if (video := matching_video(project, stretch.media.path)) or settled:
                pairs.append((stretch, video or file_name(stretch.media.path)))
    if pairs and len({target for _, target in pairs}) == len(pairs):
        return pairs
    listing = _listing([stretch for stretch, _ in pairs] or found) or "; ".join(own.id for own in observations)
    raise UserError(
        f"Say which video ({video_option()}) or observation ({option('--observation', 'BORIS observation')}) "
        f"of {request.path.name} to import. It has: {listing or 'no events'}."
    )


def _listing(stretches: list[Stretch]) -> str:
    files: dict[str, list[str]] = {}
    for stretch in stretches:
        files.setdefault(stretch.observation.id, []).append(file_name(stretch.media.path))
    return "; ".join(f"{observation} ({', '.join(names)})" for observation, names in files.items())


def _rows(project: Project, video: Video, stretch: Stretch, events: list[ScoredEvent]) -> list[Event]:
    times, clock, rows = frame_times(project, video), _clock(video, stretch.media), []
    for event in events:
        start, stop = event.start * clock, (event.start if event.stop is None else event.stop) * clock
        first, last = np.searchsorted(times, [start + ROUNDING_S, stop + ROUNDING_S], side="right") - 1
        said = (start, stop, round(stop - start, 9), event.modifier or None, event.comment or None)
        rows.append(Event(event.behavior, first, last, event.subject, None, *said))
    return rows


def _observed(project: Project, video: Video, stretch: Stretch, last_event: float) -> tuple[int, int | None]:
    """The first and last frame of the observation's interval, or else of the media that it played; None for the end."""
    clock, begins = _clock(video, stretch.media), stretch.start or 0
    start, stop = ((time - begins) * clock for time in stretch.observation.interval)
    totals = (player.total - begins for player in stretch.observation.players if player.total)
    played = max(min([stretch.media.length or math.inf, *totals]), last_event) * clock
    if abs(played - video.duration_s) > SLACK_S:
        stop = min(stop, played)
    times = frame_times(project, video)

    def frames_before(time: float) -> int:
        """Counting on past the end, since a recording without its file may grow."""
        beyond = max(round((time - video.duration_s) * video.fps), 0)
        return int(np.searchsorted(times, time - ROUNDING_S)) + beyond

    return frames_before(start), None if math.isinf(stop) else frames_before(stop) - 1


def _clock(video: Video, media: Media) -> float:
    """True seconds to one of BORIS's, which go by the file's own rate."""
    if not media.fps or (video.location and not video.fps_override):
        return 1
    return 1 if math.isclose(media.fps, video.fps, rel_tol=SAME_RATE) else media.fps / video.fps


def _end(events: list[ScoredEvent]) -> float:
    return max((event.stop or event.start for event in events), default=0)


def _check(request: ImportRequest, stretch: Stretch, target: Target, end: float) -> None:
    if isinstance(target, str):
        if not (request.fps or stretch.media.fps):
            raise UserError(
                f"The project has no video {target}. "
                f"Name the video ({video_option()}), or give its rate ({rate_option()})."
            )
    elif target.location and end * _clock(target, stretch.media) > target.duration_s + SLACK_S:
        raise UserError(f"{stretch.observation.id} has an event at {end:g} s, after the end of {target.name}.")


def _recording(request: ImportRequest, stretch: Stretch, target: Target, end: float) -> Video:
    """The target as a video. One without a file is made, or lengthened, to hold the last event."""
    if isinstance(target, str):
        fps = request.fps or stretch.media.fps or 0
        target = absent_video(request.project, target, round((stretch.length or 0) * (stretch.media.fps or fps)), fps)
    reach = end * _clock(target, stretch.media)
    if target.location or reach <= target.duration_s:
        return target
    return absent_video(request.project, target.name, math.floor(reach * target.fps) + 1, target.fps)


def import_boris(request: ImportRequest) -> ImportResult:
    project, observations = request.project, boris.read_boris(request.path)
    planned = [(stretch, target, list(stretch.events())) for stretch, target in _chosen(request, observations)]
    for stretch, target, events in planned:  # Before anything is stored.
        _check(request, stretch, target, _end(events))
    done = []
    for stretch, target, events in planned:
        video = _recording(request, stretch, target, _end(events))
        observed = observed_note(*_observed(project, video, stretch, _end(events)))
        save_events(project, video, "boris", stretch.observation.id, _rows(project, video, stretch, events), **observed)
        message = f"{video.name}: {len(events)} events from {stretch.observation.id}."
        done.append(ImportResult(message, (video,), {"events": len(events)}))
    if (left := sum(len(own.events) for own in observations) - sum(len(events) for *_, events in planned)) > 0:
        done.append(ImportResult(note := f"{left} events belong to other videos and were left out.", notes=(note,)))
    return ImportResult.combined(done)


def _media(project: Project, video: Video) -> Media:
    path, fps = video.name, video.fps
    with suppress(UserError):  # BORIS looks for a file that is only named beside the project.
        path = str(locate(project, video))
    if video.fps_override and video.codec != pictures.CODEC:  # BORIS keeps the file's own clock.
        fps = build_index(locate(project, video)).fps
    return Media(path, video.duration_s * video.fps / fps, fps)


def boris_project(project: Project, videos: Sequence[Video], sources: Collection[str] | None = None) -> bytes:
    """One observation for each video and source, so that a rule's bouts never mix with a person's."""
    observations = []
    for video in videos:
        events = read_events(project, video)
        if not (present := [own for own in events["source"].unique().to_pylist() if sources is None or own in sources]):
            continue
        media = _media(project, video)
        for source in present:
            scored = boris.scored(events.filter(pc.field("source") == source), video.fps / (media.fps or video.fps))
            observations.append(Observation(f"{video.name} ({source})", 0, [Player([media], 0)], scored))
    if not observations:
        raise UserError("There are no events to export.")
    return boris.project_bytes(project.name, observations)


def export_boris(request: ExportRequest, path: Path) -> None:
    ensure_events(request.project, request.videos)
    path.write_bytes(boris_project(request.project, request.videos))
