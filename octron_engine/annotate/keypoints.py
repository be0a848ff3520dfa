"""What keypoints may be called, and where they may lie."""

import unicodedata
from collections.abc import Sequence

from storage.annotations import (
    Annotations,
    Skeleton,
    project_skeletons,
)
from storage.errors import UserError
from storage.files import new_id
from storage.keypoints import MOST_KEYPOINTS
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


def in_picture(annotations: Annotations, x: float, y: float) -> bool:
    return -0.5 <= x <= annotations.video.width - 0.5 and -0.5 <= y <= annotations.video.height - 0.5
