"""Commands that look after a project or an installation."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from octron_engine.cli.shared import ConsoleProgress, ProjectPath, Sam
from storage.project import Project

commands = typer.Typer()


@commands.command()
def check(
    project: ProjectPath,
    mend: Annotated[
        bool, Option("--mend", help="Make damaged computed files again, and clear what kills left.")
    ] = False,
    deep: Annotated[bool, Option("--deep", help="Also compare each video with its hash.")] = False,
) -> None:
    """Verify a project, and say how to mend it."""
    from octron_engine.workflows.check import check

    mended, problems = check(Project.open(project), mend, deep, ConsoleProgress())
    for line in [*(f"Mended: {problem.what}" for problem in mended), *problems]:
        print(line)
    if any(problem.mend for problem in problems):
        print("Run this again with --mend to have that done.")
    if not all(problem.harmless for problem in problems):
        raise typer.Exit(1)
    print("The project is sound.")


@commands.command()
def doctor(
    folder: Annotated[Path, Argument(metavar="[FOLDER]", help="Where projects will be kept.")] = Path(),
) -> None:
    """Check this machine: libraries, device, weights, codecs, memory and disk."""
    from octron_engine.workflows.doctor import examine

    states = []
    for state, topic, text in examine(folder):
        print(f"{state:8}{topic:10}{text}", flush=True)
        states.append(state)
    if "problem" in states:
        raise typer.Exit(1)


@commands.command()
def fetch(
    sam: Sam = "tiny",
    yolo: Annotated[
        list[str] | None, Option(metavar="NAME", help="Pretrained YOLO weights, such as yolo11m-seg.")
    ] = None,
    to: Annotated[Path | None, Option(metavar="FOLDER", help="Also copy them here, for an offline machine.")] = None,
) -> None:
    """Download weights ahead of their first use."""
    from octron_engine.workflows.doctor import fetch_weights

    print(*fetch_weights([sam], yolo or [], to, ConsoleProgress()), sep="\n")
    if to:
        print("Copy that folder to the other machine, and name it there in the variable OCTRON_LAB_WEIGHTS.")
