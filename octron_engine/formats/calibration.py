"""Anipose's calibration.toml."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from storage.cameras import Camera
from storage.errors import UserError
from storage.files import first_problem

MOST_BYTES = 1_000_000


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
