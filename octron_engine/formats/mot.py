"""MOTChallenge's boxes. Frames and ids count from 1, ids in order of name."""

from pathlib import Path

import pandas as pd

from octron_engine.core.palette import in_order


def write_boxes(path: Path, rows: pd.DataFrame) -> None:
    """One box an individual, around all its parts. `rows` has frame, individual, x0, y0, x1, y1 and confidence."""
    ids = rows.individual.map({name: number for number, name in enumerate(in_order(rows.individual), 1)})
    joined = {"x0": "min", "y0": "min", "x1": "max", "y1": "max", "confidence": "mean"}
    boxes = rows.groupby(["frame", ids]).agg(joined).reset_index()
    width, height = boxes.x1 - boxes.x0 + 1, boxes.y1 - boxes.y0 + 1
    lines = boxes.assign(frame=boxes.frame + 1, x1=width, y1=height, x=-1, y=-1, z=-1)
    lines.fillna({"confidence": 1}).to_csv(path, header=False, index=False, lineterminator="\n")
