"""OCTRON's annotations, models and predictions, in and out. A folder that is imported is only ever read."""

import logging
import math
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pyarrow as pa

from octron_engine import __version__
from octron_engine.core.outcome import attempt, summarised
from octron_engine.core.resizing import Resizing
from octron_engine.exchange.export_request import ExportRequest, seen
from octron_engine.exchange.import_request import ImportRequest, ImportResult
from octron_engine.exchange.labels import store_masks
from octron_engine.exchange.octron_tables import MODEL, EarlierTracks, tracks_to_join
from octron_engine.exchange.poses import REPLACED, recording_for
from octron_engine.formats import octron
from octron_engine.formats.poses import frame_numbers
from octron_engine.models.protocol import Detection
from octron_engine.segment.inference import ModelChoice, detection_rows
from octron_engine.segment.metrics import evaluate
from octron_engine.settings import SegmentSettings
from octron_engine.track.adopt import store_tracks
from octron_engine.trajectories.loader import body_masks
from octron_engine.video.file_pixels import from_file
from storage import history, results, schemas
from storage.annotations import Annotations, Entry, project_labels
from storage.detections import MAX_PER_FRAME, Segmentation
from storage.errors import UserError
from storage.files import atomic, file_name
from storage.labels import Label, ObjectKey
from storage.masks import Mask
from storage.models import create_model, list_models
from storage.project import Project
from storage.videos import Video, content_hash, find_video, list_videos, locate

log = logging.getLogger(__name__)
COMPARABLE = 0.25  # A piece of a mask this large, beside its largest, may be another animal.


def import_folder(request: ImportRequest) -> ImportResult:
    """A project, one prediction folder, or a folder of those. What is refused is reported, and the rest go on."""
    root, predictions = request.path, octron.prediction_folders(request.path)
    if request.video and len(predictions) > 1:
        stem = Path(file_name(request.video)).stem
        if not (predictions := [folder for folder in predictions if folder.name.rpartition("_")[0] == stem]):
            raise UserError(f"{root.name} has no prediction folder for {request.video}.")
    steps = [(folder, import_annotations) for folder in octron.annotation_folders(root)]
    if weights := octron.weights_file(root):
        steps.append((weights, import_model))
    if request.purpose == "results":
        steps += [(folder, import_tracks) for folder in predictions]
    if not steps:
        raise UserError(f"{root.name} holds predictions, which can be imported as results only.")
    outcomes = [attempt(path.name, partial(step, replace(request, path=path))) for path, step in steps]
    return replace(ImportResult.combined([own.result for own in outcomes if own.result]), message=summarised(outcomes))


def import_model(request: ImportRequest) -> ImportResult:
    """An Ultralytics checkpoint, such as OCTRON trains, as a model of the project."""
    project, path, digest = request.project, request.path, content_hash(request.path)
    if known := [model for model in list_models(project) if model.done and model.record.annotations == digest]:
        return ImportResult(f"{path.name} is already the model {known[0].id}.")
    choice = ModelChoice(project, SegmentSettings(weights=path, device="cpu"), compile=False)
    model = create_model(
        project,
        "imported",
        labels=choice.labels,
        keypoints=choice.keypoints,
        masks=choice.masks,
        settings={},
        split={"train": (), "val": (), "test": ()},
        annotations=digest,
        version=__version__,
    )
    with atomic(model.folder / "weights.pt") as temporary:
        shutil.copyfile(path, temporary)
    note = f"Imported from {path.name}, so it has no scores of its own. The Accuracy page can score it."
    with history.recording(project, "model", f"Added the model {model.id}", path=model.folder):
        model.finish(evaluate([], []).model_copy(update={"confusion": [], "notes": (note,)}))
    return ImportResult(f"{path.name} is now the model {model.id}.", counts={"models": 1})


def import_annotations(request: ImportRequest) -> ImportResult:
    video = _annotated_video(request)
    masks: dict[int, dict[ObjectKey, Mask | None]] = {}
    for path, (label, suffix) in octron.stored_objects(request.path).items():
        request.progress(f"Reading {path.parent.name}")
        split = False if suffix and request.split is None else request.split  # A suffix names one animal.
        frames, name = _instances(request.project, path, video, split), f"{label} {suffix}".strip()
        most = max(map(len, frames.values()), default=0)
        for frame, own in frames.items():
            for at in range(most):
                key = ObjectKey(label, f"{name}_{at + 1}" if most > 1 else name)
                masks.setdefault(frame, {})[key] = own[at] if at < len(own) else None
    return store_masks(request, video, masks)


