"""Unpacking zip and tar files into a folder, and nowhere else."""

import tarfile
import zipfile
import zlib
from pathlib import Path

from storage.errors import UserError

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
MOST_BYTES, MOST_FILES = 200e9, 1_000_000
MOST_PACKED = 1000  # Times smaller; Parquet and pictures hardly pack at all.


def unpack(path: Path, folder: Path) -> None:
    def check(sizes: list[int]) -> None:
        if sum(sizes) > min(MOST_BYTES, MOST_PACKED * path.stat().st_size) or len(sizes) > MOST_FILES:
            raise UserError(f"{path.name} would unpack to {sum(sizes) / 1e9:.3g} GB, which is past the limit.")

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check([member.file_size for member in archive.infolist()])
                archive.extractall(folder)
        else:
            with tarfile.open(path) as tar:
                check([member.size for member in tar])
                tar.extractall(folder, filter="data")
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
        raise UserError(f"{path.name} is not an intact archive ({str(error).splitlines()[0]}).") from error
    except RuntimeError as error:  # A password, or a way of packing that Python lacks.
        raise UserError(f"{path.name} cannot be unpacked here. Unpack it, and give the folder instead.") from error


def unpacked(path: Path, scratch: Path) -> Path:
    """What an archive holds, in a folder under `scratch`: the one thing in it, or that folder if there are several."""
    unpack(path, folder := Path(scratch, "unpacked", "in", path.name.partition(".")[0] or "archive"))
    folder.mkdir(parents=True, exist_ok=True)
    inside = [own for own in folder.iterdir() if not own.name.startswith((".", "__MACOSX"))]
    return inside[0] if len(inside) == 1 else folder
