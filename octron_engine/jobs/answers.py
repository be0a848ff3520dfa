"""Jobs that change nothing in the project. Their answers stay in the job's folder, for a page to show."""

from pathlib import Path

from pydantic import ConfigDict

from octron_engine.core.progress import Progress
from octron_engine.formats.long_table import read_reference
from octron_engine.track.evaluate import COMPARED, evaluate_tracks
from octron_engine.track.match import SuggestedMatch, suggest_matches
from octron_engine.video.file_pixels import from_file
from storage import results
from storage.files import Record
from storage.project import Project
from storage.videos import Video


class Matches(Record):
    """`versions` are those of the two videos' tracks. Names mean other animals in other versions."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    versions: list[str | None]
    matches: list[SuggestedMatch]

    def __str__(self) -> str:
        return f"{len(self.matches)} suggested matches."


class TrackerScores(Record):
    """With `own_reference`, the tracks of that `version` were taken as the truth."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    version: str | None
    own_reference: bool
    rows: list[dict[str, str | int | float]]

    def __str__(self) -> str:
        return f"{len(self.rows)} results compared."


def match_videos(project: Project, video: Video, reference: Video, progress: Progress) -> Matches:
    versions = [results.tracks_version(project, each) for each in (video, reference)]
    return Matches(versions=versions, matches=suggest_matches(project, video, reference, progress))


def compare_trackers(
    project: Project, video: Video, path: Path | None, bodypart: str | None, radius: float | None, progress: Progress
) -> TrackerScores:
    version = results.tracks_version(project, video)
    truth = read_reference(path, bodypart, from_file(project, video)) if path else None
    scores = evaluate_tracks(project, video, truth, radius, COMPARED, progress)
    return TrackerScores(version=version, own_reference=truth is None, rows=scores.to_dict("records"))
