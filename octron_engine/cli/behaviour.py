"""Commands for interactions: interactions, watched, score, sweep, classify."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from octron_engine.behaviour.settings import BEHAVIOR, MARGINS, MIN_FRAMES, Grid, Measure, PartnerPoint, Recipe, Rule
from octron_engine.cli.shared import ConsoleProgress, OneVideo, ProjectPath, Videos, open_tracked, print_table
from storage.project import Project
from storage.videos import Video

if TYPE_CHECKING:
    import pandas as pd

commands = typer.Typer()

Subject = Annotated[str, Option(metavar="WHO", help="An individual, or NAME:KEYPOINT,KEYPOINT. Its centroid is used.")]
Partner = Annotated[str, Option(metavar="WHO", help="The other individual, with keypoints if not all.")]
Point = Annotated[
    PartnerPoint, Option(help="The partner's nearest keypoint or their centroid; or mask edge to mask edge.")
]
Confidence = Annotated[float, Option(metavar="C", help="Leave out points below this confidence.")]
Labels = Annotated[list[str], Option(metavar="BEHAVIOR", help="The labelled behaviour; repeat to pool several.")]
Presets = Annotated[
    bool,
    Option(
        "--presets",
        help="Use the paper's four strategies. Give the subject's mouth, two spine points and tail in that order, "
        "and the partner's followed by the top of its tail.",
    ),
]
Format = Annotated[Literal["table", "csv"], Option()]


def _measure(project: Project, video: Video, subject: str, partner: str, point: str, confidence: float) -> Measure:
    from octron_engine.behaviour.distances import animals_of

    who = animals_of(project, video).who
    return Measure(subject=who(subject), partner=who(partner), partner_point=point, min_confidence=confidence)


def _print(table: "pd.DataFrame", notes: Iterable[str] = (), format: str = "table") -> None:
    from octron_engine.formats.table import frame_csv

    if format == "csv":
        print(frame_csv(table).decode("utf-8-sig"), end="")
    else:
        print_table(table.round(4).astype(object).where(table.notna(), None).to_dict("list").items())
    for note in notes:
        print(note, file=sys.stderr)


@commands.command()
def interactions(
    project: ProjectPath,
    video: OneVideo,
    subject: Subject,
    partner: Partner,
    max_distance: Annotated[float, Option(metavar="D", help="Near is less than this, in the tracks' units (pixels).")],
    min_frames: Annotated[int, Option(metavar="N", help="A bout is near for at least this many frames in a row.")],
    margin: Annotated[int, Option(metavar="M", help="Then merge bouts where start2 − stop1 ≤ M.")] = 0,
    partner_point: Point = "nearest",
    min_confidence: Confidence = 0,
    name: Annotated[str, Option(metavar="BEHAVIOR", help="What to call the events.")] = BEHAVIOR,
) -> None:
    """Find the bouts in which two animals are near each other, and store them in the events view."""
    import numpy as np

    from octron_engine.behaviour.detect import detect
    from octron_engine.behaviour.distances import animals_of
    from octron_engine.behaviour.summary import footage_left

    rule = Rule(max_distance=max_distance, min_frames=min_frames, margin=margin)
    opened, (chosen,) = open_tracked(project, [video])
    measure = _measure(opened, chosen, subject, partner, partner_point, min_confidence)
    bouts = detect(opened, chosen, Recipe(behavior=name, measure=measure, rule=rule))
    print(f"{chosen.name}: {footage_left(opened, chosen, bouts)}")
    animals = animals_of(opened, chosen)
    if unknown := int(np.isnan(animals.distance(measure)[animals.inside]).sum()):
        print(f"{unknown:,} of {animals.inside.sum():,} frames have no distance, and are not near.", file=sys.stderr)


@commands.command()
def watched(
    project: ProjectPath,
    labels: Labels,
    videos: Videos = None,
    frames: Annotated[tuple[int, int] | None, Option(metavar="FIRST LAST", help="By default all.")] = None,
    clear: Annotated[bool, Option("--clear", help="Say instead that these frames were not watched.")] = False,
) -> None:
    """Say that every event of a behaviour in these frames has been labelled, so that they can be scored."""
    from octron_engine.behaviour.truth import check_behaviors
    from storage.marks import Mark, add_mark

    opened, chosen = open_tracked(project, videos)
    check_behaviors(opened, labels)
    for video in chosen:
        span = frames or (0, video.frame_count - 1)
        add_mark(opened, video, mark := Mark(kind="unwatched" if clear else "watched", behaviors=labels, span=span))
        print(f"{video.name}: {mark}.")


@commands.command()
def score(
    project: ProjectPath,
    videos: Videos = None,
    labels: Annotated[
        list[str] | None, Option(metavar="BEHAVIOR", help="What to score against; by default labels of the same name.")
    ] = None,
    name: Annotated[str | None, Option(metavar="BEHAVIOR", help="Score only the events of this name.")] = None,
    format: Format = "table",
) -> None:
    """Score the events that rules and classifiers found against people's labels, by frame and by event."""
    from octron_engine.behaviour.evaluate import score_all

    _print(*score_all(*open_tracked(project, videos), labels or (), name), format)


@commands.command()
def sweep(
    project: ProjectPath,
    subject: Subject,
    partner: Partner,
    labels: Labels,
    videos: Videos = None,
    presets: Presets = False,
    max_distance: Annotated[list[float] | None, Option(metavar="D", help="Repeat for each one to try.")] = None,
    min_frames: Annotated[list[int], Option(metavar="N", help="Repeat for each one to try.")] = list(MIN_FRAMES),  # noqa: B006
    margin: Annotated[list[int], Option(metavar="M", help="Repeat for each one to try.")] = list(MARGINS),  # noqa: B006
    partner_point: Point = "nearest",
    min_confidence: Confidence = 0,
    tests: Annotated[bool, Option("--margin-tests", help="Print the four tests that compare margins.")] = False,
    format: Format = "table",
) -> None:
    """Score many rules against people's labels. Nothing is stored."""
    from octron_engine.behaviour import distances, sweep

    grid = Grid(distances=max_distance or (), min_frames=min_frames, margins=margin)
    opened, chosen = open_tracked(project, videos)
    measure = _measure(opened, chosen[0], subject, partner, partner_point, min_confidence)
    measures = distances.presets(measure) if presets else {str(partner_point): measure}
    table, notes = sweep.sweep(opened, chosen, measures, labels, grid)
    _print(sweep.margin_tests(table) if tests else table, notes, format)


@commands.command()
def classify(
    project: ProjectPath,
    subject: Subject,
    partner: Partner,
    labels: Labels,
    videos: Videos = None,
    presets: Presets = False,
    partner_point: Point = "nearest",
    min_confidence: Confidence = 0,
    name: Annotated[str, Option(metavar="BEHAVIOR", help="What to call the events; by default as labelled.")] = "",
    format: Format = "table",
) -> None:
    """Learn a labelled behaviour, test it beside the best rule on held-out frames, and find it in the videos."""
    from octron_engine.behaviour import distances, train

    opened, chosen = open_tracked(project, videos)
    measure = _measure(opened, chosen[0], subject, partner, partner_point, min_confidence)
    measures = distances.presets(measure) if presets else train.rivals_of(measure)
    learnt = train.learn(opened, chosen, measures, labels, name, ConsoleProgress())
    _print(learnt.table(), learnt.notes, format)
