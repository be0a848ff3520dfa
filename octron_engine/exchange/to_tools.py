"""Tracks as tables, and in the files of other tracking tools."""

import re
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from octron_engine import __version__
from octron_engine.analysis.registry import prepare_for
from octron_engine.exchange.order import Order
from octron_engine.formats.boris_out import boris_project
from octron_engine.formats.csv_out import write_csv
from octron_engine.formats.names import file_names
from octron_engine.palette import in_order
from octron_engine.share.bundle import write_bundle
from octron_engine.video.reader import frame_times
from storage import sql
from storage.errors import UserError
from storage.keypoints import Pose
from storage.videos import Video
from storage.views import VIEWS


def table(order: Order, path: Path, view: str, suffix: str) -> int:
    """Write one view, and say how many rows it has."""
    if view not in VIEWS:
        raise UserError(f"There is no table {view}. Choose from: {', '.join(VIEWS)}.")
    prepare_for(order.project, view)
    query, names, count = f"select * from {view}", [], 0
    if "video" in VIEWS[view](order.project).schema.names:
        query, names = f"{query} where list_contains(?, video)", [[video.name for video in order.videos]]
    with sql.stream(order.project, query, names, time_limit_s=0) as reader:

        def counted() -> Any:
            nonlocal count
            for batch in reader:
                order.progress(f"Writing {view}")
                count += len(batch)
                yield batch

        if suffix == ".csv":
            with path.open("w", encoding="utf-8", newline="") as file:
                write_csv(reader.schema.names, counted(), file)
        else:
            with pq.ParquetWriter(path, reader.schema, compression="zstd") as out:
                for batch in counted():
                    out.write_batch(batch)
    return count


def tables(order: Order, folder: Path, suffix: str) -> None:
    for view in [order.settings.table] if order.settings.table else VIEWS:
        if not table(order, path := folder / f"{view}{suffix}", view, suffix) and not order.settings.table:
            path.unlink()


def mot(order: Order, video: Video, path: Path) -> None:
    """One box an individual, around all its parts. Frames and ids count from 1, ids in order of name."""
    rows = order.tracks(video)
    rows["id"] = rows.individual.map({name: number for number, name in enumerate(in_order(rows.individual), 1)})
    boxes = rows.groupby(["frame", "id"], as_index=False).agg(
        {"x0": "min", "y0": "min", "x1": "max", "y1": "max", "confidence": "mean"}
    )
    boxes = boxes.assign(
        frame=boxes.frame + 1, x1=boxes.x1 - boxes.x0 + 1, y1=boxes.y1 - boxes.y0 + 1, x=-1, y=-1, z=-1
    )
    boxes.fillna(1).to_csv(path, header=False, index=False, lineterminator="\n")


def _stacked(poses: dict[str, Pose]) -> tuple[list[str], np.ndarray]:
    """All keypoint names, and (frames, 4, keypoints, individuals)."""
    names = list(dict.fromkeys(name for pose in poses.values() for name in pose.names))
    values = np.full((len(next(iter(poses.values())).points), 4, len(names), len(poses)), np.nan)
    for at, pose in enumerate(poses.values()):
        own = np.concatenate([pose.points, pose.confidence[..., None]], axis=2)
        values[..., at][:, :, [names.index(name) for name in pose.names]] = own.swapaxes(1, 2)
    return names, values


def deeplabcut(order: Order, video: Video, path: Path) -> None:
    poses, columns = order.poses(video), list[Any]()
    third = "z" if any(pose.is_3d for pose in poses.values()) else "likelihood"
    for who, pose in poses.items():
        last = pose.points[..., 2] if third == "z" else pose.confidence
        for at, name in enumerate(pose.names):
            columns += zip(
                *([text] * 3 for text in ("octron-lab", who, name)),
                ("x", "y", third),
                (*pose.points[:, at, :2].T, last[:, at]),
                strict=True,
            )
    levels = zip(("scorer", "individuals", "bodyparts", "coords"), zip(*columns, strict=True), strict=False)
    arrays = [pa.array(np.arange(video.frame_count)), *(pa.array(column[4], from_pandas=True) for column in columns)]
    with path.open("w", encoding="utf-8", newline="") as file:
        for title, cells in levels:
            write_csv([title, *cells], [pa.record_batch(arrays, [""] * len(arrays))] * (title == "coords"), file)


def netcdf(order: Order, video: Video, path: Path) -> None:
    """A poses dataset as the `movement` package defines it."""
    import xarray as xr

    poses = order.poses(video)
    (names, values), axes = _stacked(poses), 2 + any(pose.is_3d for pose in poses.values())
    dims = ("time", "space", "keypoint", "individual")
    xr.Dataset(
        {"position": (dims, values[:, :axes]), "confidence": (dims[:1] + dims[2:], values[:, 3])},
        dict(zip(dims, (frame_times(order.project, video), list("xyz"[:axes]), names, list(poses)), strict=True)),
        {"ds_type": "poses", "source_software": f"octron-lab {__version__}", "time_unit": "seconds", "fps": video.fps},
    ).to_netcdf(path, engine="scipy")


def _labels(order: Order, video: Video, for_nwb: bool) -> Any:
    if not find_spec("sleap_io"):
        raise UserError("SLEAP and NWB files are written by sleap-io. Install it: pip install sleap-io")
    import sleap_io as sio

    poses = order.poses(video)
    if any(pose.is_3d for pose in poses.values()):
        raise UserError(f"{video.name} is in 3D, and this format holds only 2D keypoints. Use netcdf or deeplabcut.")
    (names, values), tracks = _stacked(poses), list(poses)
    source = video.location.absolute if video.location else video.name
    if for_nwb:  # There, names are paths within the file.
        names, tracks = (list(file_names(own).values()) for own in (names, tracks))
        source = re.sub(r"[:\\]", "_", video.name)
    skeleton, film, tracks = (
        sio.Skeleton(names, name="skeleton"),
        sio.Video(source, open_backend=False),
        [sio.Track(n) for n in tracks],
    )
    frames, seen = [], ~np.isnan(values[:, 0]).all(axis=1)
    for frame in np.flatnonzero(seen.any(axis=1)).tolist():
        order.progress(f"Writing {video.name}", frame, video.frame_count)
        instances = [
            sio.PredictedInstance.from_numpy(
                own[:2].T, skeleton, point_scores=own[3], score=float(pd.Series(own[3]).mean()), track=tracks[at]
            )
            for at in np.flatnonzero(seen[frame])
            for own in [values[frame, ..., at]]
        ]
        frames.append(sio.LabeledFrame(film, frame, instances))
    return sio.Labels(frames, [film], [skeleton], tracks, provenance={"source": f"octron-lab {__version__}"})


def sleap(order: Order, video: Video, path: Path) -> None:
    _labels(order, video, False).save(str(path), format="slp", verbose=False)


def nwb(order: Order, video: Video, path: Path) -> None:
    labels = _labels(order, video, True)
    from sleap_io.io.nwb_predictions import write_nwb

    with warnings.catch_warnings(action="ignore"):  # About its own deprecations, and our temporary name.
        write_nwb(labels, str(path), pose_estimation_metadata={"video_timestamps": frame_times(order.project, video)})


def boris(order: Order, path: Path) -> None:
    prepare_for(order.project, "events")
    path.write_bytes(boris_project(order.project, order.videos))


def bundle(order: Order, path: Path) -> None:
    write_bundle(order.project, path, order.progress)
