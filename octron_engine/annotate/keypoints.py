"""Use cases: name a label's keypoints and place them. Each is one undo step."""

import unicodedata
from collections.abc import Sequence

from storage.annotations import Annotations, Change, Keypoint, Placement, Skeleton, project_keypoints, project_skeletons
from storage.errors import UserError
from storage.files import new_id
from storage.keypoints import MOST_KEYPOINTS
from storage.labels import ObjectKey
from storage.project import Project


def skeleton(project: Project, label: str, names: Sequence[str]) -> Skeleton:
    """A definition that takes the place of the label's earlier ones, ready to write."""
    if len(names) > MOST_KEYPOINTS:
        raise UserError(f"That makes {len(names)} keypoints for {label}; the limit is {MOST_KEYPOINTS}.")
    if any(not 0 < len(name) <= 200 for name in names):
        raise UserError("The name of a keypoint has 1 to 200 characters.")
    folded = [unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in names]
    if repeated := [name for name, plain in zip(names, folded, strict=True) if folded.count(plain) > 1]:
        raise UserError(f"{label} would have two keypoints called {repeated[-1]}. Give each one name and spelling.")
    latest = max((earlier.id for earlier in project_skeletons(project)), default="")
    return Skeleton(id=new_id(after=latest), label=label, names=tuple(names))


def define(annotations: Annotations, key: ObjectKey, names: Sequence[str]) -> None:
    """Set the keypoints of an object's label. Places of names that are dropped are kept, and return with the name."""
    _check(annotations, key, 0)
    if tuple(names) != project_keypoints(annotations.project).get(key.label, ()):
        annotations.write(skeletons=[skeleton(annotations.project, key.label, names)])


def place(annotations: Annotations, key: ObjectKey, frame: int, name: str, point: Keypoint | None) -> None:
    """Put a keypoint somewhere, mark it hidden, or (None) take it away."""
    _check(annotations, key, frame)
    if not name:
        raise UserError(f"Name the keypoints of {key.label} first, on the right.")
    if point and point.at and not in_picture(annotations, *point.at):
        raise UserError("That click is outside the picture.")
    entry = annotations.at(frame).get(key)
    back = [Change(key, frame, "cleared")] if point and point.at and entry and entry.state == "absent" else []
    annotations.write(back, placements=[Placement.of(key, frame, {name: point})])


def confirm(annotations: Annotations, key: ObjectKey, frame: int) -> None:
    """Say that an object's carried keypoints in a frame are right."""
    points = annotations.points(frame).get(key, {})
    if not (checked := {name: Keypoint(at=point.at) for name, point in points.items() if point.carried}):
        raise UserError("This object has no carried keypoints in this frame.")
    annotations.write(placements=[Placement.of(key, frame, checked)])


def in_picture(annotations: Annotations, x: float, y: float) -> bool:
    return -0.5 <= x <= annotations.video.width - 0.5 and -0.5 <= y <= annotations.video.height - 0.5


def _check(annotations: Annotations, key: ObjectKey, frame: int) -> None:
    annotations.video.check_frame(frame)
    if key not in annotations.objects:
        raise UserError("Choose an object first, or add one.")
