"""Importing OCTRON's predictions for one video: a folder, or a lone table."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from octron_engine import __version__
from octron_engine.exchange.import_request import ImportRequest
from octron_engine.exchange.poses import REPLACED, recording_for
from octron_engine.formats import octron
from octron_engine.formats.poses import frame_numbers
from octron_engine.models.protocol import Detection
from octron_engine.segment.inference import detection_rows
from octron_engine.track.adopt import adopt
from storage import results, schemas
from storage.annotations import project_labels
from storage.detections import MAX_PER_FRAME, Segmentation, SegmentationRun
from storage.errors import UserError
from storage.files import file_name, new_id, now
from storage.labels import Label
from storage.masks import Mask
from storage.videos import Video, find_video


def import_tracks(request: ImportRequest) -> str:
    """Where there are masks, everything is measured again from them."""
    project, path = request.project, request.path
    rows, about = _read(path)
    metadata = octron.read_json(path / octron.METADATA)
    video = _video_of(request, about, metadata.get("video_info") or {}, int(rows.frame.max()))
    tracks = rows.track.unique()
    masks = any(octron.mask_array(path, track).is_dir() for track in tracks)
    detections = (_measured(request, video, rows) if masks else _as_stated(rows)).sort_by("detection")

    known, skipped = project_labels(project), about.get("frame_count_analyzed") != about.get("frame_count")
    run = SegmentationRun(
        id=new_id(),
        created=now(),
        model="imported (OCTRON)",
        labels=tuple(known.get(name, Label(name=name)) for name in rows.label.unique()),
        stride=max(math.gcd(*rows.frame.unique().tolist()), 1) if skipped else 1,
        settings={"file": path.name},
        version=__version__,
        masks=masks,
    )
    segmentation, numbers = Segmentation(project, video, run), detections["detection"].to_numpy()
    for part in range(segmentation.part_count):
        frames = segmentation.part_frames(part)
        first, end = np.searchsorted(numbers, (frames.start * MAX_PER_FRAME, (frames[-1] + 1) * MAX_PER_FRAME))
        segmentation.write_part(part, detections[first:end], [])
    segmentation.save()

    notes = [f"{video.name}: {len(tracks)} tracks, {len(numbers)} rows, {'with' if masks else 'without'} masks."]
    if empty := len(rows) - len(numbers):
        notes.append(f"{empty} rows had empty masks and were left out.")
    if results.current_run(project, video):
        notes.append(REPLACED)
    adopt(segmentation, numbers, _individuals(rows.set_index("detection").loc[numbers], metadata), run.model)
    return " ".join(notes)


def _read(path: Path) -> tuple[pd.DataFrame, dict[str, str]]:
    """The rows of all the tables, each with a detection number, and what the tables say about the video."""
    tables = [octron.read_track_table(file) for file in (octron.track_files(path) if path.is_dir() else [path])]
    if len(names := {table.about.get("video_name") for table in tables}) > 1:
        raise UserError(f"{path.name} has tracks of {len(names)} videos. Put each video's in a folder of its own.")
    if not (filled := [table.rows for table in tables if len(table.rows)]):
        raise UserError(f"{path.name} has no rows.")
    rows = pd.concat(filled, ignore_index=True)
    if rows.duplicated(["frame", "track"]).any():
        raise UserError(f"{path.name} has a track twice in one frame.")
    frames, rank = frame_numbers(rows.frame.to_numpy(float), path.name, 1), rows.groupby("frame").cumcount()
    if rank.max() >= MAX_PER_FRAME:
        raise UserError(f"{path.name} has more than {MAX_PER_FRAME} objects in a frame, which is the limit.")
    return rows.assign(detection=frames * MAX_PER_FRAME + rank), tables[0].about


def _video_of(request: ImportRequest, about: dict[str, str], stated: dict[str, Any], last: int) -> Video:
    source = request.path.name
    name = about.get("video_name") or str(stated.get("original_video_name") or request.path.stem)
    try:
        width, height = (int(about.get(f"video_{side}") or stated[side]) for side in ("width", "height"))
        frames, rate = int(about.get("frame_count", 0)), float(stated.get("fps_original") or 0)
    except (KeyError, ValueError, TypeError):
        raise UserError(f"{source} lacks the lines that give the video's size and length.") from None
    if not request.video and (beside := _video_beside(request, name)):
        request = replace(request, video=beside.name)
    video = recording_for(request, name, last + 1, (width, height), rate, frames)
    if (video.width, video.height) != (width, height):
        raise UserError(f"{source} is of a {width}×{height} video, but {video.name} is {video.width}×{video.height}.")
    return video


def _video_beside(request: ImportRequest, name: str) -> Video | None:
    """The file next to the predictions. It counts before the project's videos: cameras reuse names from day to day."""
    places = (folder / file_name(name) for folder in request.path.resolve().parents[:3])
    if (path := next((place for place in places if place.is_file()), None)) is None:
        return None
    try:
        return find_video(request.project, path)
    except UserError:
        return request.add_video(path)


def _as_stated(rows: pd.DataFrame) -> pa.Table:
    columns = rows.reindex(columns=schemas.DETECTIONS.names).assign(mask=None)
    table = pa.Table.from_pandas(columns, schemas.DETECTIONS, preserve_index=False, safe=False)
    return table.replace_schema_metadata()


def _measured(request: ImportRequest, video: Video, rows: pd.DataFrame) -> pa.Table:
    tables, tracks = list[pa.Table](), rows.groupby("track")
    for track, own in tracks:
        request.progress(f"Reading {request.path.name}", len(tables), tracks.ngroups)
        array, wanted = octron.mask_array(request.path, track), {row.frame: row for row in own.itertuples()}
        measured = []
        for frame, pixels in octron.stored_frames(array, (video.width, video.height), video.frame_count):
            if (row := wanted.get(frame)) and (mask := Mask.trimmed(pixels > 0)):
                (found,) = detection_rows(frame, [Detection(row.label, mask, row.confidence)])
                measured.append(found | {"detection": row.detection})
        tables.append(pa.Table.from_pylist(measured, schemas.DETECTIONS))
    return pa.concat_tables(tables)


def _individuals(rows: pd.DataFrame, metadata: dict[str, Any]) -> pa.Array:
    """Track 7 of fish is fish_7. Only a folder that was exported from here gives names."""
    tracks = rows.track.astype(str)
    named = tracks.map(metadata.get("individuals", {})).astype(object)
    return pa.array(named.where(named.notna(), rows.label + "_" + tracks), pa.string())
