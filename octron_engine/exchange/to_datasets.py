"""Annotated frames as COCO and YOLO training sets."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from PIL import Image as Pillow

from octron_engine.exchange.order import Order
from octron_engine.formats import coco
from octron_engine.formats.yolo import label_line
from octron_engine.models.training import Dataset, Sample, with_images
from octron_engine.segment.dataset import build_dataset
from octron_engine.settings import TrainSettings
from storage.errors import UserError


def _complete(order: Order) -> tuple[Dataset, dict[str, list[Sample]]]:
    """Neither format can mark an animal as unknown, so a frame that lacks one would teach it as background."""
    dataset = build_dataset(order.project, TrainSettings(), gaps=False)
    chosen = {video.id for video in order.videos}
    parts: dict[str, list[Sample]] = {
        part: [sample for sample in samples if sample.video.id in chosen and not dataset.lacks_animals(sample)]
        for part, samples in dataset.parts.items()
    }
    if not any(parts.values()):
        raise UserError("No frame has all its animals annotated.")
    return dataset, parts


def _saved(order: Order, samples: list[Sample], folder: Path) -> Iterator[tuple[Sample, str]]:
    folder.mkdir(parents=True, exist_ok=True)
    for done, (sample, image) in enumerate(with_images(order.project, samples)):
        order.progress("Writing pictures", done, len(samples))
        name = f"{sample.video.id}_{sample.frame}"
        Pillow.fromarray(image).save(folder / f"{name}.png", compress_level=1)
        yield sample, name


def coco_set(order: Order, folder: Path) -> None:
    (dataset, parts), images, found = _complete(order), list[Any](), list[Any]()
    for sample, name in _saved(order, [sample for samples in parts.values() for sample in samples], folder / "images"):
        width, height = sample.video.width, sample.video.height
        about = {"width": width, "height": height, "video": sample.video.name, "frame": sample.frame}
        images.append({"id": len(images) + 1, "file_name": f"images/{name}.png"} | about)
        for item in sample.instances:
            numbers = {
                "id": len(found) + 1,
                "image_id": len(images),
                "category_id": dataset.labels.index(item.label) + 1,
            }
            found.append(numbers | coco.annotation(item.mask, width, height) | {"individual": item.individual})
    categories = [{"id": number, "name": label.name} for number, label in enumerate(dataset.labels, 1)]
    content = {"info": {"description": "octron-lab"}, "images": images, "annotations": found, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(content), encoding="utf-8")


def yolo_set(order: Order, folder: Path) -> None:
    dataset, parts = _complete(order)
    about: dict[str, Any] = {part: f"images/{part}" for part in ("train", "val", "test") if parts[part]}
    for part in about:
        (folder / "labels" / part).mkdir(parents=True)
        for sample, name in _saved(order, parts[part], folder / "images" / part):
            size = sample.video.width, sample.video.height
            lines = [label_line(dataset.labels.index(item.label), item.mask, *size) for item in sample.instances]
            (folder / "labels" / part / f"{name}.txt").write_text("\n".join(lines), encoding="utf-8")
    about = dict.fromkeys(("train", "val"), next(iter(about.values()))) | about
    about["names"] = dict(enumerate(label.name for label in dataset.labels))
    (folder / "dataset.yaml").write_text(yaml.safe_dump(about, allow_unicode=True), encoding="utf-8")
