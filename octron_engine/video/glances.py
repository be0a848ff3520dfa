"""A few frames that are cheap to decode, and in which a movement of the whole picture is likely to show."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from octron_engine.video import pictures
from octron_engine.video.container import open_video
from octron_engine.video.reader import evenly_spaced
from storage import lake
from storage.project import Project
from storage.videos import Video, locate

SPREAD = 16
PIXELS = 150e6  # To be decoded on the way from keyframes to the frames of the spread.
BURST, BURSTS = 1.6, 2  # Frames that take this many times the usual bytes are looked at too, in so many places.
SOON = 3  # Frames.


def glances(project: Project, video: Video) -> list[int]:
    """Frames from across the video, as evenly spread as its keyframes allow, and around its busiest moments.

    Some have another `SOON` after them, which shows a movement too fast to leave two of the spread anything in common.
    """
    is_key = lake.read(lake.part(project, "frames", video), ["seek"])["seek"].is_valid().to_numpy()
    count = video.frame_count
    keyframe = np.maximum.accumulate(np.arange(count) * is_key)
    spread, spare = evenly_spaced(count, SPREAD), PIXELS / (video.width * video.height)
    decoded = {int(key): int(key) for key in keyframe[spread]}  # How far on from each keyframe.
    for frame in [spread[-1], *sorted(spread, key=lambda frame: frame - keyframe[frame])]:
        if 0 < (cost := frame - decoded[keyframe[frame]]) <= spare:
            decoded[keyframe[frame]], spare = frame, spare - cost
    chosen = {*decoded, *(frame for frame in spread if frame <= decoded[keyframe[frame]])}
    chosen |= {frame + SOON for frame in sorted(chosen)[::3]}
    chosen |= {frame + step for frame in _bursts(project, video, is_key) for step in (-SOON, 0, SOON)}
    return sorted(frame for frame in chosen if 0 <= frame < count)


def _bursts(project: Project, video: Video, is_key: np.ndarray) -> list[int]:
    """A codec spends bytes on what changes. The file's own index has each frame's size, so nothing is decoded."""
    if video.codec == pictures.CODEC or is_key.mean() > 0.5:
        return []
    container, stream = open_video(locate(project, video))
    with container:
        sizes = np.array([np.nan if entry.is_keyframe else entry.size for entry in stream.index_entries], float)
    if len(sizes) < 0.9 * video.frame_count or np.isnan(sizes).all():
        return []
    busy = uniform_filter1d(np.nan_to_num(sizes, nan=np.nanmedian(sizes)), 2 * SOON + 1)
    least, found = BURST * np.median(busy), list[int]()
    while len(found) < BURSTS and busy.max() > least:
        found.append(at := int(busy.argmax()))
        busy[max(at - round(2 * video.fps), 0) : at + round(2 * video.fps) + 1] = 0
    return found
