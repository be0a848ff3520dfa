"""The renders: a whole overlay, a GIF, a clip that follows each animal, and a clip of each event."""

from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image as Pillow
from scipy.ndimage import uniform_filter1d

from octron_engine.analysis.posture import postures
from octron_engine.behaviour.detect import ensure_events
from octron_engine.core.crops import crop_matrix, warp
from octron_engine.core.prefetch import prefetch
from octron_engine.exchange.export_request import ExportRequest
from octron_engine.formats.names import file_names
from octron_engine.plots.overlay import Overlay
from octron_engine.video.writer import timed_video, write_timed_video
from storage.errors import UserError
from storage.events import read_events
from storage.videos import Video

GIF_SIDE, GIF_FPS, GIF_LONGEST_S = 480, 12.5, 60
OPEN_CLIPS = 32  # Written in one pass over the video.
CLIP_SIDE = 256  # Smaller animals are enlarged to this.


def _of_tracks(request: ExportRequest, video: Video) -> Overlay:
    if (drawn := Overlay(request.project, video, request.settings, request.progress)).places.empty:
        raise UserError(f"{video.name} has no tracks.")
    return drawn


def overlay(request: ExportRequest, video: Video, path: Path) -> None:
    drawn = _of_tracks(request, video)
    write_timed_video(path, prefetch(drawn.frames(drawn.span()), 4), video.fps / drawn.stride, 20, "superfast")


def gif(request: ExportRequest, video: Video, path: Path) -> None:
    """Ten seconds unless a stop is given."""
    drawn, settings = _of_tracks(request, video), request.settings
    if (stop := min(settings.stop_s or settings.start_s + 10, video.duration_s)) - settings.start_s > GIF_LONGEST_S:
        raise UserError(f"A GIF can be up to {GIF_LONGEST_S} s long. Choose a shorter range, or an overlay video.")
    frames = drawn.span(stop_s=stop)[:: max(1, round(video.fps / drawn.stride / GIF_FPS))]
    scale, pictures, times = min(1, GIF_SIDE / max(video.width, video.height)), [], []
    for seconds, image in drawn.frames(frames):
        small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        pictures.append(Pillow.fromarray(small).quantize(method=Pillow.Quantize.FASTOCTREE))
        times.append(seconds)
    hundredths = np.diff(np.round(np.append(times, times[-1] + frames.step / video.fps) * 100))
    durations_ms = (10 * hundredths).tolist()
    pictures[0].save(path, "GIF", save_all=True, append_images=pictures[1:], duration=durations_ms, loop=0)


def _turns(rows: pd.DataFrame, headings: pd.DataFrame | None, who: str) -> np.ndarray:
    """For each row, the angle in radians of a crop in which the head points up; 0 without `headings`."""
    if headings is None:
        return np.zeros(len(rows))
    if (own := headings[headings.individual == who].dropna(subset="heading_deg")).empty:
        raise UserError(f"{who} has no heading, so its clip cannot be derotated.")
    unwrapped = uniform_filter1d(np.unwrap(own.heading_deg.to_numpy(float), period=360), 3)
    return np.asarray(np.radians(np.interp(rows.frame, own.frame, unwrapped) + 90))


def animal_clips(request: ExportRequest, video: Video, folder: Path) -> None:
    """Nothing is drawn on these. While an animal is unseen, its clip holds still."""
    drawn = _of_tracks(request, video)
    frames, columns = drawn.span(), ["frame", "individual", "heading_deg"]
    headings = postures(request.project, video, columns, request.progress) if request.settings.derotate else None
    animals = list(drawn.places[drawn.places.frame.between(frames.start, frames.stop - 1)].groupby("individual"))
    if not animals:
        raise UserError(f"{video.name} has no animal in that range of time.")
    names = file_names(who for who, _ in animals)
    for first in range(0, len(animals), OPEN_CLIPS):
        with ExitStack() as stack:
            clips = []
            for who, rows in animals[first : first + OPEN_CLIPS]:
                extent = np.hypot(rows.x1 - rows.x0 + 1, rows.y1 - rows.y0 + 1).dropna()
                side = 2 * max(16, round(0.7 * extent.quantile(0.95))) if len(extent) else CLIP_SIDE
                size = max(side, CLIP_SIDE)
                poses = zip(rows.frame, rows.x, rows.y, _turns(rows, headings, who), strict=True)
                views = {frame: crop_matrix((x, y), turn, side / size, size) for frame, x, y, turn in poses}
                write = stack.enter_context(timed_video(folder / f"{names[who]}.mp4", video.fps / drawn.stride))
                clips.append((write, views, size))
            for frame, image in drawn.pictures(frames):
                for write, views, size in (clip for clip in clips if frame in clip[1]):
                    write(drawn.times[frame] - drawn.times[next(iter(views))], warp(image, views[frame], size))


def event_clips(request: ExportRequest, video: Video, folder: Path) -> None:
    ensure_events(request.project, [video])
    drawn, settings = Overlay(request.project, video, request.settings, request.progress), request.settings
    spans = {}
    for event in read_events(request.project, video).to_pylist():
        frames = drawn.span(event["start_s"] - settings.padding_s, event["stop_s"] + settings.padding_s + 1e-6)
        if frames and settings.behavior in (None, event["behavior"]):
            words = filter(None, (event[column] for column in ("behavior", "subject", "partner", "modifier")))
            spans[f"{event['start_frame']:07d} {' '.join(words)} ({event['source']})"] = frames
    if spans and video.location is None and drawn.places.empty:
        request.warn(f"{video.name} has neither a video nor tracks, so its events have no clips.")
        return
    for title, name in file_names(spans).items():
        write_timed_video(folder / f"{name}.mp4", drawn.frames(spans[title]), video.fps / drawn.stride, 20, "superfast")
