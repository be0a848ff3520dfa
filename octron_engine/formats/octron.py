"""OCTRON's project and prediction folders, with their track tables and mask arrays."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from statistics import StatisticsError, fmean
from typing import Any

import numpy as np
import pandas as pd

from octron_engine import __version__
from octron_engine.core.palette import in_order
from octron_engine.core.progress import Progress
from octron_engine.formats.names import file_names
from octron_engine.formats.table import Row, TableHeader, find_header, rows_under
from octron_engine.video.index import MAX_SIDE
from storage.annotations import AnnotatedObject
from storage.arrays import open_array, read_array
from storage.detections import SegmentationRun
from storage.errors import UserError
from storage.masks import Mask
from storage.videos import Video

METADATA, ORGANIZER = "prediction_metadata.json", "object_organizer.json"
BOX = ["bbox_x_min", "bbox_x_max", "bbox_y_min", "bbox_y_max"]
_COLUMNS = ["frame", "track", "label", "confidence", "x", "y", "area", "x0", "y0", "x1", "y1"]
_PLAIN = {"frame", "frame_counter", "frame_idx", "track_id", "label", "confidence", "pos_x", "pos_y"}

Masks = Iterable[tuple[int, Mask | None]]  # By frame. None is an object that is known to be absent.


@dataclass(frozen=True)
class PredictionFolder:
    """The tracks of one video, and what their files say about it. `frame_count` and `fps` are 0 if they do not say."""

    rows: pd.DataFrame  # frame, track, individual, label, confidence, x, y, area and x0 to y1, in our convention.
    video: str
    size: tuple[int, int]
    frame_count: int
    fps: float
    stride: int


def _folders(root: Path, holding: str) -> list[Path]:
    return sorted({path.parent for depth in range(3) for path in root.glob("*/" * depth + holding)})


def annotation_folders(root: Path) -> list[Path]:
    return _folders(root, "* masks.zarr")


def prediction_folders(root: Path) -> list[Path]:
    folders = [folder for folder in _folders(root, "*track_*.csv") if folder.name != "fused_originals"]
    return [folder for folder in folders if _track_files(folder)]


def weights_file(root: Path) -> Path | None:
    folders, names = ("model/training", "training", "."), ("best.pt", "last.pt")
    places = (root / folder / "weights" / name for folder in folders for name in names)
    return next((path for path in places if path.is_file()), None)


def is_octron_folder(path: Path) -> bool:
    return path.is_dir() and bool(prediction_folders(path) or annotation_folders(path) or weights_file(path))


def header(path: Path) -> TableHeader | None:
    return find_header(path, {"track_id", "pos_x", "pos_y"}.issubset)


def _track_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*.csv") if re.search(r"track_\d+\.csv$", path.name))


def mask_array(folder: Path, track: object) -> Path:
    return folder / "predictions.zarr" / f"{track}_masks"


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error}).") from None


def _values(row: Row, column: str) -> list[float]:
    """One number, or for a mask in several pieces one for each: "(10.5, 80.2)"."""
    if not row.has(column):
        return [math.nan]
    if not row.cells[column].startswith("("):
        return [row.number(column)]
    parts = re.findall(r"[^\s(),]+", row.cells[column].replace("np.float64", ""))
    return [row.with_cell(column, part).number(column) for part in parts] or [math.nan]


def _track_row(row: Row, label: str, shift: float) -> tuple[Any, ...]:
    """The values of `_COLUMNS`, with the box still by its outer edges."""
    xs, ys, areas = (_values(row, column) for column in ("pos_x", "pos_y", "area"))
    weights = areas if len(areas) == len(xs) > 1 else None
    try:
        x, y = fmean(xs, weights) - shift, fmean(ys, weights) - shift
    except StatisticsError:
        raise row.error("pos_x, pos_y and area do not describe the same pieces") from None
    left, right, top, bottom = [row.number(name) for name in BOX] if row.has(*BOX) else [x, x + 1, y, y + 1]
    frame = row.integer("frame_idx" if "frame_idx" in row.cells else "frame")
    label, confidence = row.cells.get("label") or label, _values(row, "confidence")[0]
    if len(label) > 200:
        raise row.error("label is longer than 200 characters")
    return frame, row.integer("track_id"), label, confidence, x, y, sum(areas), left, top, right, bottom


def _about(head: TableHeader) -> dict[str, str]:
    """The "name: value" lines above the header. They are not cells, so a video's name may hold the separator."""
    with head.path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [line.strip(f'"\n {head.separator}').partition(": ") for line in islice(file, head.at)]
    return {key: value for key, _, value in lines}


