"""Commands that work on results: setup, analyse, compare, sql, report."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from octron_engine.cli.shared import ConsoleProgress, ProjectPath, Videos, open_any, open_tracked, pairs, print_table
from octron_engine.exchange.bundle import open_project_or_bundle
from storage.errors import UserError
from storage.files import atomic

commands = typer.Typer()
TABLE_ROWS = 1000


@commands.command()
def setup(
    project: ProjectPath,
    videos: Videos = None,
    mm_per_px: Annotated[float | None, Option(help="The scale.")] = None,
    mm_per_unit: Annotated[float | None, Option(help="The scale of 3D coordinates.")] = None,
    start: Annotated[float | None, Option(help="When the trial starts, in seconds.")] = None,
    stop: Annotated[float | None, Option(help="When it stops.")] = None,
    arena: Annotated[tuple[float, float, float] | None, Option(metavar="X Y RADIUS", help="The round arena.")] = None,
    arena_from: Annotated[str | None, Option(metavar="LABEL", help="Fit the arena to a segmented label.")] = None,
    landmark: Annotated[
        list[str] | None, Option(metavar="X,Y", help="A point to align by; repeat, in one order.")
    ] = None,
    zones: Annotated[Path | None, Option(help="A CSV of zone, then x0,y0,x1,y1 or x,y,radius.")] = None,
    table: Annotated[Path | None, Option(help="A CSV of video and its metadata, or of video,stimulus,time_s.")] = None,
) -> None:
    """Set videos' scale, arena, zones, trial window, stimuli and metadata."""
    from octron_engine.exchange.setups import import_setups
    from octron_engine.formats.arenas import read_zone_file
    from storage.setups import update_setups

    opened, chosen = open_any(project, videos)
    given: dict[str, Any] = {"mm_per_px": mm_per_px, "mm_per_unit": mm_per_unit, "start_s": start, "stop_s": stop}
    given["zones"] = zones and read_zone_file(zones)
    given["boundary"] = arena and dict(zip(("x", "y", "radius"), arena, strict=True))
    given["landmarks"] = landmark and [point.split(",") for point in landmark]
    changes = {video: {name: value for name, value in given.items() if value is not None} for video in chosen}
    if arena_from:
        from octron_engine.analysis.alignment import boundary_from_label

        for video, own in changes.items():
            own["boundary"] = boundary_from_label(opened, video, arena_from)
    if not (table or any(changes.values())):
        raise UserError("Nothing to set. See: octron-lab setup --help")
    update_setups(opened, changes)
    print(f"Updated the set-up of {import_setups(opened, table) if table else len(changes)} of the project's videos.")


@commands.command()
def analyse(
    project: ProjectPath,
    analysis: Annotated[str, Argument(metavar="ANALYSIS", help="Such as posture. A wrong name lists them all.")],
    videos: Videos = None,
    option: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A setting of the analysis.")
    ] = None,
    flip: Annotated[str | None, Option(metavar="INDIVIDUAL", help="posture: exchange its head and tail.")] = None,
    name: Annotated[list[str] | None, Option(metavar="CLUSTER=CLASS", help="pattern: name a cluster.")] = None,
    properties: Annotated[list[str] | None, Option("--property", help="regions: a scikit-image property.")] = None,
) -> None:
    """Run an analysis, or measure regions, and store the result as SQL views."""
    from octron_engine.analysis import registry

    own = {"posture": ("flip", flip), "pattern": ("name", name), "regions": ("property", properties)}
    for owner, (flag, given) in own.items():
        if given and analysis != owner:
            raise UserError(f"--{flag} belongs to the {owner} analysis.")
    if option and (flip or name or analysis == "regions"):
        raise UserError("--set does not go with regions, --flip or --name.")
    (opened, chosen), progress = open_tracked(project, videos), ConsoleProgress()
    if flip:
        from octron_engine.analysis import posture

        if len(chosen) > 1:
            raise UserError("Name the one video in which to flip.")
        posture.flip(opened, chosen[0], flip)
        print(f"Exchanged the head and tail of {flip}.")
    elif name:
        from octron_engine.analysis.pattern.pattern import name_clusters

        if not all(item.partition("=")[0].isdecimal() for item in name):
            raise UserError("--name expects a cluster's number and a class, such as 0=mottle.")
        name_clusters(opened, {int(item.partition("=")[0]): item.partition("=")[2] for item in name})
        print(f"Named {len(name)} clusters.")
    else:
        settings = pairs(option, "--set") | ({"properties": [*properties]} if properties else {})
        print(registry.analyse(opened, analysis, chosen, settings, progress))


@commands.command()
def compare(
    project: ProjectPath,
    measure: Annotated[str, Argument(metavar="MEASURE", help="Such as distance, or 'time in zone: centre'.")],
    by: Annotated[str, Option(help="A metadata column of videos or individuals.")],
    replicate: Annotated[
        str | None, Option(help="A metadata column that names the tank; by default the video.")
    ] = None,
    ranks: Annotated[bool, Option("--ranks", help="Use a rank test.")] = False,
) -> None:
    """Compare a per-animal measure between groups."""
    from octron_engine.tables.compare import compare

    result = compare(open_project_or_bundle(project), measure, by, replicate, ranks, ConsoleProgress())
    print_table(result.with_units(result.replicates).items())
    print(result)


@commands.command()
def sql(
    project: ProjectPath,
    query: Annotated[str, Argument(metavar="QUERY", help="A SELECT over the project's views; SHOW TABLES lists them.")],
    format: Annotated[
        Literal["table", "csv"], Option(help=f"A table shows up to {TABLE_ROWS} rows; CSV, all.")
    ] = "table",
) -> None:
    """Query a project's results."""
    from octron_engine.formats.table import write_csv
    from octron_engine.tables import sql

    opened, warn = open_project_or_bundle(project), partial(print, file=sys.stderr)
    if format == "csv":
        with sql.stream(opened, query, warn=warn, use="display") as batches:
            write_csv(batches.schema.names, batches, sys.stdout)
        return
    table = sql.query(opened, query, max_rows=TABLE_ROWS + 1, warn=warn, use="display")
    shown = table.slice(0, TABLE_ROWS).columns
    print_table(zip(table.column_names, (column.to_pylist() for column in shown), strict=True))
    if len(table) > TABLE_ROWS:
        print(f"Only the first {TABLE_ROWS} rows are shown. Use --format csv for all.", file=sys.stderr)


@commands.command("report")
def write_report(
    project: ProjectPath,
    out: Annotated[Path, Option(metavar="FILE.html")],
    dashboard: Annotated[str | None, Option(help="By default the first saved one, or else an overview.")] = None,
) -> None:
    """Write a dashboard as one interactive HTML file that works offline."""
    from octron_engine.exchange.exports import check_target
    from octron_engine.exchange.report import report_html

    check_target(out, ".html", ".htm")
    page, problems = report_html(opened := open_project_or_bundle(project), dashboard, ConsoleProgress())
    with atomic(out, opened.root) as temporary:
        temporary.write_text(page, encoding="utf-8")
    print(f"Wrote {out}")
    if problems:
        raise UserError(f"{len(problems)} of its figures could not be drawn. {problems[0]}")
