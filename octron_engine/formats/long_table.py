"""Keypoints as one row a point: frame, individual, bodypart, x, y, and perhaps z and confidence."""

from pathlib import Path

import numpy as np
import pandas as pd

from octron_engine.formats.columns import read_columns
from octron_engine.formats.poses import PoseFile, Values, frame_numbers, labelled
from octron_engine.formats.table import Header, find_header
from storage.errors import UserError

_ALSO = {"keypoint": "bodypart", "body_part": "bodypart", "likelihood": "confidence", "interpolated": "filled"}
_AXES = ("x", "y", "z", "confidence")


def header(path: Path) -> Header | None:
    return find_header(path, {"frame", "individual", "x", "y"}.issubset)


def read_long_table(path: Path) -> PoseFile:
    """Without a `bodypart` column, each row is an animal's centroid."""
    head = header(path)
    assert head
    names = [_ALSO.get(name, name) for name in head.names]
    numeric, text = ("frame", *_AXES), ("individual", "bodypart", "video", "filled")
    if repeated := [name for name in (*numeric, *text) if names.count(name) > 1]:
        raise UserError(f"{path.name} has more than one column called {repeated[0]}.")
    cells = read_columns(head, *([names.index(n) for n in group if n in names] for group in (numeric, text)))
    rows = pd.DataFrame({"bodypart": "centroid"} | {names[at]: values for at, values in cells.items()})
    spellings = rows.bodypart.value_counts().index
    usual = {name.lower(): name for name in spellings[::-1]}
    if len(usual) < len(spellings):  # HEAD is head.
        rows["bodypart"] = rows.bodypart.str.lower().map(usual)
    if "filled" in rows:
        rows = rows[~rows.filled.str.lower().isin(("true", "1"))]
    if len(videos := rows.video.unique() if "video" in rows else []) > 1:
        raise UserError(f"{path.name} holds several videos ({', '.join(videos[:3])}). Save one table for each.")
    rows["frame"] = frame_numbers(rows.frame.to_numpy(), path.name, rows.groupby(["individual", "bodypart"]).ngroups)
    if len(twice := rows[rows.duplicated(["frame", "individual", "bodypart"])]):
        first = twice.iloc[0]
        raise UserError(f"{path.name} has {first.bodypart} of {first.individual} twice in frame {first.frame}.")
    order, individuals = rows.bodypart.unique(), dict[str, Values]()
    for who, own in rows.groupby("individual", sort=False):
        keypoints = pd.Index(order[np.isin(order, own.bodypart.unique())])
        values = np.full((rows.frame.max() + 1, len(keypoints), 4), np.nan)
        values[own.frame, keypoints.get_indexer(own.bodypart)] = own.reindex(columns=list(_AXES)).to_numpy()
        individuals[str(who)] = list(keypoints), values
    return PoseFile("table", labelled(individuals, path.name), videos[0] if len(videos) else None)
