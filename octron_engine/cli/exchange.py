"""Commands for other tools' files, and for the keypoints that they bring."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from octron_engine.cli.shared import ConsoleProgress, ProjectPath, Replace, Videos, asking, pairs, print_table
from octron_engine.exchange.registry import FORMATS
from storage.project import Project
from storage.videos import find_video

commands = typer.Typer()


@commands.command("import")
def import_(
    project: ProjectPath,
    path: Annotated[Path, Argument(metavar="PATH", help="A file or folder from another tool.")],
    video: Annotated[str | None, Option(help="Its video: a path, a name in the project, or a new name.")] = None,
    fps: Annotated[float | None, Option(help="The frame rate, if the video is not at hand.")] = None,
    purpose: Annotated[
        Literal["results", "annotations"], Option("--as", help="Tracks to analyse, or labels to train on.")
    ] = "results",
    observation: Annotated[str | None, Option(help="BORIS: the observation, if a video has several.")] = None,
    min_confidence: Annotated[float, Option(min=0, max=1, help="Leave out keypoints whose likelihood is lower.")] = 0,
    split: Annotated[
        bool | None, Option(help="OCTRON: take a mask's pieces as animals; by default if most have several.")
    ] = None,
    replace: Replace = False,
) -> None:
    """Import from OCTRON, DeepLabCut, Lightning Pose, Anipose, SLEAP, BORIS, COCO or YOLO."""
    from octron_engine.exchange.imports import import_path

    options = video, fps, purpose, observation, min_confidence, split, ConsoleProgress()
    print(asking(partial(import_path, Project.open(project), path, *options), replace))


@commands.command()
def export(
    project: ProjectPath,
    format: Annotated[str, Option(metavar="NAME", help=f"One of: {', '.join(FORMATS)}.")],
    out: Annotated[Path, Option(metavar="PATH", help="A file, or a new folder for several.")],
    video: Annotated[list[str] | None, Option(help="Only this video; may be repeated.")] = None,
    option: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Such as table=keypoints, stop_s=20 or derotate=true."),
    ] = None,
) -> None:
    """Write results, annotations or videos for use elsewhere."""
    from octron_engine.exchange.bundle import open_project_or_bundle
    from octron_engine.exchange.exports import ExportSettings, export

    opened = open_project_or_bundle(project)
    settings = ExportSettings(**pairs(option, "--set"))
    videos = [find_video(opened, name) for name in video or ()] or None
    omissions: list[str] = []
    print(f"Wrote {export(opened, format, out, videos, settings, ConsoleProgress(), omissions.append)}")
    for omission in omissions:
        typer.echo(f"Warning: {omission}", err=True)


@commands.command()
def keypoints(
    project: ProjectPath,
    videos: Videos = None,
    fill: Annotated[Literal["time", "knn", "none"] | None, Option(help="Fill gaps this way, or stop filling.")] = None,
    longest: Annotated[float, Option(help="time: the longest gap to fill, in seconds.")] = 0.5,
    neighbours: Annotated[int, Option(help="knn: how many similar frames to average.")] = 5,
) -> None:
    """Check each keypoint's and video's mean likelihood, or fill gaps in keypoints."""
    from octron_engine.tables.likelihoods import likelihoods, posed_videos
    from storage.setups import update_setups

    opened = Project.open(project)
    chosen = posed_videos(opened, [find_video(opened, name) for name in videos or ()])
    if fill:
        gaps = None if fill == "none" else {"method": fill, "longest_s": longest, "neighbours": neighbours}
        update_setups(opened, {video: {"gaps": gaps} for video in chosen})
    print_table(likelihoods(opened, chosen).items())