def _track_table(path: Path) -> tuple[dict[str, str], pd.DataFrame]:
    if (head := header(path)) is None:
        raise UserError(f"{path.name} has no line that names track_id, pos_x and pos_y.")
    # Without region properties the position is the box's centre, counted from the first pixel's corner.
    centroids = any(name not in _PLAIN and not name.startswith("bbox") for name in head.names if name)
    label, shift = path.stem.rpartition("_track_")[0] or "animal", 0 if centroids else 0.5
    table = pd.DataFrame([_track_row(row, label, shift) for row in rows_under(head)], columns=_COLUMNS)
    if (table[["x", "y", "x0", "y0", "x1", "y1"]].abs() > 2 * MAX_SIDE).any(axis=None):
        raise UserError(f"{path.name} has positions far outside any picture. Did a spreadsheet drop its decimal marks?")
    table[["x0", "y0"]], table[["x1", "y1"]] = np.floor(table[["x0", "y0"]]), np.ceil(table[["x1", "y1"]]) - 1
    return _about(head), table.dropna(subset=["x", "y"])


def read_predictions(path: Path) -> PredictionFolder:
    """A folder or a lone table. Track 7 of fish is fish_7, unless the folder was written here and names it."""
    tables = [_track_table(file) for file in (_track_files(path) if path.is_dir() else [path])]
    if len(names := {about.get("video_name") for about, _ in tables}) > 1:
        raise UserError(f"{path.name} has tracks of {len(names)} videos. Put each video's in a folder of its own.")
    if not (filled := [rows for _, rows in tables if len(rows)]):
        raise UserError(f"{path.name} has no rows.")
    rows, about, metadata = pd.concat(filled, ignore_index=True), tables[0][0], _read_json(path / METADATA)
    if rows.duplicated(["frame", "track"]).any():
        raise UserError(f"{path.name} has a track twice in one frame.")
    tracks, stated = rows.track.astype(str), metadata.get("video_info") or {}
    named = tracks.map(metadata.get("individuals", {})).astype(object)
    rows["individual"] = named.where(named.notna(), rows.label + "_" + tracks)
    try:
        width, height = (int(about.get(f"video_{side}") or stated[side]) for side in ("width", "height"))
        frames, fps = int(about.get("frame_count", 0)), float(stated.get("fps_original") or 0)
    except (KeyError, ValueError, TypeError):
        raise UserError(f"{path.name} lacks the lines that give the video's size and length.") from None
    video = about.get("video_name") or str(stated.get("original_video_name") or path.stem)
    skipped = about.get("frame_count_analyzed") != about.get("frame_count")
    stride = max(math.gcd(*rows.frame.unique().tolist()), 1) if skipped else 1
    return PredictionFolder(rows, video, (width, height), frames, fps, stride)


def stored_frames(path: Path, video: Video, own_size: tuple[int, int]) -> Iterator[tuple[int, np.ndarray]]:
    """Each frame that a mask array has a chunk for, as (height, width). An old chunk of many frames is read once.

    Frames have the video's size, or the width and height of its file's own pixels.
    """
    array = open_array(path)
    if array.ndim != 3 or array.shape[:0:-1] not in (own_size, (video.width, video.height)):
        raise UserError(f"{path} has the shape {array.shape}, but the video is {video.width}×{video.height}.")
    length = array.chunks[0]
    for chunk in sorted(int(entry.name) for entry in path.glob("c/*") if entry.name.isdecimal()):
        for frame, pixels in enumerate(read_array(array, slice(chunk * length, (chunk + 1) * length)), chunk * length):
            if frame >= video.frame_count and pixels.max() > 0:
                raise UserError(f"{path} has a mask in frame {frame}, but the video ends at {video.frame_count - 1}.")
            yield frame, pixels


