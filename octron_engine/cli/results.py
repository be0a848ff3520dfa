"""Commands that work on results: sql, analyse."""

import sys
from functools import partial
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from octron_engine.cli.shared import ConsoleProgress, ProjectPath, Videos, print_table, report
from octron_engine.outcome import attempt
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video, find_video

commands = typer.Typer()
TABLE_ROWS = 1000


@commands.command()
def sql(
    project: ProjectPath,
    query: Annotated[str, Argument(metavar="QUERY", help="A SELECT over the project's views; SHOW TABLES lists them.")],
    format: Annotated[
        Literal["table", "csv"], Option(help=f"A table shows up to {TABLE_ROWS} rows; CSV, all.")
    ] = "table",
) -> None:
    """Query a project's results."""
    from octron_engine.formats.csv_out import write_csv
    from storage import sql

    if format == "csv":
        with sql.stream(Project.open(project), query) as batches:
            write_csv(batches.schema.names, batches, sys.stdout)
        return
    table = sql.query(Project.open(project), query, max_rows=TABLE_ROWS + 1)
    print_table(
        zip(table.column_names, (column.to_pylist() for column in table.slice(0, TABLE_ROWS).columns), strict=True)
    )
    if len(table) > TABLE_ROWS:
        print(f"Only the first {TABLE_ROWS} rows are shown. Use --format csv for all.", file=sys.stderr)


@commands.command()
def analyse(
    project: ProjectPath,
    analysis: Annotated[Literal["regions"], Argument(metavar="ANALYSIS", help="regions: scikit-image properties.")],
    videos: Videos = None,
    properties: Annotated[list[str] | None, Option("--property", help="A region property; repeat for more.")] = None,
) -> None:
    """Measure tracked animals, and store the result as a SQL view."""
    from octron_engine.analysis import regions
    from storage.results import tracked_videos

    opened = Project.open(project)
    chosen = [find_video(opened, name) for name in videos] if videos else tracked_videos(opened)
    if not chosen:
        raise UserError("No video has been tracked yet.")

    def one(video: Video) -> str:
        return ", ".join(regions.measure_regions(opened, video, properties or regions.DEFAULT, ConsoleProgress()))

    report(attempt(video.name, partial(one, video)) for video in chosen)
