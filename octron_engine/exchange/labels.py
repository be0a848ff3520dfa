"""Masks to train on, from other tools and for them."""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from PIL import ExifTags
from PIL import Image as Pillow

from octron_engine.core.objects import declarations
from octron_engine.exchange.export_request import ExportRequest
from octron_engine.exchange.import_request import ImportRequest, ImportResult
from octron_engine.formats import coco, yolo
from octron_engine.formats.datasets import LabelledFile, LabelledFrame, index_file
from octron_engine.models.training import Sample, with_images
from octron_engine.segment.dataset import build_dataset
from octron_engine.settings import TrainSettings
from octron_engine.video.add import add_video
from storage import history
from storage.annotations import Annotations, Change
from storage.errors import UserError
from storage.files import atomic, new_id
from storage.labels import Label, ObjectKey
from storage.masks import Mask
from storage.videos import Video, content_hash, list_videos

FRAMES_A_WRITE = 50  # Each write looks through the log so far.
Masks = Mapping[int, Mapping[ObjectKey, Mask | None]]  # None for an object that is known to be absent.


def store_masks(request: ImportRequest, video: Video, masks: Masks) -> ImportResult:
    """As one step that can be undone. What a person has drawn or prompted in this project is left as it is."""
    annotations = Annotations(request.project, video)
    keys = dict.fromkeys(key for own in masks.values() for key in own)
    if not all(0 < len(text) <= 200 for key in keys for text in key):
        raise UserError(f"{request.path.name}: labels and individuals need names of 1 to 200 characters.")
    step = annotations.hold_names()
    objects = declarations(annotations, [(Label(name=key.label), key.individual) for key in keys])
    with history.recording(request.project, "annotations", "Added masks to the annotations", video=video, after=step):
        annotations.write([], objects, step)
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
    message = f"{video.name}: {count} masks of {len(keys)} objects in {len(masks)} frames."
    return ImportResult(message, (video,), {"masks": count, "frames": len(masks)})


def import_dataset(request: ImportRequest) -> ImportResult:
    """A COCO or YOLO file, or its folder. The pictures are copied in, as one recording of stills for each size."""
    request = replace(request, path=index_file(request.path) or request.path)
    pictures = (coco.read_coco if request.path.suffix.lower() == ".json" else yolo.read_yolo)(request.path)
    groups: dict[tuple[tuple[int, int], bool], list[LabelledFile]] = {}
    for picture in pictures:
        groups.setdefault(_kind(picture.path), []).append(picture)
    if not groups:
        raise UserError(f"{request.path.name} lists no pictures.")
    planned = [(size, own, [dict(_named(picture, size)) for picture in own]) for (size, _), own in groups.items()]
    done = []
    for (width, height), own, found in planned:
        source = request.path.resolve()
        name = f"{source.parent.name} {source.stem}" + f" {width}x{height}" * (len(groups) > 1)
        keys = dict.fromkeys(key for masks in found for key in masks)
        masks = {frame: {key: here.get(key) for key in keys} for frame, here in enumerate(found)}
        done.append(store_masks(request, _stills(request, name, [picture.path for picture in own]), masks))
    return ImportResult.combined(done)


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


def _complete(request: ExportRequest) -> tuple[list[str], dict[str, list[Sample]]]:
    """The labels, and the splits that have frames. Neither format can mark an animal as unknown, so a frame that lacks
    one would teach it as background."""
    dataset = build_dataset(request.project, TrainSettings(), gaps=False)
    chosen, splits = {video.id for video in request.videos}, dict[str, list[Sample]]()
    for split, samples in dataset.parts.items():
        if usable := [sample for sample in samples if sample.video.id in chosen and not dataset.lacks_animals(sample)]:
            splits[split] = usable
    if not splits:
        raise UserError("No frame has all its animals annotated.")
    return [label.name for label in dataset.labels], splits


def _frames(request: ExportRequest, samples: list[Sample]) -> Iterator[LabelledFrame]:
    for done, (sample, image) in enumerate(with_images(request.project, samples)):
        request.progress("Writing pictures", done, len(samples))
        masks = [(item.label.name, item.individual, item.mask) for item in sample.instances]
        yield LabelledFrame(sample.video, sample.frame, image, masks)


def export_coco(request: ExportRequest, folder: Path) -> None:
    labels, splits = _complete(request)
    coco.write_coco(folder, labels, _frames(request, [sample for samples in splits.values() for sample in samples]))


def export_yolo(request: ExportRequest, folder: Path) -> None:
    labels, splits = _complete(request)
    yolo.write_yolo(folder, labels, {split: _frames(request, samples) for split, samples in splits.items()})
