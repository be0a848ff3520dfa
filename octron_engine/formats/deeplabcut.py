"""DeepLabCut's tables of predictions and labels, as CSV or H5. Lightning Pose writes the same CSV."""

import io
import pickle
import re
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa

from octron_engine.formats.names import TABLES
from octron_engine.formats.poses import LONE, PoseFile, Values, by_frame, labelled
from octron_engine.formats.table import TableHeader, find_header, read_columns, write_csv
from storage.errors import UserError
from storage.keypoints import Pose

COORDS = {"x": 0, "y": 1, "z": 2, "likelihood": 3}

Columns = list[tuple[tuple[str, ...], np.ndarray]]  # ([individual,] body part, coordinate) and its values.


def _head(path: Path) -> TableHeader | None:
    return find_header(path, lambda cells: "coords" in cells[:4] and "x" in cells)


def _pandas_groups(file: h5py.File) -> list[h5py.Group]:
    return [group for group in file.values() if "pandas_type" in group.attrs]


def is_deeplabcut(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return path.is_file() and path.suffix.lower() in TABLES and _head(path) is not None
    with h5py.File(path) as file:
        return bool(_pandas_groups(file))


def _read(path: Path) -> tuple[list[str], dict[str, Pose]]:
    """The name of each row, which is a frame number or in a label file an image, and the poses with those rows."""
    rows, columns = _from_h5(path) if h5py.is_hdf5(path) else _from_csv(path)
    found: dict[str, dict[str, dict[int, np.ndarray]]] = {}
    for (*individual, keypoint, coordinate), values in columns:
        if (axis := COORDS.get(coordinate.lower())) is not None:
            axes = found.setdefault(individual[0] if individual else LONE, {}).setdefault(keypoint, {})
            if axes.setdefault(axis, values) is not values:
                raise UserError(f"{path.name} has more than one {coordinate} column for {keypoint}.")
    individuals: dict[str, Values] = {}
    for who, keypoints in found.items():
        points = np.full((len(rows), len(keypoints), 4), np.nan)
        for at, (keypoint, axes) in enumerate(keypoints.items()):
            if not {0, 1} <= axes.keys():
                raise UserError(f"{path.name} lacks the x or the y column of {keypoint}.")
            for axis, values in axes.items():
                points[:, at, axis] = values
        # Some versions write 0, 0, 0 or −1, −1, −1 for a point that was not found.
        points[np.isin(points[..., 3], (0, -1)) & (points[..., :2] == points[..., 3:]).all(axis=2)] = np.nan
        individuals[who] = list(keypoints), points
    if not individuals:
        raise UserError(f"{path.name} has no x and y columns.")
    return rows, labelled(individuals, path.name)


def read_predictions(path: Path) -> PoseFile:
    rows, poses = _read(path)
    whole = pd.Series(rows, dtype=str).str.replace(r",0{1,2}$", "", regex=True)  # A spreadsheet may write 7,00.
    frames = pd.to_numeric(whole, errors="coerce").to_numpy(float)
    if np.isnan(frames).any():
        raise UserError(
            f"{path.name} has a row called {rows[np.isnan(frames).argmax()][:60]!r}, which is no frame number. "
            "If it is a file of labels, import it as annotations."
        )
    video = re.split(r"(?:DLC|DeepCut)_(?=.*shuffle\d|\w{2,4}[Nn]et)", path.stem)[0]
    return PoseFile("DeepLabCut", by_frame(poses, frames, path.name), video or None)


def read_labels(path: Path) -> tuple[list[tuple[str, int]], dict[str, Pose]]:
    """For each labelled image, its folder (named after the video) and its frame; and poses with a row for each."""
    (rows, poses), images = _read(path), []
    if any(not np.isnan(pose.confidence).all() or pose.is_3d for pose in poses.values()):
        raise UserError(f"{path.name} holds predictions, not labels. Import it as results.")
    for image in (PurePath(row.replace("\\", "/")) for row in rows):
        if not (number := re.fullmatch(r"\D*(\d{1,12})", image.stem)):
            raise UserError(f"{path.name}: the image {image.name} is not named after a frame, as img0123.png is.")
        images.append((image.parent.name, int(number[1])))
    return images, poses


def _from_csv(path: Path) -> tuple[list[str], Columns]:
    if (head := _head(path)) is None:
        raise UserError(f"{path.name} has no 'coords' line, so it is not a DeepLabCut table.")
    first = head.names.index("coords")
    above = {cells[first].lower(): cells for cells in head.lines[: head.at] if len(cells) > first}
    if "bodyparts" not in above:
        raise UserError(f"{path.name} has no 'bodyparts' line above its 'coords' line.")
    levels = [above[level] for level in ("individuals", "bodyparts") if level in above] + [head.lines[head.at]]
    numeric = [at for at, name in enumerate(head.names) if name in COORDS]
    if min(map(len, levels)) <= numeric[-1]:
        raise UserError(f"{path.name} has header lines of different lengths.")
    cells = read_columns(head, numeric, range(first, numeric[0]))
    rows = ["/".join(names) for names in zip(*(cells[at] for at in range(first, numeric[0])), strict=True)]
    return rows, [(tuple(level[at] for level in levels), cells[at]) for at in numeric]


class _PlainData(pickle.Unpickler):
    """pandas keeps column names as pickles, which its own reader would run. This one builds lists and text only."""

    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def _from_h5(path: Path) -> tuple[list[str], Columns]:
    try:
        with h5py.File(path) as file:
            group = _pandas_groups(file)[0]
            if "table" in group:
                table = group["table"]
                rows: list[tuple[str, ...]] = [(_text(value),) for value in table["index"]]
                keys = table.dtype.names[1:]
                blocks = [(_PlainData(io.BytesIO(table.attrs[f"{key}_kind"])).load(), table[key]) for key in keys]
            else:
                rows, keys = _axis(group, "axis1"), [f"block{at}" for at in range(group.attrs["nblocks"])]
                blocks = [(_axis(group, f"{key}_items"), group[f"{key}_values"][()]) for key in keys]
        columns = Columns()
        for names, values in blocks:
            columns += [(tuple(map(str, name[1:])), values[:, at].astype(float)) for at, name in enumerate(names)]
    except (KeyError, IndexError, TypeError, ValueError, pickle.UnpicklingError) as error:
        problem = f"{path.name} cannot be read as a DeepLabCut table ({error})."
        raise UserError(f"{problem} Import its CSV instead.") from None
    if not all(len(name) in (2, 3) for name, _ in columns):
        raise UserError(f"{path.name} is a pandas table, but its columns are not DeepLabCut's.")
    return ["/".join(row) for row in rows], columns


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _axis(group: h5py.Group, name: str) -> list[tuple[str, ...]]:
    if name in group:
        return [(_text(value),) for value in group[name][()]]
    count = group.attrs[f"{name}_nlevels"]
    levels = [group[f"{name}_level{at}"][()][group[f"{name}_label{at}"][()]] for at in range(count)]
    return [tuple(map(_text, values)) for values in zip(*levels, strict=True)]


def write_predictions(path: Path, poses: Mapping[str, Pose]) -> None:
    """A CSV with four header lines and a row for each frame. In 3D, z takes the place of the likelihood."""
    frames = np.arange(len(next(iter(poses.values())).points))
    solid = any(pose.is_3d for pose in poses.values())
    titles, columns = [("scorer", "individuals", "bodyparts", "coords")], [pa.array(frames)]
    for who, pose in poses.items():
        for at, name in enumerate(pose.names):
            x, y, z = pose.points[:, at].T
            coords = {"x": x, "y": y, "z": z} if solid else {"x": x, "y": y, "likelihood": pose.confidence[:, at]}
            titles += [("octron-lab", who, name, coord) for coord in coords]
            columns += [pa.array(values, from_pandas=True) for values in coords.values()]
    *upper, lowest = map(list, zip(*titles, strict=True))
    with path.open("w", encoding="utf-8", newline="") as file:
        for line in upper:
            write_csv(line, [], file)
        write_csv(lowest, pa.table(columns, lowest).to_batches(max_chunksize=4096), file)
