"""Masks to train on, from other tools and for them."""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from PIL import Image as Pillow

from octron_engine.annotate.objects import declarations
from octron_engine.exchange.request import Request
from octron_engine.formats.datasets import Labelled
from octron_engine.video.add import add_video
from storage.annotations import Annotations, Change
from storage.errors import UserError
from storage.files import atomic, new_id
from storage.labels import Label, ObjectKey
from storage.masks import Mask
from storage.videos import Video, content_hash, list_videos

Masks = Mapping[int, Mapping[ObjectKey, Mask | None]]  # None for an object that is known to be absent.


def store_masks(request: Request, video: Video, masks: Masks) -> str:
    """As one step that can be undone. What a person has drawn or prompted in this project is left as it is."""
    annotations, step = Annotations(request.project, video), new_id()
    keys = dict.fromkeys(key for own in masks.values() for key in own)
    if not all(0 < len(text) <= 200 for key in keys for text in key):
        raise UserError(f"{request.path.name}: labels and individuals need names of 1 to 200 characters.")
    annotations.write([], declarations(annotations, [(Label(name=key.label), key.individual) for key in keys]), step)
    for done, (frame, own) in enumerate(sorted(masks.items())):
        request.progress(f"Storing masks of {video.name}", done, len(masks))
        changes = [Change(key, frame, "mask" if mask else "absent", "propagated", mask) for key, mask in own.items()]
        annotations.write(changes, step=step)
    count = sum(mask is not None for own in masks.values() for mask in own.values())
    return f"{video.name}: {count} masks of {len(keys)} objects in {len(masks)} frames."


def import_dataset(request: Request, pictures: Sequence[Labelled]) -> str:
    """The pictures are copied in, as one recording of stills for each size."""
    groups: dict[tuple[Any, str], list[Labelled]] = {}
    for picture in pictures:
        with Pillow.open(picture.path) as opened:
            turned = opened.getexif().get(0x0112, 1) > 4
            groups.setdefault(
                (opened.size[:: -1 if turned else 1], "" if opened.mode[0] not in "IF" else "deep"), []
            ).append(picture)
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


def _named(picture: Labelled, size: tuple[int, int]) -> Iterator[tuple[ObjectKey, Mask]]:
    counts: Counter[str] = Counter()
    for label, individual, mask in picture.masks(*size):
        counts[label] += 1
        yield ObjectKey(label, individual or f"{label}_{counts[label]}"), mask


def _stills(request: Request, name: str, files: Sequence[Path]) -> Video:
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
