"""Anipose's table of triangulated points, and its calibration.toml."""

import tomllib
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from octron_engine.formats.poses import LONE, PoseFile, by_frame, labelled
from octron_engine.formats.table import TableHeader, find_header, read_columns
from storage.cameras import Camera
from storage.errors import UserError
from storage.wording import first_problem

MOST_BYTES = 1_000_000  # Of a calibration.


def header(path: Path) -> TableHeader | None:
    return find_header(path, lambda cells: "fnum" in cells and {"_x", "_z"} <= {cell[-2:] for cell in cells})


def read_anipose(path: Path) -> PoseFile:
    head = header(path)
    assert head
    names, frame = head.names, head.names.index("fnum")
    keypoints = {head.lines[head.at][at][:-2]: name[:-2] for at, name in enumerate(names) if name.endswith("_x")}
    wanted = [f"{stem}_{end}" for stem in keypoints.values() for end in ("x", "y", "z", "score")]
    if lacking := [name for name in wanted if names.count(name) != 1 and not name.endswith("_score")]:
        raise UserError(f"{path.name} needs exactly one column called {lacking[0]}.")
    cells = read_columns(head, [frame, *(names.index(name) for name in wanted if name in names)], ())
    columns = [cells[names.index(name)] if name in names else np.full(len(cells[frame]), np.nan) for name in wanted]
    values = np.stack(columns, axis=1).reshape(-1, len(keypoints), 4)
    poses = labelled({LONE: (list(keypoints), values)}, path.name)
    return PoseFile("Anipose", by_frame(poses, cells[frame], path.name))


def read_calibration(path: Path) -> tuple[Camera, ...]:
    """The cameras. Their order means nothing: Anipose itself puts cam_10 before cam_2."""
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path.name} is over {MOST_BYTES:,} bytes, too large for a calibration.")
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{path.name} is not a TOML file ({error}).") from error
    cameras = []
    for key in (key for key in tables if key.startswith("cam_")):
        try:
            cameras.append(Camera.model_validate(tables[key]))
        except ValidationError as error:
            raise UserError(f"{path.name}, [{key}]: {first_problem(error)}.") from error
    if len(cameras) < 2 or len({camera.name for camera in cameras}) < len(cameras):
        raise UserError(f"{path.name} needs two or more tables such as [cam_0], each with a name of its own.")
    return tuple(cameras)
