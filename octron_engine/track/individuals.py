"""Use cases: metadata of named animals, and giving an animal the name that it has in another video."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from octron_engine.formats.table import read_table
from octron_engine.track.review.proofread import Proofreader
from storage import history, results
from storage.annotations import annotated_videos
from storage.damage import despite_damage
from storage.errors import UserError
from storage.individuals import is_numbered, read_individuals, update_individuals
from storage.project import Project
from storage.tracked import tracked_videos
from storage.videos import Video


@despite_damage
def _kinds(project: Project) -> set[str]:
    segmentations = (results.current_segmentation(project, video) for video in tracked_videos(project))
    return {label.kind for segmentation in segmentations if segmentation for label in segmentation.run.labels}


def annotated_counts(project: Project) -> Counter[str]:
    """For each kind of animal, the most individuals that are annotated in one video."""
    most = Counter[str]()
    for annotations in annotated_videos(project):
        most |= Counter(kind for kind, _ in {(o.label.kind, o.individual) for o in annotations.objects.values()})
    return most


def record_individuals(project: Project, metadata: Mapping[str, Mapping[str, str]]) -> None:
    """Set the values of each named animal, by column. A track's number is refused as a name."""
    kinds, known = _kinds(project), read_individuals(project)
    for name in metadata:
        if is_numbered(name, kinds) and name not in known:
            raise UserError(
                f"{name} is only a track's number, and may be another animal in each video. Rename it first."
            )
    update_individuals(project, metadata)


def import_individuals(project: Project, path: str | Path) -> int:
    """Record a CSV that has an `individual` column. Returns how many animals it lists."""
    metadata: dict[str, dict[str, str]] = {}
    for row in read_table(Path(path), ("individual",)):
        if (name := row.text("individual")) in metadata:
            raise row.error(f"{name} is listed twice")
        metadata[name] = {column: cell for column, cell in row.cells.items() if column != "individual"}
    record_individuals(project, metadata)
    return len(metadata)


@history.step()
def accept_matches(project: Project, video: Video, reference: Video, matches: Mapping[str, str]) -> None:
    """Give animals of `video` the names of their matches. A match that has only a number gets a lasting name first."""
    kinds, names = _kinds(project), {}
    ours = set(results.read_tracks(project, video, ["individual"])["individual"].unique().to_pylist())
    for individual, name in matches.items():
        if is_numbered(name, kinds):
            known, stem = read_individuals(project), name.rpartition("_")[0]
            lasting = next(new for n in range(1, len(known) + 2) if (new := f"{stem} {n}") not in known)
            Proofreader(project, reference).rename(name, lasting)
            name = lasting
        names[individual] = name
    proofreader = Proofreader(project, video)
    while names:
        individual, name = names.popitem()
        if name in ours and name != individual:  # The animal that has the name now takes this one's.
            proofreader.swap(individual, name, 0)
            names = {individual if key == name else key: wanted for key, wanted in names.items()}
        elif name != individual:
            proofreader.rename(individual, name)
            ours = ours - {individual} | {name}
