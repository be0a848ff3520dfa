"""Importing OCTRON's predictions, annotations and models. Its folders are only ever read."""

import math
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pyarrow as pa

from octron_engine import __version__
from octron_engine.exchange.labels import store_masks
from octron_engine.exchange.poses import recording_for
from octron_engine.exchange.request import Request, matching_video
from octron_engine.formats import octron
from octron_engine.formats.poses import file_name, frame_numbers
from octron_engine.outcome import attempt, summarised
from octron_engine.track.adopt import adopt
from octron_engine.video.add import add_video
from storage import schemas
from storage.annotations import project_labels
from storage.detections import MAX_PER_FRAME, Segmentation, SegmentationRun
from storage.errors import UserError
from storage.files import atomic, new_id, now
from storage.labels import Label, ObjectKey
from storage.masks import Mask
from storage.models import Report, Scores, create_model, list_models
from storage.project import Project
from storage.videos import Video, content_hash, list_videos

COMPARABLE = 0.25  # A piece of a mask this large, beside its largest, may be another animal.


def _folders(root: Path, holding: str) -> list[Path]:
    return sorted({path.parent for depth in range(3) for path in root.glob("*/" * depth + holding)})


def _predictions(root: Path) -> list[Path]:
    folders = [folder for folder in _folders(root, "*track_*.csv") if folder.name != "fused_originals"]
    return [folder for folder in folders if octron.track_files(folder)]


def is_octron_folder(path: Path) -> bool:
    return path.is_dir() and bool(_predictions(path) or _folders(path, "* masks.zarr") or _weights(path))


def _weights(root: Path) -> list[Path]:
    found = [
        root / folder / "weights" / name
        for folder in ("model/training", "training", ".")
        for name in ("best.pt", "last.pt")
    ]
    return [path for path in found if path.is_file()][:1]


def import_folder(request: Request) -> str:
    """A project, one prediction folder, or a folder of those. What is refused is reported, and the rest go on."""
    root, predictions = request.path, _predictions(request.path)
    if request.video and len(predictions) > 1:
        stem = Path(file_name(request.video)).stem
        if not (predictions := [folder for folder in predictions if folder.name.rpartition("_")[0] == stem]):
            raise UserError(f"{root.name} has no prediction folder for {request.video}.")
    steps = {folder.name: partial(_import_annotations, request, folder) for folder in _folders(root, "* masks.zarr")}
    steps |= {path.name: partial(import_model, replace(request, path=path)) for path in _weights(root)}
    if request.purpose == "results":
        steps |= {folder.name: partial(import_tracks, replace(request, path=folder)) for folder in predictions}
    if not steps:
        raise UserError(f"{root.name} holds predictions, which can be imported as results only.")
    return summarised([attempt(name, step) for name, step in steps.items()])


def _video_of(request: Request, about: dict[str, str], stated: dict[str, object], last: int) -> Video:
    name = about.get("video_name") or str(stated.get("original_video_name") or request.path.stem)
    try:
        width, height = (int(str(about.get(f"video_{side}") or stated[side])) for side in ("width", "height"))
        frames = max(int(about.get("frame_count", 0)), last + 1)
    except (KeyError, ValueError):
        raise UserError(f"{request.path.name} lacks the lines that give the video's size and length.") from None
    if not (request.video or matching_video(request.project, name)):
        beside = [folder / file_name(name) for folder in request.path.resolve().parents[:3]]
        if path := next((path for path in beside if path.is_file()), None):
            request = replace(
                request, video=add_video(request.project, path, request.fps, request.copy, request.progress).name
            )
    rate = stated.get("fps_original")
    video = recording_for(request, name, last + 1, (width, height), rate if isinstance(rate, float) else None, frames)
    if (video.width, video.height) != (width, height):
        raise UserError(
            f"{request.path.name} is of a {width}×{height} video, but {video.name} is {video.width}×{video.height}."
        )
    return video


