"""COCO's instance annotations. Masks are written as run lengths, which keep holes and separate pieces."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco

from octron_engine.formats.datasets import LabelledFile, LabelledFrame, Outlined
from storage.errors import UserError
from storage.files import file_name
from storage.masks import Mask

MAX_BYTES = 2_000_000_000


def read_coco(path: Path) -> list[LabelledFile]:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path.name} is larger than the limit, {MAX_BYTES // 10**9} GB.")
    try:
        content = json.loads(path.read_bytes())
        names = {category["id"]: str(category["name"]) for category in content["categories"]}
        found: dict[Any, list[Any]] = {image["id"]: [] for image in content["images"]}
        for item in content["annotations"]:
            if not item.get("segmentation"):
                raise UserError(f"{path.name} has annotations with a box but no mask, and training needs masks.")
            found[item["image_id"]].append((names[item["category_id"]], item.get("individual"), item["segmentation"]))
        images = content["images"]
        return [LabelledFile(_picture(path, i["file_name"]), partial(_masks, path, found[i["id"]])) for i in images]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path.name} cannot be read as COCO annotations ({error!r}).") from None


def _picture(path: Path, name: str) -> Path:
    here, split = path.resolve().parent, path.stem.rpartition("_")[2]
    insides = (".", "images", split, f"images/{split}")
    folders = [parent / inside for parent in (here, here.parent) for inside in insides]
    for place in (folder / tail for tail in (name.replace("\\", "/"), file_name(name)) for folder in folders):
        if place.is_file() and place.resolve().is_relative_to(here.parent):
            return place
    raise UserError(f"{path.name} lists the picture {name}, which is not beside it or in an images folder.")


def _masks(path: Path, items: list[Any], width: int, height: int) -> Iterator[Outlined]:
    for label, individual, shape in items:
        try:
            if isinstance(shape, list):
                rings = [ring for ring in shape if len(ring) >= 6]
                if not all(abs(value) < 4 * max(width, height) for ring in rings for value in ring):
                    raise ValueError("an outline lies far outside its picture")
                shape = coco.merge(coco.frPyObjects(rings, height, width))
            elif list(shape["size"]) != [height, width]:
                raise ValueError(f"a mask has the size {shape['size']}, but its picture [{height}, {width}]")
            elif isinstance(shape["counts"], list):
                shape = coco.frPyObjects(shape, height, width)
            mask = Mask.trimmed(coco.decode(shape))
        except (ValueError, KeyError, TypeError, IndexError, OverflowError) as error:
            raise UserError(f"{path.name} has a mask that cannot be read ({error}).") from None
        if mask:
            yield label, None if individual is None else str(individual), mask


def write_coco(folder: Path, labels: list[str], frames: Iterable[LabelledFrame]) -> None:
    """Fill the folder with `images` and `annotations.json`. Categories count from 1, in the order of `labels`."""
    images, found = list[Any](), list[Any]()
    for number, own in enumerate(frames, 1):
        name, width, height = own.save(folder / "images").name, own.video.width, own.video.height
        about = {"width": width, "height": height, "video": own.video.name, "frame": own.frame}
        images.append({"id": number, "file_name": f"images/{name}"} | about)
        for label, individual, mask in own.masks:
            runs = coco.encode(np.asfortranarray(mask.window(0, 0, width, height), np.uint8))["counts"].decode()
            found.append(
                {"id": len(found) + 1, "image_id": number, "category_id": labels.index(label) + 1}
                | {"segmentation": {"size": [height, width], "counts": runs}}
                | {"bbox": [mask.x0, mask.y0, mask.width, mask.height], "area": mask.area}
                | {"iscrowd": 0, "individual": individual}
            )
    categories = [{"id": number, "name": label} for number, label in enumerate(labels, 1)]
    content = {"info": {"description": "octron-lab"}, "images": images, "annotations": found, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(content), encoding="utf-8")
