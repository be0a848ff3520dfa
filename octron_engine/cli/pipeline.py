"""Commands from an empty folder to tracks: new, add, annotate, train, track."""

import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel
from typer import Argument, Option

from octron_engine.cli.shared import (
    ConsoleProgress,
    Device,
    OneVideo,
    ProjectPath,
    Replace,
    Sam,
    Videos,
    asking,
    pairs,
    report,
)
from octron_engine.models.families import FAMILIES
from octron_engine.settings import (
    KEYPOINT_CUTOFF,
    AnnotateSettings,
    Direction,
    Method,
    Task,
    TrackSettings,
    TrainSettings,
)
from storage.project import Project
from storage.videos import find_video

commands = typer.Typer()
ANNOTATE, TRAIN, TRACK = AnnotateSettings(), TrainSettings(), TrackSettings()
SAM, SEGMENT, LINK = ANNOTATE.sam, TRACK.segment, TRACK.link


def _option(settings: BaseModel, field: str, *names: str) -> Any:
    return Option(*names, help=f"{type(settings).model_fields[field].description}.")


def _options(arguments: Mapping[str, object], *others: str) -> dict[str, object]:
    """A command's `locals()`, taken before it has any of its own, less the arguments that are not settings."""
    return {name: value for name, value in arguments.items() if name not in others}


EPOCHS = ", ".join(f"{family.epochs} ({name})" for name, family in FAMILIES.items())
SamFolder = Annotated[Path | None, _option(SAM, "folder")]


@commands.command()
def new(project: ProjectPath) -> None:
    """Create a project folder."""
    print(f"Created {Project.create(project).root}")


@commands.command()
def add(
    project: ProjectPath,
    videos: Annotated[
        list[Path], Argument(metavar="VIDEO...", help="Videos, TIFF stacks, folders of those, or folders of frames.")
    ],
    fps: Annotated[float | None, Option(help="The true frame rate, if the file's is wrong or missing.")] = None,
    copy: Annotated[bool, Option("--copy", help="Copy the files into the project instead of linking.")] = False,
) -> None:
    """Add videos to a project, or relink ones that have moved."""
    from octron_engine.video.add import add_videos

    report(add_videos(Project.open(project), videos, fps, copy, ConsoleProgress()))


@commands.command()
def annotate(
    project: ProjectPath,
    video: OneVideo,
    prompts: Annotated[Path, Option(help="A CSV of frame,label,individual with x0,y0,x1,y1 or x,y,positive.")],
    frames: Annotated[int | None, _option(ANNOTATE, "frames")] = ANNOTATE.frames,
    stride: Annotated[int | None, _option(ANNOTATE, "stride")] = ANNOTATE.stride,
    direction: Direction = ANNOTATE.direction,
    sam: Sam = SAM.size,
    sam_folder: SamFolder = SAM.folder,
    device: Device = SAM.device,
) -> None:
    """Turn boxes or points into masks with SAM 2, and propagate them."""
    settings = AnnotateSettings.of(**_options(locals(), "project", "video", "prompts"))
    from octron_engine.formats.prompts import read_prompts

    found, prompted = find_video(opened := Project.open(project), video), read_prompts(prompts)
    from octron_engine.annotate.annotate import annotate

    print(annotate(opened, found, prompted, settings, ConsoleProgress()))


