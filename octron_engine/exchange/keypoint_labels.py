"""Use case: take keypoints that were labelled elsewhere as annotations."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np

from octron_engine.annotate.keypoints import in_picture, skeleton
from octron_engine.core.objects import declarations
from octron_engine.core.progress import Progress, silent
from octron_engine.formats.deeplabcut import is_deeplabcut, read_deeplabcut
from octron_engine.formats.table import read_table
from storage.annotations import Annotations, Keypoint, Placement, annotated_videos, project_keypoints
from storage.errors import UserError
from storage.labels import Label, ObjectKey
from storage.project import Project
from storage.videos import Video, list_videos

COLUMNS = ("frame", "individual", "bodypart", "x", "y")
Place = tuple[float, float] | None


@dataclass
class KeypointLabels:
    """One individual in one video: its label if the file gives one, and its keypoints by frame and name."""

    label: str | None
    frames: dict[int, dict[str, Place]]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for points in self.frames.values() for name in points))


Labels = dict[Video, dict[str, KeypointLabels]]


def import_keypoint_labels(project: Project, path: Path, video: Video | None, progress: Progress = silent) -> str:
    """Store a long table or a DeepLabCut label file, as one undo step in each video. A refused file stores nothing."""
    progress(f"Reading {path.name}")
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    found = (_from_deeplabcut if is_deeplabcut(path) else _from_table)(project, path, video)
    everyone = [(name, own) for individuals in found.values() for name, own in individuals.items()]
    if not any(place for _, own in everyone for points in own.frames.values() for place in points.values()):
        raise UserError(f"{path.name} has no keypoints with a position.")
    if any(len(text) > 200 for name, own in everyone for text in (name, own.label or "")):
        raise UserError(f"{path.name} has a name or label of more than 200 characters.")
    labels, defined = _labels(project, everyone), project_keypoints(project)
    in_file: dict[str, dict[str, None]] = {}
    for name, own in everyone:
        in_file.setdefault(labels[name], {}).update(dict.fromkeys(own.names))
    skeletons = [
        skeleton(project, label, list(dict.fromkeys([*defined.get(label, ()), *names])))
        for label, names in in_file.items()
    ]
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
        wanted = [
            (Label(name=label), name) for label, name in dict.fromkeys((p.label, p.individual) for p in placements)
        ]
        ready.append((annotations, declarations(annotations, wanted), placements))
    placed = [placement for _, _, placements in ready for placement in placements]
    count = sum(bool(point and point.at) for placement in placed for point in placement.points.values())
    if outside > 0.1 * (count + outside):
        raise UserError(f"{outside} keypoints of {path.name} lie outside the picture. Is it for another video or size?")
    for done, (annotations, objects, placements) in enumerate(ready):
        progress("Storing keypoints", done, len(ready))
        annotations.write(objects=objects, placements=placements, skeletons=skeletons)
    frames = sum(len({placement.frame for placement in placements}) for _, _, placements in ready)
    kinds = ", ".join(f"{label} ({len(names)} keypoints)" for label, names in in_file.items())
    message = f"Imported {count} keypoints in {frames} frames of {', '.join(v.name for v in found)}. Labels: {kinds}."
    return message + (f" {outside} outside the picture are marked hidden." if outside else "")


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
        raise UserError(f"Say which video {path.name} labels (--video)." if videos else "Add the video first.")
    return videos[0]


def _from_table(project: Project, path: Path, video: Video | None) -> Labels:
    rows, individuals = read_table(path, COLUMNS), dict[str, KeypointLabels]()
    if len({row.cells.get("video") for row in rows}) > 1:
        raise UserError(f"{path.name} has rows of several videos. Import one file for each.")
    for row in rows:
        name, part, label = row.text("individual"), row.text("bodypart"), row.cells.get("label") or None
        own = individuals.setdefault(name, KeypointLabels(label, {}))
        if label != own.label:
            raise row.error(f"{name} has another label in an earlier line")
        visible = not row.has("visible") or row.cells["visible"] in ("2", "2.0") or row.flag("visible")
        place = (row.number("x"), row.number("y")) if visible and row.has("x", "y") else None
        if own.frames.setdefault(row.integer("frame"), {}).setdefault(part, place) != place:
            raise row.error(f"{part} of {name} is somewhere else in an earlier line for this frame")
    return {video or _only_video(project, path): individuals}


def _from_deeplabcut(project: Project, path: Path, video: Video | None) -> Labels:
    table, found = read_deeplabcut(path), Labels()
    if any(not np.isnan(pose.confidence).all() or pose.is_3d for pose in table.poses.values()):
        raise UserError(f"{path.name} holds predictions, not labels. Import it as results.")
    images = [PurePath(row.replace("\\", "/")) for row in table.rows]
    videos = _videos(project, path, {image.parent.name for image in images}, video)
    taken = set[tuple[Video, int]]()
    for row, image in enumerate(images):
        if not (number := re.fullmatch(r"\D*(\d{1,12})", image.stem)):
            raise UserError(f"{path.name}: the image {image.name} is not named after a frame, as img0123.png is.")
        if (target := videos.get(image.parent.name)) is None:
            continue
        if (target, frame := int(number[1])) in taken:
            raise UserError(f"{path.name} has frame {frame} of {target.name} twice.")
        taken.add((target, frame))
        for name, pose in table.poses.items():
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
            raise UserError(f"{path.name} labels the video {folder}. Add it, or say which video that is (--video).")
    if video and not videos:
        raise UserError(f"{path.name} labels several videos, and none is named like {video.name}.")
    return videos
