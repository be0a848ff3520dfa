"""Keypoints as one row a point: frame, individual, bodypart, x, y, and perhaps z and confidence."""

from pathlib import Path

import numpy as np
import pandas as pd

from octron_engine.core.resizing import Resizing
from octron_engine.formats.poses import KeypointLabels, PoseFile, Values, frame_numbers, labelled
from octron_engine.formats.table import TableHeader, find_header, read_columns, read_table
from storage.errors import UserError
from storage.wording import option

_ALSO = {"keypoint": "bodypart", "body_part": "bodypart", "likelihood": "confidence", "interpolated": "filled"}
_AXES = ("x", "y", "z", "confidence")


def header(path: Path) -> TableHeader | None:
    return find_header(path, {"frame", "individual", "x", "y"}.issubset)


def is_square(path: str | Path) -> bool:
    """Whether it has the columns of this project's own `keypoints` or `tracks`, whose pixels are always square."""
    head = header(Path(path))
    names = {_ALSO.get(name, name) for name in head.names} if head else set()
    return {"video", "time_s", "label", "filled"} <= names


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
    return PoseFile(
        "table", labelled(individuals, path.name), videos[0] if len(videos) else None, square=is_square(path)
    )


def read_labels(path: Path) -> dict[str, KeypointLabels]:
    """The table as labels to train on, by individual. It may also have the columns `label` and `visible`."""
    rows, individuals = read_table(path, ("frame", "individual", "bodypart", "x", "y")), dict[str, KeypointLabels]()
    if len({row.cells.get("video") for row in rows}) > 1:
        raise UserError(f"{path.name} has rows of several videos. Import one file for each.")
    for row in rows:
        name, part, label = row.text("individual"), row.text("bodypart"), row.cells.get("label") or None
        own = individuals.setdefault(name, KeypointLabels(label, {}))
        if label != own.label:
            raise row.error(f"{name} has another label in an earlier line")
        visible = not row.has("visible") or row.cells["visible"] in ("2", "2.0") or row.flag("visible")
        place = (row.number("x"), row.number("y")) if visible and row.has("x", "y") else None
        if own.frames.setdefault(row.integer("frame"), {}).setdefault(part, place) != place:
            raise row.error(f"{part} of {name} is somewhere else in an earlier line for this frame")
    return individuals


def read_reference(path: str | Path, bodypart: str | None = None, stretch: Resizing | None = None) -> pd.DataFrame:
    """The table as true positions to score tracks by: frame, individual, x and y of one body part, where it has any.

    `stretch` leads from the pixels of the video's file to square ones.
    """
    rows = read_table(Path(path), ("frame", "individual", "x", "y"))
    parts = list(dict.fromkeys(row.cells.get("bodypart", "") for row in rows))
    if bodypart not in parts and (bodypart or len(parts) > 1):
        which = option("--bodypart", "Body part")
        raise UserError(f"Choose one of the body parts in {Path(path).name} ({which}): {', '.join(parts[:20])}.")
    found: dict[tuple[int, str], tuple[float, float]] = {}
    for row in rows:
        if row.has("x", "y") and bodypart in (None, row.cells.get("bodypart")):
            if (key := (row.integer("frame"), row.text("individual"))) in found:
                raise row.error(f"{key[1]} already has a position in frame {key[0]}")
            found[key] = row.number("x"), row.number("y")
    if not found:
        raise UserError(f"{Path(path).name} holds no positions.")
    table = pd.DataFrame([(*key, *place) for key, place in found.items()], columns=["frame", "individual", "x", "y"])
    if stretch and not is_square(path):
        table[["x", "y"]] = stretch.points(table[["x", "y"]])
    return table
