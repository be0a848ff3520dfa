"""A person's corrections to a link run: an append-only log, replayed over the raw result to give the tracks."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage import schemas
from storage.files import Id, Record

END = 2**62
EditKind = Literal["swap", "rename", "delete", "interpolate", "confirm", "carried", "undo"]
RENAMING = ("swap", "rename", "delete")  # The kinds that change whose a detection is.


class Edit(Record):
    """From frame `first` to `last`: `swap` exchanges two names, and `rename` gives one's rows the `other` name.

    Splitting and merging are renames. `anchors` are detections whose identity the person has thereby vouched for;
    for `interpolate`, pairs that bound a gap. `carried` holds what an earlier run's edits came to. An `undo` `rewrites`
    the later edits that need other names without the one it `undoes`. `author` is a tab, or empty for a command.
    """

    id: Id
    created: datetime
    kind: EditKind
    individual: str = ""
    other: str = ""
    first: int = 0
    last: int = END
    anchors: tuple[int, ...] = ()
    dropped: tuple[int, ...] = ()
    description: str = ""
    undoes: Id | None = None
    rewrites: tuple["Edit", ...] = ()
    author: str = ""

    def __str__(self) -> str:
        return self.description


def read_log(folder: Path) -> list[Edit]:
    return [Edit.read(path) for path in sorted(folder.glob("[!.]*.json"))]


def in_force(log: Sequence[Edit]) -> list[Edit]:
    undone, rewritten = {edit.undoes for edit in log}, {own.id: own for edit in log for own in edit.rewrites}
    return [rewritten.get(edit.id, edit) for edit in log if edit.kind != "undo" and edit.id not in undone]


def relabel(who: np.ndarray, frames: np.ndarray, codes: dict[str, int], edit: Edit) -> None:
    """Change each row's name, as a number in `codes`, in place. A deleted row has −1."""
    if edit.kind in RENAMING:
        span = who[slice(*np.searchsorted(frames, (edit.first, edit.last + 1)))]
        one, other = (codes.setdefault(name, len(codes)) for name in (edit.individual, edit.other))
        mine, theirs = span == one, span == other
        span[mine] = -1 if edit.kind == "delete" else other
        if edit.kind == "swap":
            span[theirs] = one


def apply(tracks: pa.Table, edits: Sequence[Edit], times: np.ndarray, stride: int) -> pa.Table:
    """`tracks` must be in order of `detection`."""
    if not edits:
        return tracks
    encoded = tracks["individual"].combine_chunks().dictionary_encode()
    codes = {name: code for code, name in enumerate(encoded.dictionary.to_pylist())}
    who, frames = encoded.indices.to_numpy().copy(), tracks["frame"].to_numpy()
    for edit in edits:
        relabel(who, frames, codes, edit)
    vouched = np.isin(tracks["detection"].to_numpy(), [anchor for edit in edits for anchor in edit.anchors])
    changed = {
        "individual": pa.array(list(codes), pa.string()).take(pa.array(who, mask=who < 0)),
        "identity_confidence": pc.if_else(vouched, pa.scalar(1, pa.float32()), tracks["identity_confidence"]),
    }
    tracks = pa.table({name: changed.get(name, tracks[name]) for name in tracks.column_names}, schema=tracks.schema)
    tracks = tracks.filter(who >= 0)
    gaps = {
        pair for e in edits if e.kind == "interpolate" for pair in zip(e.anchors[::2], e.anchors[1::2], strict=True)
    }
    filled = [row for pair in sorted(gaps) for row in _between(tracks, pair, times, stride)]
    return pa.concat_tables([tracks, pa.Table.from_pylist(filled, schemas.TRACKS)])


def _between(tracks: pa.Table, ends: tuple[int, int], times: np.ndarray, stride: int) -> list[dict[str, object]]:
    """Straight-line rows between two detections, as long as they are still one animal with a gap between them."""
    first, last = np.searchsorted(tracks["detection"].to_numpy(), ends)
    span = tracks.slice(first, last - first + 1)
    if len(span) < 2:
        return []
    before = span.slice(0, 1).to_pylist()[0]
    own = span.filter((pc.field("individual") == before["individual"]) & (pc.field("label") == before["label"]))
    if tuple(own["detection"].to_pylist()) != ends:
        return []
    frames = np.arange(before["frame"] + stride, own["frame"][1].as_py(), stride)
    x, y = (np.interp(times[frames], own["time_s"].to_numpy(), own[axis].to_numpy()) for axis in "xy")
    same = {name: before[name] for name in ("video", "label", "individual", "arena")} | {"interpolated": True}
    return [same | {"frame": n, "time_s": times[n], "x": x[at], "y": y[at]} for at, n in enumerate(frames.tolist())]
