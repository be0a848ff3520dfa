"""Use case: compare a per-animal measure between groups, with the independent replicate as the unit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from octron_engine.analysis.comparison import ENTRIES, Bins, Comparison, compare_table, nothing_to_compare, tidied
from octron_engine.analysis.derivations import MOVEMENT
from octron_engine.analysis.measures import LATENCY
from octron_engine.core.progress import Progress, silent
from octron_engine.tables.measured import NamedMeasure, bring_up_to_date, measures_of
from octron_engine.track.review.queue import mask_warnings
from octron_engine.trajectories.camera import camera_of
from storage import cameras, derived, lake, results
from storage.damage import despite_damage
from storage.errors import UserError
from storage.individuals import read_individuals
from storage.names import Names, names_of
from storage.project import Project
from storage.replicates import joined, trials_of
from storage.setups import read_setup
from storage.tracked import CLEANED, tracked_videos
from storage.videos import Video, list_videos, recorded_videos

FITTED_PX = 3  # A recording without a video is made to fit its tracks, to within this rounding.
DAMAGED = "one of its files is damaged"
ANIMAL = ["video", "individual"]


@despite_damage
def factors(project: Project) -> dict[str, dict[str, dict[str, str]]]:
    """The metadata columns of `video` and of `individual`, each as a mapping from name to value."""
    videos = {video.name: read_setup(project, video).metadata for video in list_videos(project)}
    records = {"video": videos, "individual": read_individuals(project)}
    found: dict[str, dict[str, dict[str, str]]] = {"video": {}, "individual": {}}
    for owner, by_name in records.items():
        for name, values in by_name.items():
            for column, value in values.items():
                found[owner].setdefault(column, {})[name] = value
    return found


@despite_damage
def compare(
    project: Project,
    measure: str,
    by: str,
    replicate: str | None = None,
    ranks: bool = False,
    progress: Progress = silent,
    slow: bool = True,
) -> Comparison:
    """`replicate` is a metadata column that names the tank, if the video's own arenas are not the right unit.

    The measure's analysis is run where it is out of date. Without `slow`, one that reads masks is not.
    """
    groups, known = _factor(project, by), measures_of(project, progress)
    if measure not in known:
        raise UserError(f"There is no measure {measure}. There are: {', '.join(known) or 'none yet'}.")
    chosen = known[measure]
    videos, left_out = ready(project, chosen, by, progress, slow)
    if not videos:
        raise nothing_to_compare(left_out)
    rows = chosen.rows(project, videos)
    lacking = f"it has no {measure}, or no animal in its trial window"
    measured = set(rows.video)
    left_out |= {video.name: lacking for video in videos if video.name not in measured}
    moving = {video.name: camera for video in videos if (camera := camera_of(project, video)).moves}
    unmeasured = measured - set(rows.video[rows.coverage > 0])
    left_out |= {name: camera.reason for name, camera in moving.items() if camera.withheld and name in unmeasured}
    if chosen.title == LATENCY:
        rows = _with_watching(project, videos, chosen, rows)
    rows = rows.assign(group=_values(rows, groups))
    left_out |= _spare_views(project, rows)
    if (rows := rows[~rows.video.isin(list(left_out))]).empty:
        raise nothing_to_compare(left_out)
    videos, names = [video for video in videos if video.name not in left_out], names_of(project)
    rows = rows.merge(pd.DataFrame([_about(project, video, rows.unit.iloc[0]) for video in videos]), on="video")
    if replicate:
        tanks, notes = tidied(_values(rows, _factor(project, replicate)))
        if len(unplaced := rows.video[tanks.isna() & rows.group.notna()]):
            raise UserError(f"{unplaced.iloc[0]} has no {replicate}.")
    else:
        tanks, notes = _tanks(project, rows, names)
    if roles := sorted(names.roles.intersection(rows.individual)):
        rows["kind"] = rows.individual.where(rows.individual.isin(roles), rows.kind)
        notes.append(f"Taken as roles, which other animals play in each recording: {', '.join(roles)}.")
    notes += [camera.note for name, camera in moving.items() if not (camera.withheld or name in left_out)]
    notes += mask_warnings(project, (video for video in videos if video.name not in left_out))
    bins = _bins(project, videos, chosen) if chosen.analysis == "movement" and rows.trial_s.nunique() > 1 else None
    least = derived.settings_of(project, CLEANED).min_coverage
    result = compare_table(rows.assign(replicate=tanks), chosen.title, ranks, bins, least, left_out)
    return replace(result, verdict="\n".join([result.verdict, *notes]))


@despite_damage
def ready(
    project: Project, measure: NamedMeasure, by: str, progress: Progress = silent, slow: bool = True
) -> tuple[list[Video], dict[str, str]]:
    """The recordings that may have a group, with the measure's analysis up to date, and why each other is left out."""
    groups, tracked, sound = _factor(project, by), tracked_videos(project), set(list_videos(project))
    names, (recorded, lost) = {video.name for video in tracked}, recorded_videos(project)
    left_out = dict.fromkeys(lost, DAMAGED)
    for video in recorded:
        if video not in sound:
            left_out[video.name] = DAMAGED
        elif video.name not in names:
            changed = cameras.is_withheld(project, video)
            left_out[video.name] = "its views have changed, so its 3D must be made again" if changed else "not tracked"
        elif not (groups["individual"] or video.name in groups["video"]):
            left_out[video.name] = f"it has no {by}"
    videos = [video for video in tracked if video.name not in left_out]
    left_out |= bring_up_to_date(project, measure.analysis, videos, progress, slow)
    return [video for video in videos if video.name not in left_out], left_out


