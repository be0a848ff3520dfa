"""The formats that can be exported. Writers are only named here, so that listing the formats loads nothing."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Format:
    """`writer` is a `module:function` of this package. It fills a file, or a folder if there is no `suffix`.

    It takes (request, video, path) if it is `per_video`, and otherwise (request, path). With `or_folder`, that path may
    also be a folder. A `flat` format has no place for 3D coordinates. `options` are the settings that it reads.
    """

    about: str
    suffix: str
    writer: str
    per_video: bool = False
    or_folder: bool = False
    flat: bool = False
    of: Literal["tracks", "anything"] = "tracks"
    options: tuple[str, ...] = ()


def _tidy(suffix: str, function: str) -> Format:
    writer = f"exchange.to_tables:{function}"
    return Format("Tidy tables", suffix, writer, or_folder=True, of="anything", options=("table",))


def _film(
    about: str, suffix: str, function: str, *options: str, of: Literal["tracks", "anything"] = "tracks"
) -> Format:
    return Format(about, suffix, f"exchange.films:{function}", per_video=True, flat=True, of=of, options=options)


_DRAWN = ("start_s", "stop_s", "masks", "names", "trail_s", "midlines")
FORMATS = {
    "csv": _tidy(".csv", "csv"),
    "parquet": _tidy(".parquet", "parquet"),
    "mot": Format("MOTChallenge boxes", ".txt", "exchange.to_tools:mot", per_video=True, flat=True),
    "deeplabcut": Format("DeepLabCut CSV", ".csv", "exchange.to_tools:deeplabcut", per_video=True),
    "sleap": Format("SLEAP predictions", ".slp", "exchange.to_tools:sleap", per_video=True, flat=True),
    "nwb": Format("NWB pose estimation", ".nwb", "exchange.to_tools:nwb", per_video=True, flat=True),
    "netcdf": Format("A dataset for the movement package", ".nc", "exchange.to_tools:netcdf", per_video=True),
    "boris": Format("Events as a BORIS project", ".boris", "exchange.to_tools:boris", of="anything"),
    "octron": Format("OCTRON prediction folders", "", "exchange.to_octron:predictions", flat=True),
    "octron-annotations": Format("An OCTRON project", "", "exchange.to_octron:annotations", of="anything"),
    "coco": Format("Annotated frames, with run-length masks", "", "exchange.to_datasets:coco_set", of="anything"),
    "yolo": Format("Annotated frames, with outlines", "", "exchange.to_datasets:yolo_set", of="anything"),
    "overlay": _film("The video with results drawn on it", ".mp4", "overlay", *_DRAWN),
    "gif": _film("A short overlay", ".gif", "gif", *_DRAWN),
    "clips": _film("A clip centred on each animal", "", "animal_clips", "start_s", "stop_s", "derotate"),
    "event-clips": _film("A clip of each event", "", "event_clips", "behavior", "padding_s", *_DRAWN, of="anything"),
    "bundle": Format("All results, to open without the videos", ".zip", "exchange.to_tools:bundle", of="anything"),
}
ALIASES = {"dlc": "deeplabcut", "slp": "sleap", "movement": "netcdf", "motchallenge": "mot", "mp4": "overlay"}
