"""scikit-image's region properties of tracked masks, without running the network again."""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import groupby

import numpy as np
import pyarrow as pa
from skimage.measure import regionprops_table

from octron_engine.analysis.derivations import REGIONS, Pooled
from octron_engine.analysis.settings import INTENSITY_PROPERTIES, SHAPE_PROPERTIES, RegionSettings
from octron_engine.core.progress import Progress
from octron_engine.video.reader import VideoReader
from storage import lake, schemas
from storage.derived import Tables, settings_of
from storage.detections import masks_of
from storage.errors import UserError
from storage.masks import Mask
from storage.project import Project
from storage.tracked import result_of
from storage.videos import Video


def _measure(mask: Mask, image: np.ndarray | None, properties: Sequence[str]) -> dict[str, float]:
    crop = None if image is None else image[mask.y0 :, mask.x0 :][: mask.height, : mask.width]
    table = regionprops_table(mask.pixels.view(np.uint8), crop, properties, separator="_")
    return {name: float(values[0]) for name, values in table.items()}


def fit(project: Project, videos: Sequence[Video], settings: RegionSettings, progress: Progress) -> Pooled:
    """The properties that were measured before are kept."""
    known = SHAPE_PROPERTIES + INTENSITY_PROPERTIES
    if unknown := set(settings.properties) - set(known):
        raise UserError(f"There is no region property {min(unknown)}. Choose from: {', '.join(known)}.")
    earlier = settings_of(project, REGIONS).properties if lake.parts(project, "regions") else ()
    properties = sorted({*settings.properties, *earlier})
    return Pooled([*videos], RegionSettings(properties=properties), f"Properties: {', '.join(properties)}.")


def measure(project: Project, video: Video, progress: Progress, settings: RegionSettings) -> Tables:
    properties, tables = settings.properties, []
    columns = _measure(Mask(0, 0, np.ones((2, 2), bool)), np.zeros((2, 2, 3)), properties)
    schema = pa.schema([*schemas.REGIONS, *(pa.field(name, pa.float64()) for name in columns)])
    with VideoReader(project, video) if set(properties) & set(INTENSITY_PROPERTIES) else nullcontext() as reader:
        for part in result_of(project, video).parts():
            keys, rows = part.select(["frame", "label", "detection"]).to_pylist(), []
            for frame, group in groupby(zip(keys, masks_of(part), strict=True), lambda pair: pair[0]["frame"]):
                progress(f"Measuring {video.name}", frame, video.frame_count)
                image = reader.read(frame) if reader else None
                rows += [{"video": video.name, **key, **_measure(mask, image, properties)} for key, mask in group]
            tables.append(pa.Table.from_pylist(rows, schema))
    return {"regions": pa.concat_tables(tables)}
