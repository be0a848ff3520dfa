"""What each SQL view shows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa
import pyarrow.dataset as ds

from octron_engine.analysis.registry import ANALYSES
from octron_engine.core.outcome import attempt
from storage import derived, events, lake, schemas
from storage.cameras import is_withheld
from storage.derived import Derivation
from storage.individuals import individuals_table
from storage.project import Project
from storage.results import has_masks
from storage.setups import Setup, read_setup
from storage.tracked import FILLED, REVIEW, tracked_videos
from storage.videos import Video, list_videos

Source: TypeAlias = pa.Table | ds.Dataset
Redo = Callable[[Project, Video], object]


@dataclass
class Reading:
    """One look at a project. With `refresh`, quick tables are redone first. `omissions` collects what is withheld."""

    project: Project
    refresh: bool = True
    omissions: list[str] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)  # The files behind its views.

    @cached_property
    def tracked(self) -> list[Video]:
        videos = list_videos(self.project)
        for video in (video for video in videos if is_withheld(self.project, video, videos)):
            self.omissions.append(f"{video.name} is left out: its views have changed, so its 3D must be made again.")
        return tracked_videos(self.project)

    def parts(self, table: str, videos: Iterable[Video]) -> list[Path]:
        return [path for video in videos if lake.exists(path := lake.part(self.project, table, video))]

    def dataset(self, paths: Sequence[Path], schema: pa.Schema) -> ds.Dataset:
        """Names stay encoded as they are stored. Not `video`: filters on it must skip files."""
        self.paths += paths
        return lake.dataset(paths, schema, sorted({"label", "individual", "keypoint"} & set(schema.names)))

    def current(self, videos: list[Video], derivation: Derivation, redo: Redo | None) -> list[Video]:
        """Those of the videos where it is current, once `redo(project, video)` has been run on the others."""
        current = set(derived.current_videos(self.project, videos, derivation))
        for video in (video for video in videos if video not in current):
            if self.refresh and redo:
                if (outcome := attempt(video.name, partial(redo, self.project, video))).failed:
                    self.omissions.append(str(outcome))
                else:
                    current.add(video)
        return [video for video in videos if video in current]


def _videos(project: Project) -> Source:
    rows, columns = [], dict[str, str]()
    for video in list_videos(project):
        setup = read_setup(project, video)
        own = {"video": video.name, "video_id": video.id, "mm_per_px": setup.mm_per_px}
        own |= dict(zip(("trial_start_s", "trial_stop_s"), setup.window(video), strict=True))
        metadata = {columns.setdefault(name.lower(), name): value for name, value in setup.metadata.items()}
        rows.append(video.model_dump(include=set(schemas.VIDEOS.names)) | own | metadata)
    extra = [schemas.column(name, pa.string(), "Your metadata") for name in columns.values()]
    return pa.Table.from_pylist(rows, schema=pa.schema([*schemas.VIDEOS, *extra]))


def _of_setups(schema: pa.Schema, rows_of: Callable[[Setup], Iterable[tuple[object, ...]]], reading: Reading) -> Source:
    """`rows_of` gives a video's rows, without the first column, which is its name."""
    rows = [(v.name, *row) for v in list_videos(reading.project) for row in rows_of(read_setup(reading.project, v))]
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)


def _review(table: str, reading: Reading) -> Source:
    def redo(project: Project, video: Video) -> None:
        from octron_engine.track.review.queue import refresh_queue

        refresh_queue(project, video)

    return reading.dataset(reading.parts(table, reading.current(reading.tracked, REVIEW, redo)), REVIEW.tables[table])


def _keypoints(reading: Reading) -> Source:
    def redo(project: Project, video: Video) -> None:
        from octron_engine.trajectories.poses import ensure_filled

        ensure_filled(project, video)

    filled = reading.current([v for v in reading.tracked if read_setup(reading.project, v).gaps], FILLED, redo)
    paths = reading.parts("keypoints", reading.tracked) + reading.parts("filled_keypoints", filled)
    return reading.dataset(paths, schemas.KEYPOINTS)


def _events(reading: Reading) -> Source:
    project = reading.project
    for video in list_videos(project) if reading.refresh else ():
        if any(events.is_outdated(project, video, path) for path in events.set_paths(project, video)):
            from octron_engine.behaviour.detect import ensure_events

            reading.omissions += ensure_events(project, [video])
    return events.events_table(project)


def _camera_motion(reading: Reading) -> Source:
    from octron_engine.trajectories.camera import camera_of

    rows = []
    for video in reading.tracked if reading.refresh else ():
        if camera := (outcome := attempt(video.name, partial(camera_of, reading.project, video))).result:
            rows.append({"video": video.name, "state": camera.state, "note": camera.note or None})
        else:
            reading.omissions.append(str(outcome))
    return pa.Table.from_pylist(rows, schemas.CAMERA_MOTION)


def _withheld_places(project: Project, videos: Iterable[Video]) -> list[str]:
    from octron_engine.trajectories.camera import camera_of

    return [camera.note for video in videos if (camera := camera_of(project, video)).withheld]


def _view_of(table: str) -> str:
    return "measures" if table.endswith("_measures") else table


def _analysed(view: str, reading: Reading) -> Source:
    project, paths = reading.project, list[Path]()
    for name, analysis in ANALYSES.items():
        for table in (table for table in analysis.derivation.tables if _view_of(table) == view):
            schema, videos = analysis.derivation.tables[table], reading.tracked
            if not analysis.quick:
                # Nobody misses the measures of an analysis that they never ran.
                expected = view != "measures" or (project.lake / table).is_dir()
                videos = [video for video in videos if expected and has_masks(project, video)]
            current = reading.current(videos, analysis.derivation, analysis.ensure if analysis.quick else None)
            if lacking := sorted(video.name for video in set(videos) - set(current)):
                names = ", ".join(lacking[:3]) + " and others" * (len(lacking) > 3)
                reading.omissions.append(f"{view} lacks {names}: the {name} analysis is missing or out of date there.")
            derived.tell_damaged(project, set(videos) - set(current), analysis.derivation)
            if any(
                derived.is_superseded(project, video, analysis.derivation) for video in current if not analysis.quick
            ):
                reading.omissions.append(f"{view} has rows by an earlier, since corrected method. Run {name} again.")
            if analysis.quick and reading.refresh:
                reading.omissions += _withheld_places(project, current)
            paths += reading.parts(table, current)
    # The columns of `regions` are the properties that were asked for.
    return reading.dataset(
        paths, pa.unify_schemas([schema, *map(lake.schema_of, paths)]) if view == "regions" else schema
    )


VIEWS: dict[str, Callable[[Reading], Source]] = {
    "videos": lambda reading: _videos(reading.project),
    "frames": lambda reading: reading.dataset(reading.parts("frames", list_videos(reading.project)), schemas.FRAMES),
    "tracks": lambda reading: reading.dataset(reading.parts("tracks", reading.tracked), schemas.TRACKS),
    "keypoints": _keypoints,
    "events": _events,
    "camera_motion": _camera_motion,
    "individuals": lambda reading: individuals_table(reading.project),
    **{table: partial(_review, table) for table in REVIEW.tables},
    "zones": partial(_of_setups, schemas.ZONES, lambda own: [(z.name, n, z.outline) for n, z in enumerate(own.zones)]),
    "stimuli": partial(_of_setups, schemas.STIMULI, lambda own: [(each.name, each.time_s) for each in own.stimuli]),
    **{_view_of(t): partial(_analysed, _view_of(t)) for each in ANALYSES.values() for t in each.derivation.tables},
}
