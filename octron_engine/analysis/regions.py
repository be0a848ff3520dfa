"""Use case: add scikit-image region properties to tracked masks, without running the network again."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import groupby

import numpy as np
import pyarrow as pa
from skimage.measure import regionprops_table

from octron_engine.core.progress import Progress, silent
from octron_engine.video.reader import VideoReader
from storage import lake, results, schemas
from storage.detections import masks_of
from storage.errors import UserError
from storage.masks import Mask
from storage.project import Project
from storage.videos import Video

SHAPE = (
    *("area_bbox", "area_convex", "area_filled", "axis_major_length", "axis_minor_length", "equivalent_diameter_area"),
    *("euler_number", "extent", "feret_diameter_max", "inertia_tensor", "inertia_tensor_eigvals", "moments_central"),
    *("moments_hu", "moments_normalized", "perimeter", "perimeter_crofton"),
)
INTENSITY = ("intensity_max", "intensity_mean", "intensity_min", "intensity_std")
DEFAULT = ("axis_major_length", "axis_minor_length", "perimeter", "extent", "euler_number", "intensity_mean")


def _measure(mask: Mask, image: np.ndarray | None, properties: Sequence[str]) -> dict[str, float]:
    crop = None if image is None else image[mask.y0 :, mask.x0 :][: mask.height, : mask.width]
    table = regionprops_table(mask.pixels.view(np.uint8), crop, properties, separator="_")
    return {name: float(values[0]) for name, values in table.items()}


def measure_regions(
    project: Project, video: Video, properties: Sequence[str] = DEFAULT, progress: Progress = silent
) -> list[str]:
    """Fill the `regions` view for a video, keeping the properties measured before. Returns them all."""
    if unknown := set(properties) - {*SHAPE, *INTENSITY}:
        raise UserError(f"There is no region property {min(unknown)}. Choose from: {', '.join(SHAPE + INTENSITY)}.")
    segmentation = results.current_segmentation(project, video)
    if segmentation is None:
        raise UserError(f"{video.name} has not been tracked yet.")
    path = lake.part(project, "regions", video)
    properties = sorted({*properties, *(lake.note(path, "properties") or "").split()})
    columns = _measure(Mask(0, 0, np.ones((2, 2), bool)), np.zeros((2, 2, 3)), properties)
    schema = pa.schema([*schemas.REGIONS, *(pa.field(name, pa.float64()) for name in columns)])
    with ExitStack() as stack:
        reader = stack.enter_context(VideoReader(project, video)) if set(properties) & set(INTENSITY) else None
        out = stack.enter_context(
            lake.writer(path, schema, segmentation=segmentation.run.id, properties=" ".join(properties))
        )
        for part in segmentation.parts():
            keys = part.select(["frame", "label", "detection"]).to_pylist()
            rows = []
            for frame, group in groupby(zip(keys, masks_of(part), strict=True), lambda pair: pair[0]["frame"]):
                progress(f"Measuring {video.name}", frame, video.frame_count)
                image = reader.read(frame) if reader else None
                rows += [{"video": video.name, **key, **_measure(mask, image, properties)} for key, mask in group]
            out.write_table(pa.Table.from_pylist(rows, schema))
    return properties
