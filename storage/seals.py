"""Checksums of a whole Parquet file, kept in its own footer where other readers ignore them.

Parquet's own cover the values, but not the headers of pages or the footer. A flipped bit in those drops rows, or hides
them from a filter, with no error.
"""

import os
import re
import zlib
from pathlib import Path
from typing import IO

BLANK = {"octron_crc32": "0" * 16}  # To be filled in with that of all that precedes the footer, then of the footer.
_SEAL = re.compile(rb"octron_crc32\x18\x10(.{16})", re.DOTALL)  # As Thrift writes it.


def _footer(file: IO[bytes]) -> tuple[int, bytes]:
    """Where it starts, and all from there on."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - 8, 0))
    start = file.seek(max(size - 8 - int.from_bytes(file.read(4), "little"), 0))
    return start, file.read()


def _of_body(file: IO[bytes], end: int) -> bytes:
    file.seek(value := 0)
    for at in range(0, end, 1 << 20):
        value = zlib.crc32(file.read(min(1 << 20, end - at)), value)
    return b"%08x" % value


def seal(path: Path) -> None:
    """Fill in the `BLANK` of a file that has just been written."""
    with path.open("rb+") as file:
        start, footer = _footer(file)
        at = [*_SEAL.finditer(footer)][-1].start(1)
        body = _of_body(file, start)
        file.seek(start + at)
        file.write(body + b"%08x" % zlib.crc32(footer[:at] + body + footer[at + 16 :]))


def is_unbroken(path: Path, whole: bool) -> bool | None:
    """Whether the footer, or the `whole` file, is as it was written. None if it has no seal."""
    with path.open("rb") as file:
        start, footer = _footer(file)
        if not (seals := [*_SEAL.finditer(footer)]):
            return None
        at, stated = seals[-1].start(1), seals[-1][1]
        if stated[8:] != b"%08x" % zlib.crc32(footer[: at + 8] + footer[at + 16 :]):
            return False
        return not whole or stated[:8] == _of_body(file, start)
