"""Anipose's table of triangulated points."""

from pathlib import Path

import numpy as np

from octron_engine.formats.columns import read_columns
from octron_engine.formats.deeplabcut import LONE
from octron_engine.formats.poses import PoseFile, by_frame, labelled
from octron_engine.formats.table import Header, find_header
from storage.errors import UserError


def header(path: Path) -> Header | None:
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
    return PoseFile(
        "Anipose", by_frame(labelled({LONE: (list(keypoints), values)}, path.name), cells[frame], path.name)
    )
