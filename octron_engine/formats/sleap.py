"""SLEAP's projects (.slp) and analysis files. Only their arrays are read, so no video or address in them is opened."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from octron_engine.formats.deeplabcut import LONE
from octron_engine.formats.poses import PoseFile, Values, frame_numbers, labelled
from storage.errors import UserError
from storage.files import file_name

PREDICTED = 1


def is_sleap(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        return {"tracks", "node_names"} <= file.keys() or {"instances", "videos_json"} <= file.keys()


def read_sleap(path: Path, video: str | None = None) -> PoseFile:
    """`video` chooses among the videos of a project that has several."""
    try:
        with h5py.File(path) as file:
            return _project(file, path.name, video) if "instances" in file else _analysis(file, path.name)
    except (KeyError, IndexError, ValueError, TypeError) as error:
        raise UserError(f"{path.name} cannot be read as a SLEAP file ({error}).") from None


def _ordered(data: h5py.Dataset, wanted: list[str]) -> np.ndarray:
    """SLEAP stores arrays for MATLAB, with the frames last; sleap-io says which order it used."""
    axes = json.loads(data.attrs.get("dims", "null")) or [a for a in ("track", "xy", "node", "frame") if a in wanted]
    return np.asarray(data[()], float).transpose([axes.index(axis) for axis in wanted])


def _analysis(file: h5py.File, name: str) -> PoseFile:
    frame_numbers(np.zeros(1), name, file["tracks"].size // 2)
    nodes = [node.decode() for node in file["node_names"]]
    xy = _ordered(file["tracks"], ["track", "frame", "node", "xy"])
    values = np.concatenate([xy, np.full_like(xy, np.nan)], axis=3)
    if "point_scores" in file:
        values[..., 3] = _ordered(file["point_scores"], ["track", "frame", "node"])
    tracks = [track.decode() for track in file["track_names"]] or [LONE]
    if xy.shape[2:] != (len(nodes), 2) or len(set(tracks)) != len(values):
        raise ValueError("its track and node names do not fit its array, or are repeated")
    video = file_name(file["video_path"][()].decode()) if "video_path" in file else None
    individuals: dict[str, Values] = {track: (nodes, own) for track, own in zip(tracks, values, strict=True)}
    return PoseFile("SLEAP", labelled(individuals, name), video or None)


def _project(file: h5py.File, name: str, video: str | None) -> PoseFile:
    metadata = json.loads(file["metadata"].attrs["json"])
    skeletons = [
        [metadata["nodes"][node["id"]]["name"] for node in skeleton.get("nx_graph", skeleton)["nodes"]]
        for skeleton in metadata["skeletons"]
    ]
    files = [json.loads(text)["backend"].get("filename") or "" for text in file["videos_json"]]
    videos = [file_name(path if isinstance(path, str) else path[0]) for path in files]
    frames = pd.DataFrame(file["frames"][()])[["frame_id", "video", "frame_idx"]].astype(np.int64)
    rows = pd.DataFrame(file["instances"][()]).astype({"frame_id": np.int64}).merge(frames)
    if len(used := sorted(set(rows.video))) > 1:
        used = [at for at in used if video and Path(videos[at]).stem == Path(video).stem]
    if len(used) != 1:
        raise UserError(f"{name} needs the name of one of its videos (--video): {', '.join(videos[:20]) or 'none'}.")
    rows, note = rows[rows.video == used[0]].sort_values("instance_type", kind="stable"), ""
    rows = rows[~rows.instance_id.isin(rows.from_predicted[rows.instance_type != PREDICTED])]
    if (rows.track < 0).all() and rows.duplicated(["frame_idx", "instance_type"]).any():
        raise UserError(f"{name} has several animals in a frame but no tracks. Run SLEAP's tracker on it first.")
    if (rows.track >= 0).any() and (loose := int((rows.track < 0).sum())):
        rows, note = rows[rows.track >= 0], f"{loose} instances that belong to no track were left out."
    rows = rows.drop_duplicates(["frame_idx", "track"])  # A person's instance comes before the prediction.
    count = frame_numbers(rows.frame_idx.to_numpy(), name, rows.track.nunique() * max(map(len, skeletons))).max() + 1
    # Before format 1.1, (0, 0) was the corner of the first pixel.
    shift = 0.5 if float(file["metadata"].attrs.get("format_id", 1.0)) < 1.1 else 0
    points = [_points(file[table][()], shift) for table in ("points", "pred_points")]
    tracks, individuals = [json.loads(text)[1] for text in file["tracks_json"]], dict[str, Values]()
    for track, own in rows.groupby("track"):
        nodes = skeletons[own.skeleton.iloc[0]]
        values = np.full((count, len(nodes), 4), np.nan)
        for kind, some in own.groupby("instance_type"):
            starts = some.point_id_start.to_numpy(np.int64)
            values[some.frame_idx] = points[kind][starts[:, None] + np.arange(len(nodes))]
        who = tracks[track] if track >= 0 else LONE
        individuals[f"{who} ({track})" if who in individuals else who] = nodes, values
    return PoseFile("SLEAP", labelled(individuals, name), videos[used[0]] or None, note)


def _points(table: np.ndarray, shift: float) -> np.ndarray:
    values = np.full((len(table), 4), np.nan)
    values[:, 0], values[:, 1] = table["x"] - shift, table["y"] - shift
    if "score" in (table.dtype.names or ()):
        values[:, 3] = table["score"]
    values[~table["visible"].astype(bool)] = np.nan
    return values
