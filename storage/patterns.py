"""Skin-pattern models. Each keeps its own folder, so fitting again never loses the names given to clusters."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from storage import history
from storage.errors import UserError
from storage.files import Record
from storage.labels import Name
from storage.project import Project
from storage.videos import Video


class PatternFit(Record):
    settings: dict[str, JsonValue]
    kind: Name
    training_loss: tuple[float, ...]
    validation_loss: tuple[float, ...]
    clusters: int


class Classes(Record):
    names: dict[int, Name] = {}  # noqa: RUF012


@dataclass(frozen=True)
class PatternModel:
    folder: Path

    def fit(self) -> PatternFit:
        return PatternFit.read(self.folder / "fit.json")

    def crops(self, video: Video) -> Path:
        """A Zarr array with one L* crop for each of the video's rows in `patterns`."""
        return self.folder / "crops" / f"{video.id}.zarr"

    def classes(self) -> dict[int, str]:
        return Classes.read(self.folder / "classes.json").names if (self.folder / "classes.json").is_file() else {}

    def name_classes(self, project: Project, names: Mapping[int, str]) -> None:
        if unknown := set(names) - set(range(self.fit().clusters)):
            raise UserError(f"There is no cluster {min(unknown)}; they are numbered 0 to {self.fit().clusters - 1}.")
        with project.lock("classes"):
            kept = {cluster: name.strip()[:200] for cluster, name in (self.classes() | dict(names)).items()}
            classes = Classes(names={cluster: name for cluster, name in kept.items() if name})
            history.write(project, self.folder / "classes.json", classes)


def current_pattern_model(project: Project) -> PatternModel | None:
    fits = sorted((project.analyses / "pattern").glob("*/fit.json"))
    return PatternModel(fits[-1].parent) if fits else None