def _annotated_video(request: ImportRequest) -> Video:
    """OCTRON names the folder after the end of the video's hash."""
    root, ending = request.path.parent, request.path.name
    if found := [video for video in list_videos(request.project) if video.hash.endswith(ending) and video.location]:
        return found[0]
    stated, places = octron.stated_video_paths(request.path), list[Path]()
    for name in stated:
        places += [root / name, root / "videos" / file_name(name), root / file_name(name)]
    for path in dict.fromkeys([*places, *sorted(root.glob("videos/*")), *sorted(root.glob("*.mp4"))]):
        if path.is_file() and content_hash(path).endswith(ending):
            return request.add_video(path)
    if (named := request.named_video()) and named.hash.endswith(ending):
        return named
    which = f" ({file_name(stated[0])})" if stated else ""
    raise UserError(f"Its video{which} was not found. Add it, and import again.")


def _square(pixels: np.ndarray, video: Video) -> Mask | None:
    """The mask of a whole frame of flags, in the video's square pixels."""
    stretch = Resizing((pixels.shape[1], pixels.shape[0]), (video.width, video.height))
    return stretch.mask(mask) if (mask := Mask.trimmed(pixels)) else None


def _instances(project: Project, path: Path, video: Video, split: bool | None) -> dict[int, list[Mask]]:
    """A frame of zeros may be a reset as well as an absence, so it stays unknown."""
    whole = {
        frame: [mask for value in np.unique(pixels[pixels > 0]) if (mask := _square(pixels == value, video))]
        for frame, pixels in octron.stored_frames(path, video, from_file(project, video).source)
        if pixels.max() > 0
    }
    apart = {frame: [piece for mask in masks for piece in _pieces(mask)] for frame, masks in whole.items()}
    if split is None:
        split = sum(len(apart[frame]) > len(whole[frame]) for frame in whole) > len(whole) / 2
        log.info("The masks of %s are %s", path.parent.name, "mostly in pieces, so split" if split else "kept whole")
    return apart if split else whole