def import_tracks(request: Request) -> str:
    """A prediction folder or a lone table. Where there are masks, everything is measured again from them."""
    from octron_engine.segment.inference import detection_rows
    from octron_engine.segment.protocol import Detection

    path = request.path
    tables = [octron.read_track_table(file) for file in (octron.track_files(path) if path.is_dir() else [path])]
    rows, about = pd.concat([table.rows for table in tables], ignore_index=True), tables[0].about
    if len(names := {table.about.get("video_name") for table in tables}) > 1:
        raise UserError(
            f"{path.name} holds the tracks of {len(names)} videos. Put each video's in a folder of its own."
        )
    if rows.empty or rows.duplicated(["frame", "track"]).any():
        raise UserError(f"{path.name} has no rows." if rows.empty else f"{path.name} has a track twice in one frame.")
    last = int(frame_numbers(rows.frame.to_numpy(), path.name, 1).max())
    if (rank := rows.groupby("frame").cumcount()).max() >= MAX_PER_FRAME:
        raise UserError(f"{path.name} has more than {MAX_PER_FRAME} objects in a frame, which is the limit.")
    rows["detection"] = rows.frame * MAX_PER_FRAME + rank
    metadata = octron.read_json(path / octron.METADATA)
    video = _video_of(request, about, metadata.get("video_info", {}), last)
    arrays = {track: path / "predictions.zarr" / f"{track}_masks" for track in rows.track.unique()}
    masks, pieces = any(array.is_dir() for array in arrays.values()), [schemas.DETECTIONS.empty_table()]
    for done, (track, own) in enumerate(rows.groupby("track")):
        request.progress(f"Reading {path.name}", done, len(arrays))
        if not masks:
            columns = own.reindex(columns=schemas.DETECTIONS.names).assign(mask=None)
            pieces.append(pa.Table.from_pandas(columns, schemas.DETECTIONS, preserve_index=False, safe=False))
            continue
        wanted, measured = {row.frame: row for row in own.itertuples()}, []
        for frame, pixels in octron.stored_frames(arrays[track], (video.width, video.height), video.frame_count):
            if (row := wanted.get(frame)) and (mask := Mask.trimmed(pixels > 0)):
                (found,) = detection_rows(frame, [Detection(row.label, mask, row.confidence)])
                measured.append(found | {"detection": row.detection})
        pieces.append(pa.Table.from_pylist(measured, schemas.DETECTIONS))
    detections = pa.concat_tables(piece.replace_schema_metadata() for piece in pieces).sort_by("detection")
    known, skipped = project_labels(request.project), about.get("frame_count_analyzed") != about.get("frame_count")
    run = SegmentationRun(
        id=new_id(),
        created=now(),
        model="imported (OCTRON)",
        labels=tuple(known.get(name, Label(name=name)) for name in rows.label.unique()),
        stride=(skipped and math.gcd(*rows.frame.unique().tolist())) or 1,
        settings={"file": path.name},
        version=__version__,
        masks=masks,
    )
    segmentation, numbers = Segmentation(request.project, video, run), detections["detection"].to_numpy()
    for part in range(segmentation.part_count):
        frames = segmentation.part_frames(part)
        first, end = np.searchsorted(numbers, (frames.start * MAX_PER_FRAME, (frames[-1] + 1) * MAX_PER_FRAME))
        segmentation.write_part(part, detections[first:end], [])
    segmentation.save()
    named = rows.track.astype(str).map(metadata.get("individuals", {}))  # Only in folders that were exported from here.
    individuals = named.where(named.notna(), rows.label + "_" + rows.track.astype(str)).set_axis(rows.detection)[
        numbers
    ]
    adopt(segmentation, numbers, pa.array(individuals, pa.string()), run.model)
    message = f"{video.name}: {len(arrays)} tracks, {len(numbers)} rows, {'with' if masks else 'without'} masks."
    return message + (
        f" {empty} rows had empty masks and were left out." if (empty := len(rows) - len(numbers)) else ""
    )


