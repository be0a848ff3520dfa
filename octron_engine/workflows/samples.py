"""Real footage for the demo: two clips of eight zebrafish from the idtracker.ai package (GPL-3.0)."""

import hashlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import cv2
import numpy as np

from octron_engine.core.progress import Progress
from octron_engine.video.reader import VideoReader
from storage.errors import UserError
from storage.files import atomic

PACKAGE, SHA256 = "idtrackerai==6.0.14", "301627dc5a203d9a5e5aa79be3f56754ce1cffc312ae0308834d7d1b0e93d854"
CLIPS, FISH = ("test_A.avi", "test_B.avi"), 8
CREDIT = "The footage is from idtracker.ai 6.0.14, by the de Polavieja lab, under the GPL-3.0."


def zebrafish_clips(folder: Path, progress: Progress) -> list[Path]:
    """The package is only downloaded, through pip's own settings, and opened as a zip file. None of it is run."""
    paths = [folder / name for name in CLIPS]
    if all(path.is_file() for path in paths):
        return paths
    progress("Downloading the footage")
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-P", "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--dest", scratch]
        done = subprocess.run([*command, PACKAGE], capture_output=True, text=True)
        if done.returncode:
            raise UserError(f"pip could not download {PACKAGE}: {done.stderr.strip().splitlines()[-1]}")
        (wheel,) = Path(scratch).iterdir()
        if hashlib.sha256(wheel.read_bytes()).hexdigest() != SHA256:
            raise UserError(f"The download of {PACKAGE} is not the expected file, so it was not opened.")
        with zipfile.ZipFile(wheel) as archive:
            for path in paths:
                with atomic(path) as temporary:
                    temporary.write_bytes(archive.read(f"idtrackerai/data/{path.name}"))
    return paths


def dark_movers(reader: VideoReader, count: int) -> list[tuple[int, int, int, int]]:
    """Boxes around the largest things that are darker in the first frame than usual. They stand in for a person's."""
    frames = np.linspace(0, reader.video.frame_count - 1, 15).astype(int).tolist()
    greys = np.array([reader.read(frame, "gray") for frame in frames])
    darker = np.clip(np.median(greys, axis=0) - greys[0], 0, 255).astype(np.uint8)
    stats = cv2.connectedComponentsWithStats((darker > darker.max() / 4).view(np.uint8))[2][1:]
    largest = sorted(stats[np.argsort(-stats[:, cv2.CC_STAT_AREA])[:count], :4].tolist())
    return [(x - 2, y - 2, x + width + 1, y + height + 1) for x, y, width, height in largest]
