"""The evaluation set: frames that no model learns from, and each annotator's own paintings of them."""

from dataclasses import dataclass
from pathlib import Path

from storage import history
from storage.errors import UserError
from storage.files import Record, new_id
from storage.labels import Name
from storage.models import FrameRef
from storage.project import Project


class Frames(Record):
    frames: tuple[FrameRef, ...]


class Person(Record):
    name: Name


@dataclass(frozen=True)
class Annotator:
    name: str
    root: Path  # Laid out like the project's annotations folder.


def frames_by_video(paths: list[Path]) -> dict[str, set[int]]:
    frames: dict[str, set[int]] = {}
    for ref in (ref for path in paths for ref in Frames.read(path).frames):
        frames.setdefault(ref.video_id, set()).add(ref.frame)
    return frames


def evaluation_frames(project: Project) -> dict[str, set[int]]:
    """By video id."""
    return frames_by_video(list(project.evaluation.glob("frames-*.json")))


def reserve(project: Project, frames: list[FrameRef]) -> None:
    path = project.evaluation / f"frames-{new_id()}.json"
    with history.replacing(project, path, f"a set of {len(frames)} evaluation frames"):
        Frames(frames=tuple(frames)).write(path)


def annotators(project: Project) -> list[Annotator]:
    paths = sorted(project.evaluation.glob("*/annotator.json"))
    return [Annotator(Person.read(path).name, path.parent) for path in paths]


def add_annotator(project: Project, name: str) -> Annotator:
    name = name.strip()
    with project.lock("annotators"):
        taken = {"consensus", *(other.name.lower() for other in annotators(project))}
        if not 0 < len(name) <= 200 or name.lower() in taken:
            raise UserError("Give the annotator a name that is not in use yet.")
        annotator = Annotator(name, project.evaluation / new_id())
        Person(name=name).write(annotator.root / "annotator.json")
    return annotator
