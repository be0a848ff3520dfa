"""Use case: make a trial's views into one recording in 3D."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from pydantic import ValidationError

from octron_engine.core.outcome import Outcome, attempt
from octron_engine.core.progress import Progress, silent
from octron_engine.core.resizing import Resizing
from octron_engine.multiview import calibrated, orthogonal
from octron_engine.multiview.matching import arranged
from octron_engine.multiview.views import Sightings, Solution, gather, median
from octron_engine.track.adopt import store_poses
from octron_engine.video.absent import absent_video
from octron_engine.video.file_pixels import from_file
from octron_engine.video.reader import frame_times
from storage import cameras, history, results
from storage.bounds import reach
from storage.cameras import Camera, CameraGroup, Correspondence, Reconstruction, ViewError
from storage.derived import stamp
from storage.errors import UserError
from storage.keypoints import Pose
from storage.project import Project
from storage.scratch import adding
from storage.setups import read_setup, update_setup
from storage.tracked import tracked_videos
from storage.videos import Video, find_video, list_videos
from storage.wording import first_problem


def camera_group(**values: Any) -> CameraGroup:
    try:
        return CameraGroup(**values)
    except ValidationError as error:
        raise UserError(f"These views cannot be grouped: {first_problem(error, CameraGroup)}.") from error


def named_camera(calibration: Sequence[Camera], video: str) -> Camera | None:
    """The one camera whose name is a word of the video's name, or follows `cam` in it. The longest name wins."""
    word = r"(?:^|[\W_]|cam){}(?![^\W_])"
    found = [camera for camera in calibration if re.search(word.format(re.escape(camera.name)), video, re.IGNORECASE)]
    found = [one for one in found if not any(one is not other and one.name in other.name for other in found)]
    return found[0] if len(found) == 1 else None


def _cameras(project: Project, group: CameraGroup, videos: Sequence[Video]) -> list[Camera]:
    by_name, found = {camera.name: camera for camera in group.calibration}, list[Camera]()
    for view, video in zip(group.views, videos, strict=True):
        camera = by_name.get(view.camera) if view.camera else named_camera(group.calibration, video.name)
        if camera is None or camera in found:
            raise UserError(f"Say which camera filmed {video.name}, one for each view: {', '.join(by_name)}.")
        if video.location and camera.size not in ((video.width, video.height), from_file(project, video).source):
            raise UserError(
                f"{video.name} is {video.width} × {video.height}, but camera {camera.name} was calibrated at "
                f"{camera.size[0]} × {camera.size[1]}."
            )
        found.append(camera)
    return found


def _poses(solution: Solution, seen: Sequence[Sightings], keypoints: Sequence[str]) -> dict[str, Pose]:
    """A point is as sure as the least sure of its views."""
    sure = [
        arranged(np.where(np.isnan(seen[view].points[..., 0]), np.nan, seen[view].points[..., 2]), numbers)
        for view, numbers in solution.numbers.items()
    ]
    confidence, leading = np.fmin.reduce(sure), seen[solution.leading]
    has, labels = ~np.isnan(solution.points[..., 0]).all(axis=0), np.array(leading.labels)
    poses = {}
    for number in np.flatnonzero(has.any(axis=1)):
        own = np.flatnonzero(has[labels == labels[number]].any(axis=0))
        names, points = tuple(keypoints[k] for k in own.tolist()), solution.points[:, number, own]
        poses[leading.individuals[number]] = Pose(leading.labels[number], names, points, confidence[:, number, own])
    return poses


def _view_errors(solution: Solution, videos: Sequence[Video], names: Sequence[str | None]) -> list[ViewError]:
    found = []
    for view, errors in sorted(solution.errors.items()):
        measured = errors[~np.isnan(errors)]
        spread = np.quantile(measured, cameras.QUANTILES).tolist() if median(errors) < np.inf else ()
        used = view in solution.numbers
        found.append(ViewError(video=videos[view].name, camera=names[view], used=used, points=len(measured), px=spread))
    return found