def _pieces(mask: Mask) -> list[Mask]:
    """Parts of comparable size. Crumbs go with none."""
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(mask.pixels.astype(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    large = np.flatnonzero(areas >= COMPARABLE * areas.max()) + 1
    if len(large) == 1:
        return [mask]
    return [piece for number in large if (piece := Mask.trimmed(numbers == number, mask.x0, mask.y0))]


def import_tracks(request: ImportRequest) -> ImportResult:
    """One video's predictions: a folder, or a lone table. Where there are masks, everything is measured again."""
    project, path, file = request.project, request.path, octron.read_predictions(request.path)
    frame_numbers(file.rows.frame.to_numpy(float), path.name, 1)
    joined = partial(tracks_to_join, project, path, set(file.rows.individual))
    video = _predicted_video(request, file, joined)
    with results.steady(project, video):
        if not (earlier := joined(video)):
            request.ask_before_replacing(video)
        return _store_tracks(request, file, video, earlier or EarlierTracks())


def _store_tracks(
    request: ImportRequest, file: octron.PredictionFolder, video: Video, earlier: EarlierTracks
) -> ImportResult:
    project, path, frames = request.project, request.path, file.rows.frame.astype(int)
    rank = file.rows.groupby("frame").cumcount() + earlier.counts_in(frames)
    if rank.max() >= MAX_PER_FRAME:
        raise UserError(f"{path.name} has more than {MAX_PER_FRAME} objects in a frame, which is the limit.")
    rows = file.rows.assign(detection=frames * MAX_PER_FRAME + rank, individual=earlier.free(file.rows.individual))
    tracks = rows.track.unique()
    masks = any(octron.mask_array(path, track).is_dir() for track in tracks)
    stretch = Resizing(file.size, (video.width, video.height))
    found = _measured(request, video, rows) if masks else _as_stated(rows, stretch)
    owners = pa.array(rows.set_index("detection").individual.loc[found["detection"].to_numpy()], pa.string())
    detections = pa.concat_tables([found.append_column("individual", owners), earlier.rows]).sort_by("detection")
    numbers = detections["detection"].to_numpy()

    def rows_in(span: slice) -> pa.Table:
        first, end = np.searchsorted(numbers, (span.start * MAX_PER_FRAME, span.stop * MAX_PER_FRAME))
        return detections[first:end]

    replaced, empty, known = results.current_run(project, video), len(rows) - len(found), project_labels(project)
    labels = tuple(known.get(name, Label(name=name)) for name in dict.fromkeys([*earlier.labels, *rows.label.unique()]))
    source = {"model": MODEL, "settings": {"file": ", ".join(filter(None, [earlier.files, path.name]))}}
    stride = math.gcd(file.stride, earlier.stride)
    store_tracks(project, video, rows_in, earlier.edits, labels=labels, stride=stride, masks=masks, **source)
    before = f"They join those from {earlier.files}." if earlier.files else REPLACED if replaced else ""
    notes = f"{empty} rows had empty masks and were left out." if empty else "", before
    message = f"{video.name}: {len(tracks)} tracks, {len(found)} rows, {'with' if masks else 'without'} masks."
    return ImportResult(message, (video,), {"individuals": len(tracks), "detections": len(found)}).noting(*notes)


def _predicted_video(
    request: ImportRequest, file: octron.PredictionFolder, adds_to: Callable[[Video], object]
) -> Video:
    source, (width, height), frames = request.path.name, file.size, int(file.rows.frame.max()) + 1
    if not request.video and (beside := _video_beside(request, file.video)):
        request = replace(request, video=beside.name)
    video = recording_for(request, file.video, frames, file.size, file.fps, file.frame_count, adds_to)
    if file.size not in ((video.width, video.height), from_file(request.project, video).source):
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


def _as_stated(rows: pd.DataFrame, stretch: Resizing) -> pa.Table:
    columns = stretch.measures(rows.reindex(columns=schemas.DETECTIONS.names)).assign(mask=None)
    table = pa.Table.from_pandas(columns, schemas.DETECTIONS, preserve_index=False, safe=False)
    return table.replace_schema_metadata()


def _measured(request: ImportRequest, video: Video, rows: pd.DataFrame) -> pa.Table:
    tables, tracks, own_size = list[pa.Table](), rows.groupby("track"), from_file(request.project, video).source
    for track, own in tracks:
        request.progress(f"Reading {request.path.name}", len(tables), tracks.ngroups)
        array, wanted = octron.mask_array(request.path, track), {row.frame: row for row in own.itertuples()}
        measured = []
        for frame, pixels in octron.stored_frames(array, video, own_size):
            if (row := wanted.get(frame)) and (mask := _square(pixels > 0, video)):
                (found,) = detection_rows(frame, [Detection(row.label, mask, row.confidence)])
                measured.append(found | {"detection": row.detection})
        tables.append(pa.Table.from_pylist(measured, schemas.DETECTIONS))
    return pa.concat_tables(tables)


def export_predictions(request: ExportRequest, root: Path) -> None:
    for video, name in zip(request.videos, octron.folder_names(request.videos), strict=True):
        trajectories = seen(request.project, video)
        rows = trajectories.tracks.astype({"individual": str, "label": str, "detection": "int64"})
        segmentation, back = trajectories.segmentation, from_file(request.project, video).back
        masks = partial(_file_masks, segmentation, back)
        octron.write_predictions(
            root / name, _as_file(video, back), segmentation.run, back.measures(rows), masks, request.progress
        )


def _as_file(video: Video, back: Resizing) -> Video:
    """The video at the size that OCTRON reads it in."""
    return video.model_copy(update={"width": back.target[0], "height": back.target[1]})


def _file_masks(segmentation: Segmentation, back: Resizing, rows: pd.DataFrame) -> Iterator[Mask]:
    return map(back.mask, body_masks(segmentation, rows))


def export_annotations(request: ExportRequest, root: Path) -> None:
    """A project folder that OCTRON can train from. It links to the videos where they are."""
    if not (annotated := [own for video in request.videos if (own := Annotations(request.project, video)).entries()]):
        raise UserError("No video has masks to export.")
    for own in annotated:
        known = [entry for entry in own.entries() if entry.state in ("mask", "absent")]
        back = from_file(request.project, own.video).back
        objects = {item: _masks(own, known, key, back) for key, item in own.objects.items()}
        file = locate(request.project, own.video).resolve()
        octron.write_annotations(root, _as_file(own.video, back), file, objects, request.progress)


def _masks(annotations: Annotations, entries: list[Entry], key: ObjectKey, back: Resizing) -> octron.Masks:
    masks = ((entry.frame, annotations.mask(entry)) for entry in entries if entry.key == key)
    return ((frame, mask and back.mask(mask)) for frame, mask in masks)
