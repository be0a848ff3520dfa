"""Commands for several cameras: cameras, reconstruct."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from octron_engine.cli.shared import ConsoleProgress, ProjectPath, Replace, asking, print_table, report
from storage.errors import UserError
from storage.project import Project
from storage.videos import find_video

if TYPE_CHECKING:
    from storage.cameras import Reconstruction

commands = typer.Typer()


def _show(trial: str, made: "Reconstruction") -> None:
    print(f"{trial}: {made}")
    errors = [
        {"view": v.video, "camera": v.camera or "", "median_px": v.median_px and round(v.median_px, 2)}
        | {"status": "used" if v.used else "faulty"}
        for v in made.errors
    ]
    for rows in (errors, [match.model_dump() for match in made.matches]):
        print()
        print_table((column, [row[column] for row in rows]) for column in rows[0])


@commands.command()
def cameras(
    project: ProjectPath,
    trial: Annotated[str, Argument(metavar="TRIAL", help="A name for the 3D recording.")],
    views: Annotated[list[str], Argument(metavar="VIEW...", help="Tracked videos: top then front, unless calibrated.")],
    calibration: Annotated[Path | None, Option(metavar="FILE.toml", help="Triangulate, by Anipose's file.")] = None,
    offset: Annotated[list[str] | None, Option(metavar="VIEW=SECONDS", help="When it shows a shared moment.")] = None,
    crop: Annotated[list[str] | None, Option(metavar="VIEW=X0,Y0,X1,Y1", help="This trial's tank.")] = None,
    camera: Annotated[list[str] | None, Option(metavar="VIEW=NAME", help="If the view's name does not say.")] = None,
    keypoint: Annotated[list[str] | None, Option(metavar="VIEW=OLD:NEW", help="Rename one to match.")] = None,
    scale: Annotated[Literal["auto", "setup", "crops", "axis"], Option(help="Matches top and front.")] = "auto",
    mm_per_unit: Annotated[float | None, Option(help="1 for a calibration in mm, 1000 for one in metres.")] = None,
    min_confidence: Annotated[float, Option(help="Ignore keypoints that are less sure.")] = 0,
    max_error: Annotated[float | None, Option(metavar="PX", help="The most median error that a view may have.")] = None,
    replace: Replace = False,
) -> None:
    """Group the views of one trial and make them into 3D: match the animals, and leave out a faulty camera."""
    from octron_engine.formats.anipose import read_calibration
    from octron_engine.multiview.reconstruct import camera_group, reconstruct

    opened = Project.open(project)
    own: list[dict[str, Any]] = [{"video": find_video(opened, view).name, "keypoints": {}} for view in views]
    for flag, items in (("offset", offset), ("crop", crop), ("camera", camera), ("keypoint", keypoint)):
        for item in items or ():
            name, equals, value = item.rpartition("=")
            name = find_video(opened, name).name if equals else ""
            if not (chosen := [view for view in own if view["video"] == name]):
                raise UserError(f"--{flag} expects one of the views, then = and a value; got {item}.")
            if flag == "keypoint":
                old, _, new = value.partition(":")
                chosen[0]["keypoints"][old] = new
            else:
                chosen[0]["offset_s" if flag == "offset" else flag] = value.split(",") if flag == "crop" else value
    group = camera_group(
        name=trial,
        views=own,
        calibration=read_calibration(calibration) if calibration else (),
        scale=scale,
        mm_per_unit=mm_per_unit,
        min_confidence=min_confidence,
        max_error_px=max_error,
    )
    _show(trial, asking(partial(reconstruct, opened, group, ConsoleProgress()), replace))


@commands.command()
def reconstruct(
    project: ProjectPath,
    trials: Annotated[list[str] | None, Argument(metavar="[TRIAL]...", help="By default, those out of date.")] = None,
    replace: Replace = False,
) -> None:
    """Make trials' 3D again, after their views were corrected or tracked again."""
    from octron_engine.multiview.reconstruct import reconstruct_again

    outcomes = list(reconstruct_again(Project.open(project), trials or (), ConsoleProgress(), replace))
    if not outcomes:
        print("No 3D result is out of date.")
    for outcome in outcomes:
        if outcome.result:
            _show(outcome.name, outcome.result)
    report(outcome for outcome in outcomes if outcome.failed)
