"""SLEAP's projects (.slp) and analysis files, and NWB, through sleap-io.

Files are read as whole arrays, since sleap-io's loaders make an object for each instance and take many times as long.
No video, file or address that is named in them is opened.
"""

import json
import re
import warnings
from collections.abc import Mapping
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import sleap_io as sio
from sleap_io.io.utils import read_hdf5_dataset

from octron_engine import __version__
from octron_engine.core.progress import Progress
from octron_engine.formats.names import file_names
from octron_engine.formats.poses import LONE, PoseFile, Values, frame_numbers, labelled, stacked
from storage.errors import UserError
from storage.files import file_name
from storage.keypoints import Pose
from storage.wording import option

_MATLAB = ("track", "xy", "node", "frame")
_INSTANCE = ["instance_id", "instance_type", "frame_id", "skeleton", "track", "from_predicted", "point_id_start"]


def is_sleap(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        return {"tracks", "node_names"} <= file.keys() or {"instances", "videos_json"} <= file.keys()


def read_sleap(path: Path, video: str | None = None) -> PoseFile:
    """`video` chooses among the videos of a project that has several."""
    try:
        with h5py.File(path) as file:
            if file.visititems_links(lambda name, link: _elsewhere(file, name, link) or None):
                raise ValueError("it keeps data in other files")
            return _project(file, path.name, video) if "instances" in file else _analysis(file, path.name)
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        problem = re.split(r"\.\s|\n", str(error))[0]
        raise UserError(f"{path.name} cannot be read as a SLEAP file ({problem}).") from None


def _elsewhere(file: h5py.File, name: str, link: object) -> bool:
    """Whether HDF5 would open another file to read this."""
    if isinstance(link, h5py.HardLink) and isinstance(data := file[name], h5py.Dataset):
        return bool(data.external or data.is_virtual)
    return isinstance(link, h5py.ExternalLink)


def _analysis(file: h5py.File, name: str) -> PoseFile:
    def array(key: str, *wanted: str) -> np.ndarray:
        """SLEAP stores arrays for MATLAB, with the frames last; sleap-io says which order it used."""
        axes = json.loads(file[key].attrs.get("dims", "null")) or [axis for axis in _MATLAB if axis in wanted]
        return np.asarray(read_hdf5_dataset(file.filename, key), float).transpose([*map(axes.index, wanted)])

    frame_numbers(np.zeros(1), name, file["tracks"].size // 2)
    nodes, xy = [node.decode() for node in file["node_names"]], array("tracks", "track", "frame", "node", "xy")
    values = np.concatenate([xy, np.full_like(xy, np.nan)], axis=3)
    if "point_scores" in file:
        values[..., 3] = array("point_scores", "track", "frame", "node")
    tracks = [track.decode() for track in file["track_names"]] or [LONE]
    if xy.shape[2:] != (len(nodes), 2) or len(set(tracks)) != len(values):
        raise ValueError("its track and node names do not fit its array, or are repeated")
    video = file_name(file["video_path"][()].decode()) if "video_path" in file else None
    individuals: dict[str, Values] = {track: (nodes, own) for track, own in zip(tracks, values, strict=True)}
    return PoseFile("SLEAP", labelled(individuals, name), video or None)


def _project(file: h5py.File, name: str, video: str | None) -> PoseFile:
    from sleap_io.io import slp

    source = file.filename
    skeletons = [skeleton.node_names for skeleton in slp.read_skeletons(source)]
    files = [own.backend_metadata.get("filename") or "" for own in slp.read_videos(source, open_backend=False)]
    videos = [file_name(path if isinstance(path, str) else path[0]) for path in files]
    frames = pd.DataFrame(read_hdf5_dataset(source, "frames"))[["frame_id", "video", "frame_idx"]].astype(np.int64)
    rows = pd.DataFrame(read_hdf5_dataset(source, "instances"))[_INSTANCE].astype(np.int64).merge(frames)
    if len(used := sorted(set(rows.video))) > 1:
        used = [at for at in used if video and Path(videos[at]).stem == Path(video).stem]
    if len(used) != 1:
        which = option("--video", "Its video")
        raise UserError(f"{name} needs the name of one of its videos ({which}): {', '.join(videos[:20]) or 'none'}.")
    rows, note = rows[rows.video == used[0]].sort_values("instance_type", kind="stable"), ""
    rows = rows[~rows.instance_id.isin(rows.from_predicted[rows.instance_type == slp.InstanceType.USER])]
    if (rows.track < 0).all() and rows.duplicated(["frame_idx", "instance_type"]).any():
        raise UserError(f"{name} has several animals in a frame but no tracks. Run SLEAP's tracker on it first.")
    if (rows.track >= 0).any() and (loose := int((rows.track < 0).sum())):
        rows, note = rows[rows.track >= 0], f"{loose} instances that belong to no track were left out."
    rows = rows.drop_duplicates(["frame_idx", "track"])  # A person's instance comes before the prediction.
    count = frame_numbers(rows.frame_idx.to_numpy(), name, rows.track.nunique() * max(map(len, skeletons))).max() + 1
    # Before format 1.1, (0, 0) was the corner of the first pixel.
    shift = 0.5 if float(file["metadata"].attrs.get("format_id", 1.0)) < 1.1 else 0
    points = [_points(read(source), shift) for read in (slp.read_points, slp.read_pred_points)]
    tracks, individuals = [track.name for track in slp.read_tracks(source)], dict[str, Values]()
    for track, own in rows.groupby("track"):
        nodes = skeletons[own.skeleton.iloc[0]]
        values = np.full((count, len(nodes), 4), np.nan)
        for kind, some in own.groupby("instance_type"):
            values[some.frame_idx] = points[kind][some.point_id_start.to_numpy()[:, None] + np.arange(len(nodes))]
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


def _labels(poses: Mapping[str, Pose], video: str, progress: Progress, as_paths: bool = False) -> "sio.Labels":
    (names, values), individuals = stacked(poses), list(poses)
    if as_paths:
        names, individuals = list(file_names(names).values()), list(file_names(individuals).values())
    skeleton, film = sio.Skeleton(names, name="skeleton"), sio.Video(video, open_backend=False)
    tracks = [sio.Track(name) for name in individuals]

    def instance(frame: int, at: int) -> "sio.PredictedInstance":
        xy, scores = values[frame, :2, :, at].T, values[frame, 3, :, at]
        score = np.nan if np.isnan(scores).all() else float(np.nanmean(scores))
        return sio.PredictedInstance.from_numpy(xy, skeleton, point_scores=scores, score=score, track=tracks[at])

    frames, seen = [], ~np.isnan(values[:, 0]).all(axis=1)
    for frame in np.flatnonzero(seen.any(axis=1)).tolist():
        progress(f"Writing {file_name(video)}", frame, len(values))
        instances = [instance(frame, at) for at in np.flatnonzero(seen[frame]).tolist()]
        frames.append(sio.LabeledFrame(film, frame, instances))
    return sio.Labels(frames, [film], [skeleton], tracks, provenance={"source": f"octron-lab {__version__}"})


def write_slp(path: Path, poses: Mapping[str, Pose], video: str, progress: Progress) -> None:
    """The 2D poses as predictions, a track for each individual. `video` is the path that SLEAP will look for."""
    _labels(poses, video, progress).save(str(path), format="slp", verbose=False)


def write_nwb(path: Path, poses: Mapping[str, Pose], video: str, times: np.ndarray, progress: Progress) -> None:
    """`video` is a name and `times` is (frames,) seconds. Names are escaped, since in NWB they are parts of paths."""
    from sleap_io.io import nwb_predictions

    labels = _labels(poses, re.sub(r"[:\\]", "_", video), progress, as_paths=True)
    with warnings.catch_warnings(action="ignore"):  # About its own deprecations, and our temporary name.
        nwb_predictions.write_nwb(labels, str(path), pose_estimation_metadata={"video_timestamps": times})
