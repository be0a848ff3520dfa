"""What each SQL view shows."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from storage import derived, lake, schemas
from storage.analysis_schemas import TABLES
from storage.events import events_table
from storage.individuals import individuals_table
from storage.project import Project
from storage.setups import read_setup
from storage.videos import list_videos

Source: TypeAlias = pa.Table | ds.Dataset


def _dataset(paths: Sequence[Path], schema: pa.Schema) -> ds.Dataset:
    """Names stay encoded as they are stored, which is quicker to scan. Not `video`: filters on it must skip files."""
    names, encoded = {"label", "individual", "keypoint"} & set(schema.names), pa.dictionary(pa.int32(), pa.string())
    schema = pa.schema([field.with_type(encoded) if field.name in names else field for field in schema])
    return ds.dataset([str(path) for path in paths], schema, ds.ParquetFileFormat(dictionary_columns=names))


def _videos(project: Project) -> Source:
    rows, columns = [], dict[str, str]()
    for video in list_videos(project):
        setup = read_setup(project, video)
        own = {"video": video.name, "video_id": video.id, "mm_per_px": setup.mm_per_px}
        own |= dict(zip(("trial_start_s", "trial_stop_s"), setup.window(video), strict=True))
        metadata = {columns.setdefault(name.lower(), name): value for name, value in setup.metadata.items()}
        rows.append(video.model_dump(include=set(schemas.VIDEOS.names)) | own | metadata)
    extra = [schemas.column(name, pa.string(), "Your metadata") for name in columns.values()]
    return pa.Table.from_pylist(rows, schema=pa.schema([*schemas.VIDEOS, *extra]))


def _zones(project: Project) -> Source:
    rows = [
        {"video": video.name, "zone": zone.name, "number": number, "outline": zone.outline}
        for video in list_videos(project)
        for number, zone in enumerate(read_setup(project, video).zones)
    ]
    return pa.Table.from_pylist(rows, schemas.ZONES)


def _stimuli(project: Project) -> Source:
    rows = [
        {"video": video.name, "stimulus": stimulus.name, "time_s": stimulus.time_s}
        for video in list_videos(project)
        for stimulus in read_setup(project, video).stimuli
    ]
    return pa.Table.from_pylist(rows, schemas.STIMULI)


def _current(project: Project, table: str, source: str) -> list[Path]:
    """The parts of a table that were made from the `source` (tracks or segmentation) that is now current."""
    return [
        path
        for path in lake.parts(project, table)
        if lake.note(path, source) == lake.note(project.lake / "tracks" / path.parent.name / path.name, source)
    ]


def _regions(project: Project) -> Source:
    paths = _current(project, "regions", "segmentation")
    return _dataset(paths, pa.unify_schemas([schemas.REGIONS, *map(pq.read_schema, paths)]))


def _keypoints(project: Project) -> Source:
    return _dataset(
        lake.parts(project, "keypoints") + _current(project, "filled_keypoints", "tracks"), schemas.KEYPOINTS
    )


def _analysed(view: str, project: Project) -> Source:
    tables = {name: table for name, table in TABLES.items() if table.view == view}
    paths = [
        lake.part(project, name, video)
        for name, table in tables.items()
        if (project.lake / name).is_dir()
        for video in derived.fresh_videos(project, table.analysis)
    ]
    return _dataset(paths, next(iter(tables.values())).schema)


VIEWS: dict[str, Callable[[Project], Source]] = {
    "videos": _videos,
    "frames": lambda project: _dataset(lake.parts(project, "frames"), schemas.FRAMES),
    "tracks": lambda project: _dataset(lake.parts(project, "tracks"), schemas.TRACKS),
    "keypoints": _keypoints,
    "events": events_table,
    "individuals": individuals_table,
    "quality": lambda project: _dataset(_current(project, "quality", "tracks"), schemas.QUALITY),
    "moments": lambda project: _dataset(_current(project, "moments", "tracks"), schemas.MOMENTS),
    "zones": _zones,
    "stimuli": _stimuli,
    **{table.view: partial(_analysed, table.view) for table in TABLES.values()},
    "regions": _regions,
}
