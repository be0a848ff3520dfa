"""Commands that look after a project or an installation."""

from typing import Annotated

import typer
from typer import Option

from octron_engine.cli.shared import ConsoleProgress, ProjectPath
from storage.project import Project

commands = typer.Typer()


@commands.command()
def check(
    project: ProjectPath,
    mend: Annotated[
        bool, Option("--mend", help="Set damaged computed files aside, and make again what can be.")
    ] = False,
    deep: Annotated[bool, Option("--deep", help="Also compare each video with its hash.")] = False,
) -> None:
    """Verify a project, and say how to mend it."""
    from octron_engine.check import check

    mended, problems = check(Project.open(project), mend, deep, ConsoleProgress())
    for line in [*(f"Mended: {problem.what}" for problem in mended), *problems]:
        print(line)
    if any(problem.mend for problem in problems):
        print("Run this again with --mend to have that done.")
    if problems:
        raise typer.Exit(1)
    print("The project is sound.")
