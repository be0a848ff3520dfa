"""Keypoints: how they travel with detections, and the long table that is published beside the tracks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage import lake, schemas
from storage.detections import MAX_PER_FRAME, Segmentation

MOST_KEYPOINTS = 500  # Of one label.


@dataclass(frozen=True)
class Pose:
    """One individual's keypoints in every frame of a recording.

    `points` is (frames, keypoints, 3): x, y, z. It is NaN where a point is missing, and z is NaN in 2D.
    `confidence` is (frames, keypoints), NaN where none was given.
    """

    label: str
    names: tuple[str, ...]
    points: np.ndarray
    confidence: np.ndarray

    @property
    def seen(self) -> np.ndarray:
        return ~np.isnan(self.points[..., 0])

    @property
    def is_3d(self) -> bool:
        return not np.isnan(self.points[..., 2]).all()


def mean_where(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The mean along axis 1 of what is present; NaN where nothing is."""
    count = present.sum(axis=1)
    return np.where(present, values, 0).sum(axis=1) / np.where(count, count, np.nan)


def packed(points: np.ndarray) -> pa.Array:
    """The `points` column for an array of (rows, keypoints, 4)."""
    offsets = np.arange(len(points) + 1, dtype=np.int32) * (4 * points.shape[1])
    return pa.ListArray.from_arrays(offsets, points.astype(float).ravel())


def measures(points: np.ndarray) -> dict[str, np.ndarray]:
    """The columns of detections that have no mask, from (rows, keypoints, 4). Each row has at least one point."""
    xy, seen = points[..., :2], ~np.isnan(points[..., :1])
    centre = mean_where(xy, seen)
    dx, dy = np.where(seen, xy - centre[:, None], 0).transpose(2, 0, 1)
    xx, yy, both = (dx * dx).sum(axis=1), (dy * dy).sum(axis=1), (dx * dy).sum(axis=1)
    spread = np.hypot(xx - yy, 2 * both)
    (x0, y0), (x1, y1) = np.floor(np.nanmin(xy, axis=1)).T, np.ceil(np.nanmax(xy, axis=1)).T
    return {
        **{"x": centre[:, 0], "y": centre[:, 1], "x0": x0, "y0": y0, "x1": x1, "y1": y1},
        "confidence": mean_where(points[..., 3], seen[..., 0] & ~np.isnan(points[..., 3])),
        "eccentricity": np.sqrt(2 * spread / np.maximum(xx + yy + spread, 1e-12)),
        "orientation_deg": np.degrees(np.arctan2(2 * both, xx - yy) / 2) % 180,
    }


def publish(segmentation: Segmentation, tracks: pa.Table, path: Path) -> pa.Table:
    """Write the keypoints under the names that the tracks now have. Returns the tracks with their `z`.

    The rows of `tracks` that have a detection come first, and in its order.
    """
    linked = np.append(tracks["detection"].drop_null().to_numpy(), np.iinfo(np.int64).max)  # No search passes its end.
    z = np.full(len(tracks), np.nan)
    owners = tracks.select(["video", "frame", "time_s", "label", "individual"]).combine_chunks()
    with lake.writer(path, schemas.KEYPOINTS) as out:
        for part in segmentation.parts(["detection", "label", "points"]):
            for label, names in segmentation.run.keypoints.items():
                own = part.filter((pc.field("label") == label) & pc.field("points").is_valid())
                at = np.searchsorted(linked, numbers := own["detection"].to_numpy())
                kept = linked[at] == numbers
                points = pc.list_flatten(own["points"]).to_numpy().reshape(-1, len(names), 4)[kept]
                z[at[kept]] = mean_where(points[..., 2], ~np.isnan(points[..., 2]))
                row, keypoint = np.nonzero(~np.isnan(points[..., 0]))
                columns = [*owners.take(at[kept][row]).columns, pa.array(names).take(keypoint)]
                columns += [pa.array(values, from_pandas=True) for values in points[row, keypoint].T]
                if len(row):
                    out.write_table(pa.table([*columns, pa.repeat(False, len(row))], schema=schemas.KEYPOINTS))
    return tracks.set_column(tracks.schema.get_field_index("z"), schemas.Z, pa.array(z, from_pandas=True))


def detection_table(frames: np.ndarray, ranks: np.ndarray, label: str, points: np.ndarray) -> pa.Table:
    """Detections of one label that are keypoints alone."""
    columns = measures(points) | {"detection": frames * MAX_PER_FRAME + ranks, "frame": frames}
    arrays = {name: pa.array(values, from_pandas=True) for name, values in columns.items()}
    arrays |= {"label": pa.repeat(label, len(frames)), "points": packed(points)}
    schema = schemas.POSED_DETECTIONS
    return pa.table([arrays.get(f.name, pa.nulls(len(frames))).cast(f.type, safe=False) for f in schema], schema=schema)