def _matches(solution: Solution, seen: list[Sightings], videos: list[Video]) -> tuple[list[Correspondence], list[str]]:
    """Who was who, and a note for each view that has individuals which were nobody."""
    made, matches, notes = ~np.isnan(solution.points[..., 0]).all(axis=2), [], []
    for view, numbers in sorted(solution.numbers.items()):
        pairs = np.column_stack([np.nonzero(made)[1], numbers[made]])
        pairs, counts = np.unique(pairs[pairs[:, 1] >= 0], axis=0, return_counts=True)
        names, own, video = seen[solution.leading].individuals, seen[view].individuals, videos[view].name
        if view != solution.leading:
            matches += [
                Correspondence(individual=names[a], video=video, name_there=own[b], frames=count)
                for (a, b), count in zip(pairs.tolist(), counts.tolist(), strict=True)
            ]
        if alone := [name for number, name in enumerate(own) if number not in pairs[:, 1]]:
            notes.append(f"Left out, as no other view matches them: {', '.join(alone)} of {video}.")
    return matches, notes


def reconstruct(
    project: Project, group: CameraGroup, progress: Progress = silent, replace: bool = False
) -> Reconstruction:
    """Store the group, and its 3D keypoints as the recording of its name. If it is refused, nothing changes.

    Before it replaces proofread 3D it raises `Unconfirmed`, unless `replace`.
    """
    videos = [find_video(project, view.video) for view in group.views]
    views = tuple(view.model_copy(update={"video": v.name}) for view, v in zip(group.views, videos, strict=True))
    group = camera_group(**dict(group) | {"views": views})
    known = next((video for video in list_videos(project) if video.name == group.name), None)
    if known and not cameras.read_group(project, known):
        raise UserError(f"The project already has a recording called {group.name}. Give the trial another name.")
    if known and not replace:
        results.ask_before_replacing(project, [known], "Making the 3D again does not carry the edits over.")
    rig, first = _cameras(project, group, videos) if group.calibration else [], videos[0]
    made_from = stamp(project, first, cameras.derivation(group, list_videos(project)))
    progress("Reading the views")
    seen, keypoints, notes, unshared = gather(project, group, videos)
    if rig:
        # A camera may have been calibrated in its file's own pixels, where those are not square.
        xy = [
            Resizing((video.width, video.height), camera.size).points(view.xy) if video.location else view.xy
            for video, camera, view in zip(videos, rig, seen, strict=True)
        ]
        solution = calibrated.solve(rig, xy, first.fps, group.max_error_px, progress)
    else:
        scales = [read_setup(project, video).mm_per_px for video in videos]
        solution = orthogonal.solve(group, [view.xy for view in seen], first.fps, reach(project, first).width, scales)
    if not (poses := _poses(solution, seen, keypoints)):
        raise UserError("No animal could be matched across the views. Check the time offsets and the crops.")
    matches, unmatched = _matches(solution, seen, videos)
    made = int((~np.isnan(solution.points[..., 0])).sum())
    report = Reconstruction(
        stamp=made_from,
        points=made,
        refused=int(solution.offered.sum()) - made,
        mm_per_unit=group.mm_per_unit or solution.mm_per_unit,
        errors=_view_errors(solution, videos, [camera.name for camera in rig] or [None] * len(videos)),
        matches=matches,
        notes=solution.notes + notes,
        omissions=unshared + unmatched,
    )
    progress("Storing the 3D keypoints")
    before = cameras.last_report(project, known) if known else None
    with adding(project.root), history.step(f"Made the 3D of {group.name}"):
        recording = absent_video(project, group.name, first.frame_count, first.fps, times=frame_times(project, first))
        cameras.save_group(project, recording, group)
        if report.mm_per_unit or (before and before.mm_per_unit):  # Otherwise a scale given under Set-up stays.
            update_setup(project, recording, mm_per_unit=report.mm_per_unit)
        store_poses(project, recording, poses, group.method, {"cameras": report.model_dump(mode="json")})
    return report


def reconstruct_again(
    project: Project, trials: Sequence[str] = (), progress: Progress = silent, replace: bool = False
) -> Iterator[Outcome]:
    """Make the 3D of these trials again, by default of those that lack it or whose views have changed."""
    groups, tracked = cameras.groups(project), tracked_videos(project)
    if unknown := set(trials) - {group.name for group in groups.values()}:
        raise UserError(f"There is no trial called {min(unknown)}. Group its views with octron-lab cameras.")
    for recording, group in groups.items():
        if group.name in trials or not (trials or recording in tracked):
            yield attempt(group.name, partial(reconstruct, project, group, progress, replace))
