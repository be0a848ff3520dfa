"""The poses dataset of the `movement` package."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from octron_engine import __version__
from octron_engine.formats.poses import stacked
from storage.keypoints import Pose


def dataset(poses: Mapping[str, Pose], times: np.ndarray, fps: float) -> xr.Dataset:
    """`position` is (time, space, keypoint, individual), and `confidence` lacks space. `times` is (frames,) seconds."""
    (names, values), axes = stacked(poses), 2 + any(pose.is_3d for pose in poses.values())
    dims = ("time", "space", "keypoint", "individual")
    return xr.Dataset(
        {"position": (dims, values[:, :axes]), "confidence": (dims[:1] + dims[2:], values[:, 3])},
        dict(zip(dims, (times, list("xyz"[:axes]), names, list(poses)), strict=True)),
        {"ds_type": "poses", "source_software": f"octron-lab {__version__}", "time_unit": "seconds", "fps": fps},
    )
