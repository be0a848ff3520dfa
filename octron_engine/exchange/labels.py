"""Masks to train on, from other tools and for them."""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from PIL import ExifTags
from PIL import Image as Pillow

from octron_engine.core.objects import declarations
from octron_engine.exchange.import_request import ImportRequest
from octron_engine.formats.datasets import LabelledFile
from octron_engine.video.add import add_video
from storage.annotations import Annotations, Change
from storage.errors import UserError
from storage.files import atomic, new_id
from storage.labels import Label, ObjectKey
from storage.masks import Mask
from storage.videos import Video, content_hash, list_videos

FRAMES_A_WRITE = 50  # Each write looks through the log so far.
Masks = Mapping[int, Mapping[ObjectKey, Mask | None]]  # None for an object that is known to be absent.


def store_masks(request: ImportRequest, video: Video, masks: Masks) -> str:
    """As one step that can be undone. What a person has drawn or prompted in this project is left as it is."""
    annotations, step = Annotations(request.project, video), new_id()
    keys = dict.fromkeys(key for own in masks.values() for key in own)
    if not all(0 < len(text) <= 200 for key in keys for text in key):
        raise UserError(f"{request.path.name}: labels and individuals need names of 1 to 200 characters.")
    annotations.write([], declarations(annotations, [(Label(name=key.label), key.individual) for key in keys]), step)
    frames = sorted(masks)
    for done in range(0, len(frames), FRAMES_A_WRITE):
        request.progress(f"Storing masks of {video.name}", done, len(frames))
        changes = [
            Change(key, frame, "mask" if mask else "absent", "propagated", mask)
            for frame in frames[done : done + FRAMES_A_WRITE]
            for key, mask in masks[frame].items()
        ]
        annotations.write(changes, step=step)
    count = sum(mask is not None for own in masks.values() for mask in own.values())
    return f"{video.name}: {count} masks of {len(keys)} objects in {len(masks)} frames."


def import_dataset(request: ImportRequest, pictures: Sequence[LabelledFile]) -> str:
    """The pictures are copied in, as one recording of stills for each size."""
    groups: dict[tuple[tuple[int, int], bool], list[LabelledFile]] = {}
    for picture in pictures:
        groups.setdefault(_kind(picture.path), []).append(picture)
    if not groups:
        raise UserError(f"{request.path.name} lists no pictures.")
    planned = [(size, own, [dict(_named(picture, size)) for picture in own]) for (size, _), own in groups.items()]
    lines = []
    for (width, height), own, found in planned:
        source = request.path.resolve()
        name = f"{source.parent.name} {source.stem}" + f" {width}x{height}" * (len(groups) > 1)
        keys = dict.fromkeys(key for masks in found for key in masks)
        masks = {frame: {key: here.get(key) for key in keys} for frame, here in enumerate(found)}
        lines.append(store_masks(request, _stills(request, name, [picture.path for picture in own]), masks))
    return "\n".join(lines)


def _kind(path: Path) -> tuple[tuple[int, int], bool]:
    """A picture's upright width and height, and whether it has more than 8 bits."""
    try:
        with Pillow.open(path) as picture:
            width, height = picture.size
            on_its_side = picture.getexif().get(ExifTags.Base.Orientation, 1) > 4
            return (height, width) if on_its_side else (width, height), picture.mode[0] in "IF"
    except (OSError, Pillow.DecompressionBombError) as error:
        raise UserError(f"{path} cannot be read as a picture.") from error


def _named(picture: LabelledFile, size: tuple[int, int]) -> Iterator[tuple[ObjectKey, Mask]]:
    counts: Counter[str] = Counter()
    for label, individual, mask in picture.masks(*size):
        counts[label] += 1
        yield ObjectKey(label, individual or f"{label}_{counts[label]}"), mask


def _stills(request: ImportRequest, name: str, files: Sequence[Path]) -> Video:
    folder = request.project.videos / new_id() / name
    with atomic(folder) as temporary:
        temporary.mkdir()
        for number, file in enumerate(files):
            shutil.copyfile(file, temporary / f"{number:06d}{file.suffix.lower()}")
    digest = content_hash(folder)
    if known := [video for video in list_videos(request.project) if video.hash == digest]:
        shutil.rmtree(folder.parent)
        return known[0]
    return add_video(request.project, folder, request.fps or 1, progress=request.progress)
