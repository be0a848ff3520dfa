"""Results in the files of other tools, and as a bundle."""

import re
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from octron_engine import __version__
from octron_engine.analysis.registry import prepare_for
from octron_engine.core.palette import in_order
from octron_engine.exchange.bundle import write_bundle
from octron_engine.exchange.export_request import ExportRequest
from octron_engine.formats.boris_out import boris_project
from octron_engine.formats.csv_out import write_csv
from octron_engine.formats.names import file_names
from octron_engine.video.reader import frame_times
from storage.errors import UserError
from storage.keypoints import Pose
from storage.videos import Video, list_videos


def mot(request: ExportRequest, video: Video, path: Path) -> None:
    """One box an individual, around all its parts. Frames and ids count from 1, ids in order of name."""
    rows = request.animals(video)
    rows["id"] = rows.individual.map({name: number for number, name in enumerate(in_order(rows.individual), 1)})
    boxes = rows.groupby(["frame", "id"], as_index=False).agg(
        {"x0": "min", "y0": "min", "x1": "max", "y1": "max", "confidence": "mean"}
    )
    width, height = boxes.x1 - boxes.x0 + 1, boxes.y1 - boxes.y0 + 1
    lines = boxes.assign(frame=boxes.frame + 1, x1=width, y1=height, x=-1, y=-1, z=-1)
    lines.fillna({"confidence": 1}).to_csv(path, header=False, index=False, lineterminator="\n")


def _stacked(poses: dict[str, Pose]) -> tuple[list[str], np.ndarray]:
    """All keypoint names, and (frames, 4, keypoints, individuals)."""
    names = list(dict.fromkeys(name for pose in poses.values() for name in pose.names))
    values = np.full((len(next(iter(poses.values())).points), 4, len(names), len(poses)), np.nan)
    for at, pose in enumerate(poses.values()):
        own = np.concatenate([pose.points, pose.confidence[..., None]], axis=2)
        values[..., at][:, :, [names.index(name) for name in pose.names]] = own.swapaxes(1, 2)
    return names, values


def deeplabcut(request: ExportRequest, video: Video, path: Path) -> None:
    poses = request.poses(video)
    solid = any(pose.is_3d for pose in poses.values())
    titles, columns = [("scorer", "individuals", "bodyparts", "coords")], [pa.array(np.arange(video.frame_count))]
    for who, pose in poses.items():
        for at, name in enumerate(pose.names):
            x, y, z = pose.points[:, at].T
            coords = {"x": x, "y": y, "z": z} if solid else {"x": x, "y": y, "likelihood": pose.confidence[:, at]}
            titles += [("octron-lab", who, name, coord) for coord in coords]
            columns += [pa.array(values, from_pandas=True) for values in coords.values()]
    *upper, lowest = map(list, zip(*titles, strict=True))
    with path.open("w", encoding="utf-8", newline="") as file:
        for line in upper:
            write_csv(line, [], file)
        write_csv(lowest, pa.table(columns, lowest).to_batches(max_chunksize=4096), file)


def netcdf(request: ExportRequest, video: Video, path: Path) -> None:
    """A poses dataset as the `movement` package defines it."""
    import xarray as xr

    poses = request.poses(video)
    (names, values), axes = _stacked(poses), 2 + any(pose.is_3d for pose in poses.values())
    dims = ("time", "space", "keypoint", "individual")
    xr.Dataset(
        {"position": (dims, values[:, :axes]), "confidence": (dims[:1] + dims[2:], values[:, 3])},
        dict(zip(dims, (frame_times(request.project, video), list("xyz"[:axes]), names, list(poses)), strict=True)),
        {"ds_type": "poses", "source_software": f"octron-lab {__version__}", "time_unit": "seconds", "fps": video.fps},
    ).to_netcdf(path, engine="scipy")


def _labels(request: ExportRequest, video: Video, for_nwb: bool) -> Any:
    if not find_spec("sleap_io"):
        raise UserError("SLEAP and NWB files are written by sleap-io. Install it: pip install sleap-io")
    import sleap_io as sio

    poses = request.poses(video)
    (names, values), individuals = _stacked(poses), list(poses)
    source = video.location.absolute if video.location else video.name
    if for_nwb:  # There, names are paths within the file.
        names, individuals = list(file_names(names).values()), list(file_names(individuals).values())
        source = re.sub(r"[:\\]", "_", video.name)
    skeleton, film = sio.Skeleton(names, name="skeleton"), sio.Video(source, open_backend=False)
    tracks = [sio.Track(name) for name in individuals]

    def instance(frame: int, at: int) -> Any:
        xy, scores = values[frame, :2, :, at].T, values[frame, 3, :, at]
        score = np.nan if np.isnan(scores).all() else float(np.nanmean(scores))
        return sio.PredictedInstance.from_numpy(xy, skeleton, point_scores=scores, score=score, track=tracks[at])

    frames, seen = [], ~np.isnan(values[:, 0]).all(axis=1)
    for frame in np.flatnonzero(seen.any(axis=1)).tolist():
        request.progress(f"Writing {video.name}", frame, video.frame_count)
        frames.append(
            sio.LabeledFrame(film, frame, [instance(frame, at) for at in np.flatnonzero(seen[frame]).tolist()])
        )
    return sio.Labels(frames, [film], [skeleton], tracks, provenance={"source": f"octron-lab {__version__}"})


def sleap(request: ExportRequest, video: Video, path: Path) -> None:
    _labels(request, video, for_nwb=False).save(str(path), format="slp", verbose=False)


def nwb(request: ExportRequest, video: Video, path: Path) -> None:
    labels = _labels(request, video, for_nwb=True)
    from sleap_io.io.nwb_predictions import write_nwb

    with warnings.catch_warnings(action="ignore"):  # About its own deprecations, and our temporary name.
        write_nwb(labels, str(path), pose_estimation_metadata={"video_timestamps": frame_times(request.project, video)})


def boris(request: ExportRequest, path: Path) -> None:
    prepare_for(request.project, "events")
    path.write_bytes(boris_project(request.project, request.videos))


def bundle(request: ExportRequest, path: Path) -> None:
    if len(request.videos) < len(list_videos(request.project)):
        raise UserError("A bundle holds every video's results, so it cannot be limited to some (--video).")
    write_bundle(request.project, path, request.progress)
