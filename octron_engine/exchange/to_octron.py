"""Predictions and annotations in OCTRON's layout, for scripts that were built on it."""

import json
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from octron_engine import __version__
from octron_engine.core.palette import in_order
from octron_engine.exchange.export_request import ExportRequest
from octron_engine.formats import octron
from octron_engine.formats.names import file_names
from storage import results
from storage.annotations import Annotations
from storage.errors import UserError
from storage.videos import Video, locate


def _columns(rows: pd.DataFrame, number: int, stride: int) -> pd.DataFrame:
    """With region properties present, OCTRON's readers take the position to be the centroid, as ours is."""
    width, height = rows.x1 - rows.x0 + 1.0, rows.y1 - rows.y0 + 1.0
    return pd.DataFrame(
        {"frame_counter": rows.frame // stride, "frame_idx": rows.frame, "track_id": number, "label": rows.label}
        | {"confidence": rows.confidence, "pos_x": rows.x, "pos_y": rows.y}
        | {"bbox_area": width * height, "bbox_aspect_ratio": width / height}
        | dict(zip(octron.BOX, (rows.x0, rows.x0 + width, rows.y0, rows.y0 + height), strict=True))
        | {"area": rows.area, "eccentricity": rows.eccentricity, "solidity": rows.solidity}
        | {"orientation": np.radians(90 - rows.orientation_deg)}
    )


def predictions(request: ExportRequest, root: Path) -> None:
    """OCTRON's readers find the video from the folder's name, so its extension stays only where needed."""
    names = file_names(video.name for video in request.videos)
    stems = Counter(Path(name).stem.casefold() for name in names.values())
    for video in request.videos:
        name = Path(names[video.name])
        _predictions(request, video, root / f"{name if stems[name.stem.casefold()] > 1 else name.stem}_octronlab")


def _predictions(request: ExportRequest, video: Video, folder: Path) -> None:
    rows, segmentation = request.tracks(video), results.current_segmentation(request.project, video)
    assert segmentation
    folder.mkdir()
    run, made, objects = segmentation.run, datetime.now(), rows.groupby(["individual", "label"])
    classes, safe = dict(enumerate(label.name for label in run.labels)), file_names(rows.label)
    about = {
        "video_name": video.name,
        "frame_count": video.frame_count,
        "frame_count_analyzed": len(segmentation.frames),
        "video_height": video.height,
        "video_width": video.width,
        "created_at": f"{made:%Y-%m-%d %H:%M:%S.%f}",
    }
    places = {name: place for place, name in enumerate(in_order(rows.individual))}
    keys = sorted(objects.groups, key=lambda key: (places[key[0]], key[1]))
    for number, key in enumerate(keys, 1):
        request.progress(f"Writing {video.name}", number - 1, len(keys))
        own = objects.get_group(key)
        octron.write_track_table(
            folder / f"{safe[key[1]]}_track_{number}.csv", about, _columns(own, number, run.stride)
        )
        if run.masks:
            octron.write_masks(
                octron.mask_array(folder, number),
                (video.frame_count, video.height, video.width),
                zip(own.frame.tolist(), request.masks(video, own), strict=True),
                "int8",
                created_at=str(made),
                video_hash="",
                label=key[1],
                classes=classes,
            )
    metadata = {
        "octron_version": f"octron-lab {__version__}",
        **dict.fromkeys(("prediction_start_timestamp", "prediction_end_timestamp"), made.isoformat()),
        "model_classes": classes,
        "video_info": {
            **{"original_video_name": video.name, "original_video_path": video.name, "fps_original": video.fps},
            **{"num_frames_original": video.frame_count, "num_frames_analyzed": len(segmentation.frames)},
            **{"height": video.height, "width": video.width, "channel_order": "rgb"},
        },
        "prediction_parameters": {
            **{"model_task": "segment" if run.masks else "detect", "tracker_name": "octronlab"},
            **{"region_properties": ["area", "eccentricity", "solidity", "orientation"], "skip_frames": run.stride - 1},
        },
        "individuals": {number: key[0] for number, key in enumerate(keys, 1)},
    }
    (folder / octron.METADATA).write_text(json.dumps(metadata, indent=4), encoding="utf-8")


def annotations(request: ExportRequest, root: Path) -> None:
    """A project folder that OCTRON can train from. It links to the videos where they are."""
    logs = [log for video in request.videos if (log := Annotations(request.project, video)).entries()]
    if not logs:
        raise UserError("No video has masks to export.")
    for log in logs:
        _annotations(request, log, root)


def _annotations(request: ExportRequest, log: Annotations, root: Path) -> None:
    video, short, made = log.video, log.video.hash[-8:], datetime.now()
    shape, file = (video.frame_count, video.height, video.width), locate(request.project, video).resolve()
    known = [entry for entry in log.entries() if entry.state in ("mask", "absent")]
    layers = file_names(f"{key.label} {key.individual}" for key in log.objects)
    labels, entries = sorted({key.label for key in log.objects}), dict[int, Any]()
    for number, (key, item) in enumerate(log.objects.items()):
        request.progress(f"Writing {video.name}", number, len(log.objects))
        own, layer = [entry for entry in known if entry.key == key], layers[f"{key.label} {key.individual}"] + " masks"
        store, masks = f"{short}/{layer}.zarr", ((entry.frame, log.mask(entry)) for entry in own)
        octron.write_masks(root / store / "masks", shape, masks, "int16", created_at=str(made), video_hash=short)
        entries[number] = {
            "label": key.label,
            "suffix": key.individual,
            "label_id": labels.index(key.label),
            "color": [value / 255 for value in bytes.fromhex(item.colour[1:])] + [1.0],
            "prediction_layer_metadata": {
                **{"name": layer, "type": "Labels", "num_predicted_indices": len(own), "data_shape": shape},
                **{"ndim": 3, "visible": True, "opacity": 0.4, "zarr_path": store, "colormap_name": "custom"},
                **{"video_file_path": file.as_posix(), "video_hash": short},
            },
        }
    organizer = {"entries": entries, "settings": {"model_name": None}, "time_last_changed": made.isoformat()}
    (root / short / octron.ORGANIZER).write_text(json.dumps(organizer, indent=4), encoding="utf-8")
