"""OCTRON's files: its track tables, its mask arrays and what its project folders say about them."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import StatisticsError, fmean
from typing import Any

import numpy as np
import pandas as pd

from octron_engine.formats.table import Header, Row, find_header, rows_under
from octron_engine.video.index import MAX_SIDE
from storage.arrays import open_array, read_array
from storage.errors import UserError
from storage.masks import Mask

METADATA, ORGANIZER = "prediction_metadata.json", "object_organizer.json"
BOX = ["bbox_x_min", "bbox_x_max", "bbox_y_min", "bbox_y_max"]
_COLUMNS = ["frame", "track", "label", "confidence", "x", "y", "area", "x0", "y0", "x1", "y1"]
_PLAIN = {"frame", "frame_counter", "frame_idx", "track_id", "label", "confidence", "pos_x", "pos_y"}


@dataclass(frozen=True)
class TrackTable:
    """`rows` has frame, track, label, confidence, x, y, area and x0 to y1, in this project's pixel convention."""

    about: dict[str, str]
    rows: pd.DataFrame


def header(path: Path) -> Header | None:
    return find_header(path, {"track_id", "pos_x", "pos_y"}.issubset)


def track_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*.csv") if re.search(r"track_\d+\.csv$", path.name))


def mask_array(folder: Path, track: object) -> Path:
    return folder / "predictions.zarr" / f"{track}_masks"


def read_json(path: Path) -> dict[str, Any]:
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


def _about(head: Header) -> dict[str, str]:
    """The "name: value" lines above the header. They are not cells, so a video's name may hold the separator."""
    with head.path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [line.strip(f'"\n {head.separator}').partition(": ") for line in islice(file, head.at)]
    return {key: value for key, _, value in lines}


def read_track_table(path: Path) -> TrackTable:
    if (head := header(path)) is None:
        raise UserError(f"{path.name} has no line that names track_id, pos_x and pos_y.")
    # Without region properties the position is the box's centre, counted from the first pixel's corner.
    centroids = any(name not in _PLAIN and not name.startswith("bbox") for name in head.names if name)
    label, shift = path.stem.rpartition("_track_")[0] or "animal", 0 if centroids else 0.5
    table = pd.DataFrame([_track_row(row, label, shift) for row in rows_under(head)], columns=_COLUMNS)
    if (table[["x", "y", "x0", "y0", "x1", "y1"]].abs() > 2 * MAX_SIDE).any(axis=None):
        raise UserError(f"{path.name} has positions far outside any picture. Did a spreadsheet drop its decimal marks?")
    table[["x0", "y0"]], table[["x1", "y1"]] = np.floor(table[["x0", "y0"]]), np.ceil(table[["x1", "y1"]]) - 1
    return TrackTable(_about(head), table.dropna(subset=["x", "y"]))


def stored_frames(path: Path, size: tuple[int, int], frames: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each frame that a mask array has a chunk for. Old arrays hold hundreds of frames in one, which is read once."""
    array = open_array(path)
    if array.ndim != 3 or array.shape[:0:-1] != size:
        raise UserError(f"{path} has the shape {array.shape}, but the video is {size[0]}×{size[1]}.")
    length = array.chunks[0]
    for chunk in sorted(int(entry.name) for entry in path.glob("c/*") if entry.name.isdecimal()):
        for frame, pixels in enumerate(read_array(array, slice(chunk * length, (chunk + 1) * length)), chunk * length):
            if frame >= frames and pixels.max() > 0:
                raise UserError(f"{path} has a mask in frame {frame}, but the video ends at {frames - 1}.")
            yield frame, pixels


def stored_objects(folder: Path) -> dict[Path, tuple[str, str]]:
    """The mask arrays of one video of a project, each with its label and suffix."""
    stores = {path.name: path / "masks" for path in sorted(folder.glob("* masks.zarr"))}
    if not (folder / ORGANIZER).is_file():
        return {path: (name.removesuffix(" masks.zarr"), "") for name, path in stores.items()}
    # A store that is no longer listed is that of a deleted layer.
    entries = _entries(folder)
    listed = {f"{e['label']} {e.get('suffix') or ''}".strip() + " masks.zarr": e for e in entries}
    listed |= {name: e for e in entries if (name := Path(_layer(e).get("zarr_path") or "").name)}
    return {
        path: (listed[name]["label"], listed[name].get("suffix") or "")
        for name, path in stores.items()
        if name in listed
    }


def _entries(folder: Path) -> list[dict[str, Any]]:
    entries = read_json(folder / ORGANIZER).get("entries", {})
    if not isinstance(entries, dict) or not all(isinstance(own, dict) and "label" in own for own in entries.values()):
        raise UserError(f"{folder / ORGANIZER} is damaged: each of its entries needs a label.")
    return list(entries.values())


def _layer(entry: Mapping[str, Any]) -> dict[str, Any]:
    return dict(entry.get("prediction_layer_metadata") or {})


def stated_video_paths(folder: Path) -> list[str]:
    paths = [_layer(entry).get("video_file_path") for entry in _entries(folder)]
    if (info := folder / "video_info.txt").is_file():
        paths += re.findall(r"Video path: *(.+)", info.read_text(encoding="utf-8", errors="replace"))
    return [path.strip().replace("\\", "/") for path in paths if path]


def write_masks(
    path: Path, shape: tuple[int, int, int], masks: Iterable[tuple[int, Mask | None]], kind: str, **about: Any
) -> None:
    """A whole-frame array: −1 where nothing is known, 0 for background and 1 for the object."""
    import zarr
    from numcodecs import Zstd

    zarr.open_group(path.parent, mode="a")
    array, frames = zarr.create_array(path, shape=shape, chunks=(1, *shape[1:]), dtype=kind, fill_value=-1), []
    for frame, mask in masks:  # The same bytes as through `array`, several times sooner.
        pixels = mask.window(0, 0, shape[2], shape[1]) if mask else np.zeros(shape[1:], bool)
        (folder := path / "c" / str(frame) / "0").mkdir(parents=True)
        (folder / "0").write_bytes(Zstd(1).encode(pixels.astype(np.dtype(kind).newbyteorder("<"))))
        frames.append(frame)
    array.attrs.update(about | {"annotated_frames": frames})


def write_track_table(path: Path, about: Mapping[str, object], rows: pd.DataFrame) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines([*(f"{key}: {value}\n" for key, value in about.items()), "\n"])
        rows.to_csv(file, index=False, na_rep="NaN", lineterminator="\n")
