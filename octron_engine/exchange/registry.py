"""The formats that can be exported and imported. Their code is only named here, so listing them loads nothing."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from octron_engine.core.registry import Lazy, Registry
from octron_engine.formats.names import TABLES


@dataclass(frozen=True)
class ExportFormat:
    """`write` fills a file, or a folder if there is no `suffix`."""

    about: str
    suffix: str
    write: Lazy  # Takes (request, video, path) if it is `per_video`, and otherwise (request, path).
    per_video: bool = False
    or_folder: bool = False  # The path may also be a folder.
    flat: bool = False  # It has no place for 3D coordinates.
    needs_tracks: bool = True
    whole_project: bool = False
    options: tuple[str, ...] = ()  # The settings that it reads.


@dataclass(frozen=True)
class Importer:
    """It takes a file that has one of the `suffixes`, if there are any, and a path that it `recognises`, if given."""

    about: str
    run: Lazy  # Takes the request, and gives an ImportResult.
    recognises: Lazy | None
    suffixes: tuple[str, ...]
    labels: Lazy | None = None  # Takes the place of `run` when the file is imported as annotations.
    results_only: bool = False


def _format(about: str, suffix: str, writer: str, **traits: Any) -> ExportFormat:
    return ExportFormat(about, suffix, Lazy(f"exchange.{writer}"), **traits)


def _importer(about: str, run: str, recognises: str = "", suffixes: tuple[str, ...] = (), **traits: Any) -> Importer:
    looks = Lazy(f"formats.{recognises}") if recognises else None
    return Importer(about, Lazy(f"exchange.{run}"), looks, suffixes, **traits)


_DRAWN = ("start_s", "stop_s", "masks", "names", "trail_s", "midlines")
_CLIPS, _EVENTS = ("start_s", "stop_s", "derotate"), ("behavior", "padding_s", *_DRAWN)
_untracked = partial(_format, needs_tracks=False)
_tidy = partial(_untracked, "Tidy tables", writer="to_tables:export_tables", or_folder=True, options=("table",))
_flat = partial(_format, per_video=True, flat=True)
FORMATS = Registry(
    "format",
    {
        "csv": _tidy(".csv"),
        "parquet": _tidy(".parquet"),
        "mot": _flat("MOTChallenge boxes", ".txt", "poses:export_mot"),
        "deeplabcut": _format("DeepLabCut CSV", ".csv", "poses:export_deeplabcut", per_video=True),
        "sleap": _flat("SLEAP predictions", ".slp", "poses:export_sleap"),
        "nwb": _flat("NWB pose estimation", ".nwb", "poses:export_nwb"),
        "netcdf": _format("A dataset for the movement package", ".nc", "poses:export_netcdf", per_video=True),
        "boris": _untracked("Events as a BORIS project", ".boris", "events:export_boris"),
        "octron": _format("OCTRON prediction folders", "", "octron:export_predictions", flat=True),
        "octron-annotations": _untracked("An OCTRON project", "", "octron:export_annotations"),
        "coco": _untracked("Annotated frames, with run-length masks", "", "labels:export_coco"),
        "yolo": _untracked("Annotated frames, with outlines", "", "labels:export_yolo"),
        "overlay": _flat("The video with results drawn on it", ".mp4", "films:overlay", options=_DRAWN),
        "gif": _flat("A short overlay", ".gif", "films:gif", options=_DRAWN),
        "clips": _flat("A clip centred on each animal", "", "films:animal_clips", options=_CLIPS),
        "event-clips": _flat("A clip of each event", "", "films:event_clips", options=_EVENTS, needs_tracks=False),
        "bundle": _untracked(
            "All results, to open without the videos", ".zip", "to_tables:export_bundle", whole_project=True
        ),
    },
    {"dlc": "deeplabcut", "slp": "sleap", "movement": "netcdf", "motchallenge": "mot", "mp4": "overlay"},
)

_results = partial(_importer, results_only=True)
_keypoints = partial(_importer, labels=Lazy("exchange.keypoint_labels:import_keypoint_labels"))
IMPORTERS = Registry(  # The first that takes a path imports it.
    "importer",
    {
        "octron": _importer("an OCTRON folder", "octron:import_folder", "octron:is_octron_folder"),
        "octron-table": _results("an OCTRON track table", "octron:import_tracks", "octron:header", TABLES),
        "model": _importer("an OCTRON or Ultralytics model", "octron:import_model", suffixes=(".pt",)),
        "coco": _importer("COCO", "labels:import_dataset", suffixes=(".json",)),
        "yolo": _importer("YOLO", "labels:import_dataset", suffixes=(".yaml", ".yml")),
        "dataset": _importer("the folder of a dataset", "labels:import_dataset", "datasets:index_file"),
        "sleap": _results("SLEAP", "poses:import_sleap", "sleap:is_sleap"),
        "deeplabcut": _keypoints("DeepLabCut or Lightning Pose", "poses:import_deeplabcut", "deeplabcut:is_deeplabcut"),
        "anipose": _results("Anipose", "poses:import_anipose", "anipose:header", TABLES),
        "boris": _importer("BORIS", "events:import_boris", "boris:is_boris", (".boris", *TABLES)),
        "table": _keypoints(
            "a table of frame, individual, bodypart, x, y", "poses:import_table", "long_table:header", TABLES
        ),
    },
)