@commands.command()
def train(
    project: ProjectPath,
    model: Annotated[str, Option(help=f"One of: {', '.join(FAMILIES)}.")] = TRAIN.model,
    task: Annotated[Task, _option(TRAIN, "task")] = TRAIN.task,
    epochs: Annotated[int | None, Option(help=f"By default {EPOCHS}.")] = TRAIN.epochs,
    resume: Annotated[bool, Option("--resume", help="Continue the latest interrupted training.")] = False,
    max_frames: Annotated[int | None, _option(TRAIN, "max_frames")] = TRAIN.max_frames,
    prune: Annotated[bool, _option(TRAIN, "prune")] = TRAIN.prune,
    watershed: Annotated[bool, _option(TRAIN, "watershed")] = TRAIN.watershed,
    second_round: Annotated[bool, _option(TRAIN, "second_round")] = TRAIN.second_round,
    image_size: Annotated[int, Option("--image-size", "--imgsz", help="YOLO: 640 or 1024.")] = TRAIN.image_size,
    patience: Annotated[int, _option(TRAIN, "patience")] = TRAIN.patience,
    save_period: Annotated[int, _option(TRAIN, "save_period")] = TRAIN.save_period,
    weights: Annotated[Path | None, _option(TRAIN, "weights")] = TRAIN.weights,
    scratch: Annotated[bool, _option(TRAIN, "scratch", "--scratch")] = TRAIN.scratch,
    cutoff: Annotated[
        float, Option(min=0, max=1, help="Pose: the confidence cut-off in the table of errors.")
    ] = KEYPOINT_CUTOFF,
    seed: int = TRAIN.seed,
    sam: Sam = SAM.size,
    sam_folder: SamFolder = SAM.folder,
    device: Device = TRAIN.device,
) -> None:
    """Train a model on the project's annotations, and score it on held-out frames."""
    model = FAMILIES.name_of(model)
    settings, opened = TrainSettings.of(**_options(locals(), "project", "resume", "cutoff")), Project.open(project)
    from octron_engine.segment.train import resume_training, train

    progress = ConsoleProgress()
    print((resume_training(opened, None, progress) if resume else train(opened, settings, progress)).summary(cutoff))


@commands.command()
def track(
    project: ProjectPath,
    videos: Videos = None,
    animals: Annotated[
        list[str] | None,
        Option(
            metavar="N|KIND=N|unknown",
            help="How many animals (in each arena, if any); repeat for each kind. By default each video's last count.",
        ),
    ] = None,
    tracker: Annotated[
        str, Option(help="Such as identity, motion or bytetrack. A wrong name lists them all.")
    ] = LINK.tracker,
    option: Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="A setting of the tracker.")] = None,
    appearance: Annotated[bool, _option(LINK, "appearance")] = LINK.appearance,
    osnet: Annotated[Path | None, _option(LINK, "osnet")] = LINK.osnet,
    model: Annotated[str | None, _option(SEGMENT, "model")] = SEGMENT.model,
    weights: Annotated[Path | None, _option(SEGMENT, "weights")] = SEGMENT.weights,
    confidence: Annotated[float, _option(SEGMENT, "confidence")] = SEGMENT.confidence,
    nms_iou: Annotated[float, _option(SEGMENT, "nms_iou")] = SEGMENT.nms_iou,
    opening: Annotated[int, _option(SEGMENT, "opening")] = SEGMENT.opening,
    skip: Annotated[int, _option(SEGMENT, "skip")] = SEGMENT.skip,
    plain: Annotated[bool, _option(SEGMENT, "plain", "--plain")] = SEGMENT.plain,
    workers: Annotated[int | None, _option(SEGMENT, "workers")] = SEGMENT.workers,
    cluster: Annotated[str | None, _option(TRACK, "cluster")] = None,
    method: Annotated[Method, _option(TRACK, "method")] = TRACK.method,
    budget: Annotated[float | None, _option(TRACK, "budget")] = TRACK.budget,
    sam: Sam = SAM.size,
    sam_folder: SamFolder = SAM.folder,
    device: Device = SEGMENT.device,
    replace: Replace = False,
) -> None:
    """Segment videos and link the masks into individuals. Stored masks are reused, so another tracker is quick.

    Videos that are finished are left as they are, unless you name them or give other settings.
    """
    given = _options(locals(), "project", "videos", "option", "replace") | {"animals": _counts(animals or [])}
    settings, opened = TrackSettings.of(**given, options=pairs(option, "--set")), Project.open(project)
    chosen = [find_video(opened, name) for name in videos] if videos else None
    from octron_engine.track.track import track

    # A script has nobody to ask, and loses nothing: its edits are carried over, and the history keeps the tracks.
    report(asking(partial(track, opened, chosen, settings, ConsoleProgress()), replace or not sys.stdin.isatty()))


def _counts(items: list[str]) -> Any:
    if items == ["unknown"]:
        return {}
    return items[0] if len(items) == 1 and "=" not in items[0] else pairs(items, "--animals") or None
