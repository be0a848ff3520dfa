"""The training set as Ultralytics reads it: whole frames, or tiles of them."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from octron_engine.formats.yolo import label_line
from octron_engine.models.tiles.cut import Cutter
from octron_engine.models.tiles.grid import Tile, Tiling
from octron_engine.models.training import Instance, Training, with_images
from octron_engine.models.yolo.segmenter import PAD
from storage.errors import UserError


def _pose_line(number: int, instance: Instance, slots: int, tile: Tile) -> str:
    """Every class has the same number of slots. Those that a label does not need count as hidden."""
    assert instance.marks
    size, corners = np.array([tile.width, tile.height]), np.reshape(instance.mask.box, (2, 2))
    points, seen = np.zeros((slots, 3)), np.flatnonzero(instance.marks.seen)
    points[seen, :2], points[seen, 2] = (instance.marks.xy[seen] + 0.5) / size, 2
    values = [*(corners.mean(axis=0) + 0.5) / size, *(np.ptp(corners, axis=0) + 1) / size, *points.ravel()]
    return " ".join([str(number), *(f"{value:.6f}" for value in values)])


def export(training: Training, folder: Path, tiling: Tiling | None) -> Path:
    """Write the training and validation frames as a YOLO dataset, and return its description file.

    YOLO has no way to ignore a region, so wherever an unannotated animal may be is painted over.
    """
    dataset = training.dataset
    scenery = {label.name for label in dataset.labels if label.role == "scenery"}
    written, slots = {}, max(map(len, dataset.poses.names.values()), default=0)
    for part in ("train", "val"):
        samples = [s for s in dataset.parts[part] if not any(key.label in scenery for key in s.missing)]
        if skipped := len(dataset.parts[part]) - len(samples):
            training.notes.append(
                f"{skipped} {part} frames without their scenery were left out: YOLO cannot ignore it."
            )
        written[part], cutter = 0, Cutter(tiling)
        for kind in ("images", "labels"):
            (folder / kind / part).mkdir(parents=True)
        for done, (sample, image) in enumerate(with_images(dataset.project, samples)):
            training.progress(f"Exporting {part} frames", done, len(samples))
            for view in cutter.views(sample, training.unknowns.of(sample, image)):
                tile, picture = view.tile, image[view.tile.region].copy()
                picture[view.unknown] = PAD
                place = "" if picture.shape == image.shape else f"_{tile.x0}_{tile.y0}"
                name = f"{sample.video.id}_{sample.frame}{place}"
                cv2.imencode(".png", picture[..., ::-1])[1].tofile(folder / "images" / part / f"{name}.png")
                lines = [
                    _pose_line(n, i, slots, tile) if slots else label_line(n, i.mask, tile.width, tile.height)
                    for i in view.instances
                    for n in [dataset.labels.index(i.label)]
                ]
                (folder / "labels" / part / f"{name}.txt").write_text("\n".join(lines), encoding="utf-8")
                written[part] += 1
    if not written["train"]:
        raise UserError("YOLO needs frames in which all scenery is annotated too, and there are none. Use compact.")
    description: dict[str, Any] = {
        "path": str(folder),
        "train": "images/train",
        "val": "images/val" if written["val"] else "images/train",
        "names": [label.name for label in dataset.labels],
    }
    if slots:
        description |= {"kpt_shape": [slots, 3], "kpt_names": [dataset.poses.names[n] for n in description["names"]]}
    (folder / "dataset.yaml").write_text(json.dumps(description, ensure_ascii=False), encoding="utf-8")
    return folder / "dataset.yaml"
