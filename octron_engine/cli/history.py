"""Commands that remove things from a project, list what has changed, and restore it."""

from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from octron_engine.cli.shared import ProjectPath, Replace, asking
from storage.project import Project

commands = typer.Typer()


def _repeated(metavar: str, what: str) -> typer.models.OptionInfo:
    return Option(metavar=metavar, help=f"{what}; may be repeated.")


@commands.command()
def remove(
    project: ProjectPath,
    videos: Annotated[list[str] | None, Argument(metavar="[VIDEO]...", help="Videos or 3D trials.")] = None,
    model: Annotated[list[str] | None, _repeated("ID", "A model, whose tracks stay")] = None,
    annotator: Annotated[list[str] | None, _repeated("NAME", "An annotator, with their paintings")] = None,
    name: Annotated[list[str] | None, _repeated("NAME", "An animal's lasting name, with its metadata")] = None,
) -> None:
    """Remove videos, 3D trials, models, annotators or names. They can be restored, and linked files are not touched."""
    from octron_engine.workflows.remove import remove

    print(remove(Project.open(project), videos or (), model or (), annotator or (), name or ()))


@commands.command()
def history(
    project: ProjectPath,
    video: Annotated[str | None, Option(metavar="NAME", help="Only the steps that changed this video.")] = None,
    last: Annotated[int | None, Option(min=1, help="Only this many of the newest steps.")] = None,
) -> None:
    """List what was added, replaced and removed, by whom and when, newest first."""
    from octron_engine.workflows.restore import list_steps

    steps = [step for step in list_steps(Project.open(project)) if step.concerns(video)]
    print("\n".join(map(str, steps[:last])) or "The history has no such steps.")


@commands.command()
def restore(
    project: ProjectPath,
    step: Annotated[str, Argument(metavar="STEP", help="A step, as `history` names it.")],
    replace: Replace = False,
) -> None:
    """Take a step back: restore what it replaced or removed. That is a step too, and can be taken back."""
    from octron_engine.workflows.restore import restore

    print(asking(partial(restore, Project.open(project), step), replace))
