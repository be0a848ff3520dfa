"""Opening Zarr arrays that someone else may have made."""

import json
import math
from pathlib import Path
from typing import Any

from storage.errors import UserError

# Zarr can also name a codec that unpickles.
PLAIN_CODECS = {"bytes", "zstd", "gzip", "blosc", "crc32c", "transpose"}
MOST_CHUNK = 5_000_000_000  # Values. OCTRON has written 500 whole frames to a chunk.


def open_array(path: Path) -> Any:
    import zarr

    try:
        codecs = {codec["name"] for codec in json.loads((path / "zarr.json").read_bytes())["codecs"]}
        if not codecs <= PLAIN_CODECS:
            raise ValueError(f"it needs the codec {min(codecs - PLAIN_CODECS)}")
        array = zarr.open_array(path, mode="r", zarr_format=3)
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is not a plain Zarr 3 array ({error}).") from error
    if math.prod(array.chunks) > MOST_CHUNK:
        raise UserError(f"{path} has chunks past the limit of {MOST_CHUNK:,} values.")
    return array


def read_array(array: Any, selection: Any = ...) -> Any:
    try:
        return array[selection]
    except (RuntimeError, ValueError, EOFError) as error:
        raise UserError(f"{array.store_path} is damaged ({error}).") from error
