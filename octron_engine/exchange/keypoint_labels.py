"""Use case: take keypoints that were labelled elsewhere as annotations."""

from pathlib import Path, PurePath

import numpy as np

from octron_engine.annotate.keypoints import in_picture, skeleton
from octron_engine.core.objects import declarations
from octron_engine.core.resizing import Resizing
from octron_engine.exchange.import_request import ImportRequest, ImportResult, video_option
from octron_engine.formats import deeplabcut, long_table
from octron_engine.formats.poses import KeypointLabels
from octron_engine.video.file_pixels import from_file
from storage import history
from storage.annotations import Annotations, Keypoint, Placement, annotated_videos, project_keypoints
from storage.errors import UserError
from storage.files import new_id
from storage.labels import Label, ObjectKey
from storage.project import Project
from storage.videos import Video, list_videos

MOST_OUTSIDE = 0.1  # Share of keypoints off the picture: a few are slips, and more mean another video.
Labels = dict[Video, dict[str, KeypointLabels]]


def import_keypoint_labels(request: ImportRequest) -> ImportResult:
    """Store a long table or a DeepLabCut label file, as one undo step in each video. A refused file stores nothing."""
    project, path = request.project, request.path
    if (video := request.named_video()) is None and request.video:
        raise UserError(f"Labels need their pictures, and the project has no video {request.video}. Add it first.")
    if deeplabcut.is_deeplabcut(path):
        found = _from_deeplabcut(project, path, video)
    else:
        individuals = long_table.read_labels(path)
        found = {video or _only_video(project, path): individuals}
    if not long_table.is_square(path):
        found = {target: _squared(own, from_file(project, target)) for target, own in found.items()}
    everyone = [(name, own) for individuals in found.values() for name, own in individuals.items()]
    if not any(place for _, own in everyone for points in own.frames.values() for place in points.values()):
        raise UserError(f"{path.name} has no keypoints with a position.")
    if any(len(text) > 200 for name, own in everyone for text in (name, own.label or "")):
        raise UserError(f"{path.name} has a name or label of more than 200 characters.")
    labels, defined = _labels(project, everyone), project_keypoints(project)
    in_file: dict[str, dict[str, None]] = {}
    for name, own in everyone:
        in_file.setdefault(labels[name], {}).update(dict.fromkeys(own.names))
    joined = {label: dict.fromkeys([*defined.get(label, ()), *names]) for label, names in in_file.items()}
    skeletons = [skeleton(project, label, list(names)) for label, names in joined.items()]
    ready, outside = [], 0
    for target, individuals in found.items():
        annotations, placements = Annotations(project, target), []
        for name, own in individuals.items():
            for frame, points in own.frames.items():
                target.check_frame(frame)
                seen = {part: at for part, at in points.items() if at and in_picture(annotations, *at)}
                outside += sum(at is not None for at in points.values()) - len(seen)
                if seen:  # An individual with no keypoint at all may just not have been labelled.
                    key = ObjectKey(labels[name], name)
                    stored = annotations.points(frame).get(key, {})
                    parts = [part for part in in_file[key.label] if part in points or part not in stored]
                    placements.append(Placement.of(key, frame, {part: Keypoint(at=seen.get(part)) for part in parts}))
        keys = dict.fromkeys((placement.label, placement.individual) for placement in placements)
        wanted = [(Label(name=label), name) for label, name in keys]
        ready.append((annotations, declarations(annotations, wanted), placements))
    placed = [placement for _, _, placements in ready for placement in placements]
    count = sum(bool(point and point.at) for placement in placed for point in placement.points.values())
    if outside > MOST_OUTSIDE * (count + outside):
        raise UserError(f"{outside} keypoints of {path.name} lie outside the picture. Is it for another video or size?")
    for done, (annotations, objects, placements) in enumerate(ready):
        request.progress("Storing keypoints", done, len(ready))
        line, step = "Added keypoints to the annotations", new_id()
        with history.recording(project, "annotations", line, video=annotations.video, after=step):
            annotations.write(objects=objects, step=step, placements=placements, skeletons=skeletons)
    frames = sum(len({placement.frame for placement in placements}) for _, _, placements in ready)
    kinds = ", ".join(f"{label} ({len(names)} keypoints)" for label, names in in_file.items())
    message = f"Imported {count} keypoints in {frames} frames of {', '.join(v.name for v in found)}. Labels: {kinds}."
    result = ImportResult(message, tuple(found), {"points": count, "frames": frames})
    return result.noting(f"{outside} outside the picture are marked hidden." if outside else "")


def _squared(individuals: dict[str, KeypointLabels], stretch: Resizing) -> dict[str, KeypointLabels]:
    for points in (points for own in individuals.values() for points in own.frames.values() if stretch):
        points.update({part: tuple(stretch.points(at).tolist()) for part, at in points.items() if at})
    return individuals


def _labels(project: Project, everyone: list[tuple[str, KeypointLabels]]) -> dict[str, str]:
    """An individual keeps the label that it has. Otherwise those with the same keypoints share one."""
    defined = project_keypoints(project)
    objects = [item for annotations in annotated_videos(project) for item in annotations.objects.values()]
    taken = {item.label.name for item in objects} | set(defined)
    owned = {item.individual: item.label.name for item in objects if item.label.role == "animal"}
    labels = {name: label for name, own in everyone if (label := own.label or owned.get(name))}
    by_names = {frozenset(names): label for label, names in defined.items()}
    by_names |= {frozenset(own.names): labels[name] for name, own in everyone if name in labels}
    for name, own in everyone:
        if name not in labels:
            used = taken | set(by_names.values())
            fresh = next(label for n in range(len(used) + 1) if (label := f"animal{n + 1 if n else ''}") not in used)
            labels[name] = by_names.setdefault(frozenset(own.names), fresh)
    return labels


def _only_video(project: Project, path: Path) -> Video:
    videos = list_videos(project)
    if len(videos) != 1:
        raise UserError(f"Say which video {path.name} labels ({video_option()})." if videos else "Add the video first.")
    return videos[0]


def _from_deeplabcut(project: Project, path: Path, video: Video | None) -> Labels:
    (images, poses), found = deeplabcut.read_labels(path), Labels()
    videos, taken = _videos(project, path, {folder for folder, _ in images}, video), set[tuple[Video, int]]()
    for row, (folder, frame) in enumerate(images):
        if (target := videos.get(folder)) is None:
            continue
        if (target, frame) in taken:
            raise UserError(f"{path.name} has frame {frame} of {target.name} twice.")
        taken.add((target, frame))
        for name, pose in poses.items():
            places = [(x, y) if np.isfinite([x, y]).all() else None for x, y in pose.points[row, :, :2].tolist()]
            own = found.setdefault(target, {}).setdefault(name, KeypointLabels(None, {}))
            own.frames[frame] = dict(zip(pose.names, places, strict=True))
    return found


def _videos(project: Project, path: Path, folders: set[str], video: Video | None) -> dict[str, Video]:
    """The video of each folder of images. With a video given, a file of several folders yields only that one's."""
    if video and len(folders) == 1:
        return dict.fromkeys(folders, video)
    videos = {}
    for folder in sorted(folders):
        matches = [v for v in ([video] if video else list_videos(project)) if PurePath(v.name).stem == folder]
        if len(matches) == 1:
            videos[folder] = matches[0]
        elif not video:
            raise UserError(
                f"{path.name} labels the video {folder}. Add it, or say which video that is ({video_option()})."
            )
    if video and not videos:
        raise UserError(f"{path.name} labels several videos, and none is named like {video.name}.")
    return videos
