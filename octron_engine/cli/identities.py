"""Commands about identities: arenas, review, edit, evaluate, match, individuals."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from octron_engine.cli.shared import ConsoleProgress, OneVideo, ProjectPath, Videos, open_any, open_tracked, print_table
from octron_engine.track.review import EditAction
from storage.project import Project

commands = typer.Typer()


@commands.command()
def arenas(
    project: ProjectPath,
    file: Annotated[Path, Argument(metavar="FILE.csv", help="arena, then x0,y0,x1,y1 or x,y,radius, and animals.")],
    videos: Videos = None,
) -> None:
    """Say where the dishes or wells are. Each then has its own count, and no identity crosses between them."""
    from octron_engine.formats.arenas import read_arena_file
    from storage import history
    from storage.arenas import save_arenas

    (opened, chosen), found = open_any(project, videos), read_arena_file(file)
    with history.step():
        for video in chosen:
            save_arenas(opened, video, found)
            print(f"{video.name}: {len(found)} arenas. They apply the next time that it is tracked.")


@commands.command()
def edit(
    project: ProjectPath,
    video: OneVideo,
    action: Annotated[EditAction, Argument(metavar="ACTION")],
    names: Annotated[list[str] | None, Argument(metavar="[NAME]...")] = None,
    first: Annotated[int, Option("--from", min=0, help="The first frame.")] = 0,
    last: Annotated[
        int | None, Option("--to", min=0, help="The last frame, for delete, interpolate and confirm.")
    ] = None,
) -> None:
    """Correct tracks: swap A B, split A, merge A INTO, rename A NEW, delete A, interpolate A, confirm A..., undo."""
    from octron_engine.track.review.proofread import edit

    opened, (chosen,) = open_tracked(project, [video])
    print(edit(opened, chosen, action, names or [], first, last))


@commands.command()
def evaluate(
    project: ProjectPath,
    video: OneVideo,
    truth: Annotated[
        Path | None, Option(help="A CSV of frame,individual,x,y; by default the proofread tracks.")
    ] = None,
    bodypart: Annotated[str | None, Option(help="Which of the reference's body parts to use.")] = None,
    radius: Annotated[float | None, Option(help="Pixels within which points match; by default half a body.")] = None,
    compare: Annotated[bool, Option("--compare", help="Also run every tracker on the same detections.")] = False,
) -> None:
    """Score tracks against a reference: HOTA, IDF1, MOTA and identity switches."""
    from octron_engine.formats.long_table import read_reference
    from octron_engine.track.evaluate import COMPARED, evaluate_tracks
    from octron_engine.video.file_pixels import from_file

    opened, (chosen,) = open_tracked(project, [video])
    reference = read_reference(truth, bodypart, from_file(opened, chosen)) if truth else None
    table = evaluate_tracks(opened, chosen, reference, radius, COMPARED * compare, ConsoleProgress())
    print_table(table.round(4).items())


@commands.command()
def match(
    project: ProjectPath,
    video: OneVideo,
    reference: Annotated[str, Argument(metavar="REFERENCE", help="The video whose names are to be matched.")],
) -> None:
    """Suggest which animals of a video are which of another. Accept a match with `edit ... rename`."""
    from octron_engine.track.match import suggest_matches

    opened, chosen = open_tracked(project, [video, reference])
    found = suggest_matches(opened, chosen[0], chosen[-1], ConsoleProgress())  # One video, if it was named twice.
    columns = "individual", "reference", "similarity", "margin"
    print_table((name, [getattr(one, name) for one in found]) for name in columns)


@commands.command()
def individuals(
    project: ProjectPath,
    file: Annotated[Path, Argument(metavar="FILE.csv", help="individual, and any other columns, such as sex.")],
) -> None:
    """Record metadata of named animals, for the `individuals` view."""
    from octron_engine.track.individuals import import_individuals

    print(f"Recorded {import_individuals(Project.open(project), file)} individuals.")