def _annotated_video(request: Request, folder: Path) -> Video:
    """OCTRON names the folder after the end of the video's hash."""
    project, root = request.project, folder.parent
    if found := [video for video in list_videos(project) if video.hash.endswith(folder.name) and video.location]:
        return found[0]
    stated = octron.stated_video_paths(folder)
    places = [
        place for path in stated for place in (root / path, root / "videos" / file_name(path), root / file_name(path))
    ]
    for path in dict.fromkeys([*places, *sorted(root.glob("videos/*")), *sorted(root.glob("*.mp4"))]):
        if path.is_file() and content_hash(path).endswith(folder.name):
            return add_video(project, path, request.fps, request.copy, request.progress)
    if (named := request.named_video()) and named.hash.endswith(folder.name):
        return named
    raise UserError(
        f"Its video{f' ({file_name(stated[0])})' if stated else ''} was not found. Add it, and import again."
    )


def _pieces(mask: Mask) -> list[Mask]:
    """Parts of comparable size. Crumbs go with none."""
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(mask.pixels.astype(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    large = np.flatnonzero(areas >= COMPARABLE * areas.max()) + 1
    return [mask] if len(large) == 1 else [p for n in large if (p := Mask.trimmed(numbers == n, mask.x0, mask.y0))]


def _instances(path: Path, video: Video, split: bool | None) -> Iterator[tuple[int, list[Mask]]]:
    """A frame of zeros may be a reset as well as an absence, so it stays unknown."""
    found = {
        frame: [mask for value in np.unique(pixels[pixels > 0]) if (mask := Mask.trimmed(pixels == value))]
        for frame, pixels in octron.stored_frames(path, (video.width, video.height), video.frame_count)
        if pixels.max() > 0
    }
    apart = {frame: [piece for mask in masks for piece in _pieces(mask)] for frame, masks in found.items()}
    if split is None:
        split = sum(len(apart[frame]) > len(found[frame]) for frame in found) > len(found) / 2
    return iter((apart if split else found).items())


def _import_annotations(request: Request, folder: Path) -> str:
    video, objects = _annotated_video(request, folder), octron.stored_objects(folder)
    masks: dict[int, dict[ObjectKey, Mask | None]] = {}
    for path, (label, suffix) in objects.items():
        request.progress(f"Reading {path.parent.name}")
        split = False if suffix and request.split is None else request.split  # A suffix names one animal.
        frames, name = dict(_instances(path, video, split)), f"{label} {suffix}".strip()
        most = max(map(len, frames.values()), default=0)
        for frame, own in frames.items():
            for at in range(most):
                key = ObjectKey(label, f"{name}_{at + 1}" if most > 1 else name)
                masks.setdefault(frame, {})[key] = own[at] if at < len(own) else None
    return store_masks(request, video, masks)


def import_model(request: Request) -> str:
    from octron_engine.segment.families import load_weights
    from octron_engine.settings import SegmentSettings

    project, digest = request.project, content_hash(request.path)
    if known := [model for model in list_models(project) if model.done and model.record.annotations == digest]:
        return f"{request.path.name} is already the model {known[0].id}."
    network = load_weights(request.path, tuple(project_labels(project).values()), SegmentSettings(device="cpu"))
    return f"{request.path.name} is now the model {_register(project, request.path, digest, network)}."


def _register(project: Project, path: Path, digest: str, network: object) -> str:
    labels, keypoints = network.labels, network.keypoints  # type: ignore[attr-defined]
    model = create_model(
        project,
        "imported",
        **{"labels": labels, "keypoints": keypoints, "masks": not keypoints, "settings": {}},
        **{"split": {"train": (), "val": (), "test": ()}, "annotations": digest, "version": __version__},
    )
    with atomic(model.folder / "weights.pt") as temporary:
        shutil.copyfile(path, temporary)
    nothing = Scores(objects=0, mask_iou=None, precision=None, recall=None, map50=None, map50_95=None)
    note = f"Imported from {path.name}, so it has no scores of its own. The Accuracy page can score it."
    model.finish(
        Report(
            held_out_frames=0,
            overall=nothing,
            by_label={},
            precision_at_recall={},
            confusion=[],
            frames=(),
            notes=(note,),
        )
    )
    return model.id