def stored_objects(folder: Path) -> dict[Path, tuple[str, str]]:
    """The mask arrays in one video's folder of a project, each with its label and suffix."""
    stores = {path.name: path / "masks" for path in sorted(folder.glob("* masks.zarr"))}
    if not (folder / ORGANIZER).is_file():
        return {path: (name.removesuffix(" masks.zarr"), "") for name, path in stores.items()}
    # A store that is no longer listed is that of a deleted layer.
    entries = _entries(folder)
    listed = {f"{e['label']} {e.get('suffix') or ''}".strip() + " masks.zarr": e for e in entries}
    listed |= {name: e for e in entries if (name := Path(_layer(e).get("zarr_path") or "").name)}
    objects = {name: (entry["label"], entry.get("suffix") or "") for name, entry in listed.items()}
    return {path: objects[name] for name, path in stores.items() if name in objects}


def _entries(folder: Path) -> list[dict[str, Any]]:
    entries = _read_json(folder / ORGANIZER).get("entries", {})
    if not isinstance(entries, dict) or not all(isinstance(own, dict) and "label" in own for own in entries.values()):
        raise UserError(f"{folder / ORGANIZER} is damaged: each of its entries needs a label.")
    return list(entries.values())


def _layer(entry: Mapping[str, Any]) -> dict[str, Any]:
    return dict(entry.get("prediction_layer_metadata") or {})


def stated_video_paths(folder: Path) -> list[str]:
    """Where a folder of annotations says that its video was."""
    paths = [_layer(entry).get("video_file_path") for entry in _entries(folder)]
    if (info := folder / "video_info.txt").is_file():
        paths += re.findall(r"Video path: *(.+)", info.read_text(encoding="utf-8", errors="replace"))
    return [path.strip().replace("\\", "/") for path in paths if path]


def _write_masks(path: Path, video: Video, masks: Masks, kind: str, **about: Any) -> int:
    """A whole-frame array: −1 where nothing is known, 0 for background and 1 for the object. Returns its frames."""
    import zarr
    from numcodecs import Zstd

    zarr.open_group(path.parent, mode="a")
    shape, frames = (video.frame_count, video.height, video.width), []
    array = zarr.create_array(path, shape=shape, chunks=(1, *shape[1:]), dtype=kind, fill_value=-1)
    for frame, mask in masks:  # The same bytes as through `array`, several times sooner.
        pixels = mask.window(0, 0, video.width, video.height) if mask else np.zeros(shape[1:], bool)
        (folder := path / "c" / str(frame) / "0").mkdir(parents=True)
        (folder / "0").write_bytes(Zstd(1).encode(pixels.astype(np.dtype(kind).newbyteorder("<"))))
        frames.append(frame)
    array.attrs.update({"created_at": str(datetime.now())} | about | {"annotated_frames": frames})
    return len(frames)


