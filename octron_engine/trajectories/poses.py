"""A video's stored keypoints as arrays, and the table of those that are filled in."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from octron_engine.trajectories.gaps import filled_points
from octron_engine.video.reader import frame_times
from storage import lake, results, schemas
from storage.derived import Tables, ensure
from storage.keypoints import Pose
from storage.project import Project
from storage.setups import read_setup
from storage.tracked import FILLED, result_of
from storage.videos import Video


def read_poses(project: Project, video: Video, filled: bool = True) -> dict[str, Pose]:
    """Each individual's keypoints with the edits applied, and with the gaps filled if the user has asked for that."""

    with results.steady(project, video):
        results.settle(project, video)
        segmentation = results.current_segmentation(project, video)
        if segmentation is None or not segmentation.run.keypoints:
            return {}
        paths, words = [lake.part(project, "keypoints", video)], ["label", "individual", "keypoint"]
        if filled and (path := ensure_filled(project, video)):
            paths.append(path)
        with lake.scanning(paths):
            table = lake.dataset(paths, encoded=words).to_table(["frame", *words, "x", "y", "z", "confidence"])
    table = table.unify_dictionaries().combine_chunks()
    if not len(table):
        return {}
    who, label, keypoint = (table[name].chunk(0) for name in ("individual", "label", "keypoint"))
    codes, labels, known = who.indices.to_numpy(), label.dictionary.to_pylist(), segmentation.run.keypoints
    has = np.zeros((len(who.dictionary), len(labels)), bool)
    has[codes, label.indices.to_numpy()] = True
    # Each keypoint of each individual has a track of its own in one array, which is filled in a single pass.
    track, skeletons, count = np.zeros((len(has), len(keypoint.dictionary)), np.int64), {}, 0
    for code in np.flatnonzero(has.any(axis=1)):
        own = [name for name in known if name in labels and has[code, labels.index(name)]]
        names = tuple(dict.fromkeys(name for each in own for name in known[each]))
        track[code] = [count + (names.index(n) if n in names else 0) for n in keypoint.dictionary.to_pylist()]
        skeletons[who.dictionary[code].as_py()] = own[0], names, slice(count, count + len(names))
        count += len(names)
    dense = np.full((4, count, video.frame_count), np.nan)
    at = track[codes, keypoint.indices.to_numpy()] * video.frame_count + table["frame"].to_numpy()
    for values, name in zip(dense, ("x", "y", "z", "confidence"), strict=True):
        values.put(at, table[name].to_numpy())
    poses = {who: Pose(kind, names, dense[:3, own].T, dense[3, own].T) for who, (kind, names, own) in skeletons.items()}
    return dict(sorted(poses.items()))


def ensure_filled(project: Project, video: Video) -> Path | None:
    """The file of the video's filled points, brought up to date; None if its gaps are left as they are."""

    def fill(_: object) -> Tables:
        assert gaps
        times, stride, tables = frame_times(project, video), result_of(project, video).run.stride, []
        for who, pose in read_poses(project, video, filled=False).items():
            frames, keypoints, places = filled_points(pose, gaps, times, stride)
            name, label, individual, flag = (pa.repeat(v, len(frames)) for v in (video.name, pose.label, who, True))
            columns = [name, frames, times[frames], label, individual, pa.array(pose.names).take(keypoints)]
            columns += [pa.array(axis, from_pandas=True) for axis in places.T]
            tables.append(pa.table([*columns, pa.nulls(len(frames), "double"), flag], schema=schemas.KEYPOINTS))
        return {"filled_keypoints": pa.concat_tables([schemas.KEYPOINTS.empty_table(), *tables])}

    with results.steady(project, video):
        if gaps := read_setup(project, video).gaps:
            ensure(project, video, FILLED, fill)
    return lake.part(project, "filled_keypoints", video) if gaps else None
