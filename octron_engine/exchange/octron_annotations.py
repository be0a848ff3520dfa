"""Importing the masks that were annotated in one video of an OCTRON project."""

from pathlib import Path

import cv2
import numpy as np

from octron_engine.exchange.import_request import ImportRequest
from octron_engine.exchange.labels import store_masks
from octron_engine.formats import octron
from storage.errors import UserError
from storage.files import file_name
from storage.labels import ObjectKey
from storage.masks import Mask
from storage.videos import Video, content_hash, list_videos

COMPARABLE = 0.25  # A piece of a mask this large, beside its largest, may be another animal.


def import_annotations(request: ImportRequest) -> str:
    video = _video_of(request)
    masks: dict[int, dict[ObjectKey, Mask | None]] = {}
    for path, (label, suffix) in octron.stored_objects(request.path).items():
        request.progress(f"Reading {path.parent.name}")
        split = False if suffix and request.split is None else request.split  # A suffix names one animal.
        frames, name = _instances(path, video, split), f"{label} {suffix}".strip()
        most = max(map(len, frames.values()), default=0)
        for frame, own in frames.items():
            for at in range(most):
                key = ObjectKey(label, f"{name}_{at + 1}" if most > 1 else name)
                masks.setdefault(frame, {})[key] = own[at] if at < len(own) else None
    return store_masks(request, video, masks)


def _video_of(request: ImportRequest) -> Video:
    """OCTRON names the folder after the end of the video's hash."""
    root, ending = request.path.parent, request.path.name
    if found := [video for video in list_videos(request.project) if video.hash.endswith(ending) and video.location]:
        return found[0]
    stated, places = octron.stated_video_paths(request.path), list[Path]()
    for name in stated:
        places += [root / name, root / "videos" / file_name(name), root / file_name(name)]
    for path in dict.fromkeys([*places, *sorted(root.glob("videos/*")), *sorted(root.glob("*.mp4"))]):
        if path.is_file() and content_hash(path).endswith(ending):
            return request.add_video(path)
    if (named := request.named_video()) and named.hash.endswith(ending):
        return named
    which = f" ({file_name(stated[0])})" if stated else ""
    raise UserError(f"Its video{which} was not found. Add it, and import again.")


def _instances(path: Path, video: Video, split: bool | None) -> dict[int, list[Mask]]:
    """A frame of zeros may be a reset as well as an absence, so it stays unknown."""
    whole = {
        frame: [mask for value in np.unique(pixels[pixels > 0]) if (mask := Mask.trimmed(pixels == value))]
        for frame, pixels in octron.stored_frames(path, (video.width, video.height), video.frame_count)
        if pixels.max() > 0
    }
    apart = {frame: [piece for mask in masks for piece in _pieces(mask)] for frame, masks in whole.items()}
    if split is None:
        split = sum(len(apart[frame]) > len(whole[frame]) for frame in whole) > len(whole) / 2
    return apart if split else whole


def _pieces(mask: Mask) -> list[Mask]:
    """Parts of comparable size. Crumbs go with none."""
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(mask.pixels.astype(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    large = np.flatnonzero(areas >= COMPARABLE * areas.max()) + 1
    if len(large) == 1:
        return [mask]
    return [piece for number in large if (piece := Mask.trimmed(numbers == number, mask.x0, mask.y0))]