def _factor(project: Project, name: str) -> dict[str, dict[str, str]]:
    """A column's values by `video` and by `individual`, however each of them spells its title."""
    known, found = factors(project), {"video": dict[str, str](), "individual": dict[str, str]()}
    for owner, columns in known.items():
        for column, values in columns.items():
            if column.strip().casefold() == name.strip().casefold():
                found[owner] |= values
    if not any(found.values()):
        names = ", ".join([*known["video"], *known["individual"]]) or "none yet"
        raise UserError(f"There is no metadata column {name}. There are: {names}.")
    return found


def _values(rows: pd.DataFrame, factor: Mapping[str, Mapping[str, str]]) -> pd.Series:
    own = zip(rows.video, rows.individual, strict=True)
    return pd.Series([factor["video"].get(v) or factor["individual"].get(i) for v, i in own], rows.index, object)


def _about(project: Project, video: Video, unit: str) -> dict[str, object]:
    """What says whether a recording is like the others: its trial's length and, for pixels, its picture's size."""
    setup = read_setup(project, video)
    start, stop = setup.window(video)
    about: dict[str, object] = {"video": video.name, "trial_s": stop - start, "is_3d": setup.is_3d}
    if unit.startswith("px"):
        boxes = results.read_tracks(project, video, ["x0", "y0", "x1", "y1"]).to_pandas().astype(float)
        spare = min(video.width - boxes.x1.max(), video.height - boxes.y1.max())
        known = video.location or results.has_masks(project, video) or spare > FITTED_PX
        about["picture"] = f"{video.width} × {video.height}" if known else None
        about["body_px"] = np.hypot(boxes.x1 - boxes.x0, boxes.y1 - boxes.y0).median()
        about |= {"right_px": boxes.x1.max(), "bottom_px": boxes.y1.max()}
    return about


def _bins(project: Project, videos: Sequence[Video], measure: NamedMeasure) -> Bins:
    rows, width = measure.rows(project, videos, "time_bins"), derived.settings_of(project, MOVEMENT).bin_s
    start = rows.video.map({video.name: read_setup(project, video).start_s for video in videos})
    return Bins(rows.assign(bin=((rows.start_s - start) / width).round()), width)


def _with_watching(
    project: Project, videos: Sequence[Video], latency: NamedMeasure, rows: pd.DataFrame
) -> pd.DataFrame:
    """The rows with each animal's `entries`, and the times in its trial between which it was seen."""
    entries = replace(latency, title=ENTRIES).rows(project, videos).rename(columns={"value": "entries"})
    spans = []
    for video in videos:
        seen = lake.read(lake.part(project, "kinematics", video), ["individual", "time_s", "duration_s"]).to_pandas()
        first = seen.time_s - read_setup(project, video).start_s
        times = seen.assign(first_s=first, last_s=first + seen.duration_s).groupby("individual", as_index=False)
        spans.append(times.agg({"first_s": "min", "last_s": "max"}).assign(video=video.name))
    return rows.merge(entries[[*ANIMAL, "entries"]], "left", ANIMAL).merge(pd.concat(spans), "left", ANIMAL)


def _spare_views(project: Project, rows: pd.DataFrame) -> dict[str, str]:
    """The recordings that show a trial for which another stands: its 3D if all have one, else its first view."""
    measured = rows.entries if "entries" in rows else rows.value
    usable = set(rows.video[measured.notna() & rows.group.notna()])
    trials = {video.name: [view.video for view in group.views] for video, group in cameras.groups(project).items()}
    solid = usable <= {name for trial in usable & trials.keys() for name in (trial, *trials[trial])}
    spare, kept = dict[str, str](), set[str]()
    for trial, views in trials.items():
        if present := [name for name in ([trial, *views] if solid else [*views, trial]) if name in usable]:
            kept.add(present[0])
            spare |= dict.fromkeys(present[1:], f"the same trial as {present[0]}")
    return {name: reason for name, reason in spare.items() if name not in kept}


def _tanks(project: Project, rows: pd.DataFrame, names: Names) -> tuple[pd.Series, list[str]]:
    """Each row's replicate, and notes: its video's arena, joined with any other of the same trial or named animal."""
    tanks, trials = rows.video + (", " + rows.arena.astype(object)).fillna(""), trials_of(project)
    keys: dict[str, set[tuple[str, str]]] = {tank: set() for tank in tanks}
    for tank, video, individual in zip(tanks, rows.video, rows.individual, strict=True):
        keys[tank] |= {("animal", individual)} if individual in names.lasting else set()
        keys[tank] |= {("trial", trial) for trial in trials.get(video, ()) if tank == video}
    for view, own in trials.items():
        if len(own) == 1:  # An animal may have its name in only one view, which need not be the one that is used.
            named = {("animal", name) for name in names.casts.get(view, set()) & names.lasting}
            for linked in (linked for linked in keys.values() if ("trial", min(own)) in linked):
                linked |= named
    replicates = {tank: " + ".join(sorted(own)) for own in joined(keys) for tank in own}
    videos = rows.groupby("individual").video.nunique()
    repeated = videos[videos > 1]
    notes = []
    if shared := [f"{name} is in {count}" for name, count in repeated.items() if name in names.lasting]:
        notes.append(f"Videos that share a named animal count as one replicate: {', '.join(shared)}.")
    if others := [name for name in repeated.index if name not in names.lasting | names.roles]:
        notes.append(f"Names such as “{others[0]}” are taken to be another animal in each video.")
    return tanks.map(replicates), notes