def _columns(rows: pd.DataFrame, number: int, stride: int) -> pd.DataFrame:
    """With region properties present, OCTRON's readers take the position to be the centroid, as ours is."""
    width, height = rows.x1 - rows.x0 + 1.0, rows.y1 - rows.y0 + 1.0
    return pd.DataFrame(
        {"frame_counter": rows.frame // stride, "frame_idx": rows.frame, "track_id": number, "label": rows.label}
        | {"confidence": rows.confidence, "pos_x": rows.x, "pos_y": rows.y}
        | {"bbox_area": width * height, "bbox_aspect_ratio": width / height}
        | dict(zip(BOX, (rows.x0, rows.x0 + width, rows.y0, rows.y0 + height), strict=True))
        | {"area": rows.area, "eccentricity": rows.eccentricity, "solidity": rows.solidity}
        | {"orientation": np.radians(90 - rows.orientation_deg)}
    )


def folder_names(videos: list[Video]) -> list[str]:
    """A prediction folder for each. OCTRON finds the video from its name, so an extension stays only if needed."""
    names = [Path(name) for name in file_names(video.name for video in videos).values()]
    stems = Counter(name.stem.casefold() for name in names)
    return [f"{name if stems[name.stem.casefold()] > 1 else name.stem}_octronlab" for name in names]


def write_predictions(
    folder: Path,
    video: Video,
    run: SegmentationRun,
    rows: pd.DataFrame,
    masks_of: Callable[[pd.DataFrame], Iterable[Mask]],
    progress: Progress,
) -> None:
    """Make a prediction folder from rows of the `tracks` view. `masks_of` gives the masks of some of those rows."""
    folder.mkdir()
    made, objects = datetime.now(), rows.groupby(["individual", "label"])
    analysed = len(range(0, video.frame_count, run.stride))
    classes, safe = dict(enumerate(label.name for label in run.labels)), file_names(rows.label)
    about = {
        "video_name": video.name,
        "frame_count": video.frame_count,
        "frame_count_analyzed": analysed,
        "video_height": video.height,
        "video_width": video.width,
        "created_at": f"{made:%Y-%m-%d %H:%M:%S.%f}",
    }
    places = {name: place for place, name in enumerate(in_order(rows.individual))}
    keys = sorted(objects.groups, key=lambda key: (places[key[0]], key[1]))
    for number, key in enumerate(keys, 1):
        progress(f"Writing {video.name}", number - 1, len(keys))
        own = objects.get_group(key)
        with (folder / f"{safe[key[1]]}_track_{number}.csv").open("w", encoding="utf-8", newline="") as file:
            file.writelines([*(f"{name}: {value}\n" for name, value in about.items()), "\n"])
            _columns(own, number, run.stride).to_csv(file, index=False, na_rep="NaN", lineterminator="\n")
        if run.masks:
            masks = zip(own.frame.tolist(), masks_of(own), strict=True)
            _write_masks(mask_array(folder, number), video, masks, "int8", video_hash="", label=key[1], classes=classes)
    metadata = {
        "octron_version": f"octron-lab {__version__}",
        **dict.fromkeys(("prediction_start_timestamp", "prediction_end_timestamp"), made.isoformat()),
        "model_classes": classes,
        "video_info": {
            **{"original_video_name": video.name, "original_video_path": video.name, "fps_original": video.fps},
            **{"num_frames_original": video.frame_count, "num_frames_analyzed": analysed},
            **{"height": video.height, "width": video.width, "channel_order": "rgb"},
        },
        "prediction_parameters": {
            **{"model_task": "segment" if run.masks else "detect", "tracker_name": "octronlab"},
            **{"region_properties": ["area", "eccentricity", "solidity", "orientation"], "skip_frames": run.stride - 1},
        },
        "individuals": {number: key[0] for number, key in enumerate(keys, 1)},
    }
    (folder / METADATA).write_text(json.dumps(metadata, indent=4), encoding="utf-8")


def write_annotations(
    root: Path, video: Video, file: Path, objects: Mapping[AnnotatedObject, Masks], progress: Progress
) -> None:
    """Add one video's folder to a project, with a layer for each object. It links to the video's `file`."""
    short, shape, entries = video.hash[-8:], (video.frame_count, video.height, video.width), dict[int, Any]()
    layers = file_names(f"{item.label.name} {item.individual}" for item in objects)
    labels = sorted({item.label.name for item in objects})
    for number, (item, masks) in enumerate(objects.items()):
        progress(f"Writing {video.name}", number, len(objects))
        layer = layers[f"{item.label.name} {item.individual}"] + " masks"
        store = f"{short}/{layer}.zarr"
        count = _write_masks(root / store / "masks", video, masks, "int16", video_hash=short)
        entries[number] = {
            "label": item.label.name,
            "suffix": item.individual,
            "label_id": labels.index(item.label.name),
            "color": [value / 255 for value in bytes.fromhex(item.colour[1:])] + [1.0],
            "prediction_layer_metadata": {
                **{"name": layer, "type": "Labels", "num_predicted_indices": count, "data_shape": shape},
                **{"ndim": 3, "visible": True, "opacity": 0.4, "zarr_path": store, "colormap_name": "custom"},
                **{"video_file_path": file.as_posix(), "video_hash": short},
            },
        }
    organizer = {"entries": entries, "settings": {"model_name": None}, "time_last_changed": datetime.now().isoformat()}
    (root / short / ORGANIZER).write_text(json.dumps(organizer, indent=4), encoding="utf-8")
