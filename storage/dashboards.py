"""Named dashboards of pinned figures, and saved queries."""

from collections.abc import Sequence
from typing import Any

from pydantic import JsonValue

from storage import history
from storage.errors import UserError
from storage.files import Record
from storage.labels import Name
from storage.project import Project


class Pin(Record):
    """How to draw a figure, not the drawing: it follows the data."""

    figure: str
    title: str
    parameters: dict[str, JsonValue]


class Saved(Record):
    dashboards: dict[Name, tuple[Pin, ...]] = {}  # noqa: RUF012
    queries: dict[Name, str] = {}  # noqa: RUF012


def read_saved(project: Project) -> Saved:
    path = project.root / "dashboards.json"
    return Saved.read(path) if path.is_file() else Saved()


def _save(project: Project, section: str, name: str, value: Any) -> None:
    if not 0 < len(name := name.strip()) <= 200:
        raise UserError("Give it a name of up to 200 characters.")
    with project.lock("dashboards"):
        saved = read_saved(project)
        entries = {key: item for key, item in (getattr(saved, section) | {name: value}).items() if item}
        history.write(project, project.root / "dashboards.json", Saved(**dict(saved) | {section: entries}))


def save_query(project: Project, name: str, sql: str) -> None:
    """An empty query removes it."""
    _save(project, "queries", name, sql)


def pin(project: Project, dashboard: str, item: Pin) -> None:
    with project.lock("dashboards"):
        _save(project, "dashboards", dashboard, (*_others(project, dashboard, item), item))


def unpin(project: Project, dashboard: str, item: Pin) -> None:
    with project.lock("dashboards"):
        _save(project, "dashboards", dashboard, _others(project, dashboard, item))


def _others(project: Project, dashboard: str, item: Pin) -> Sequence[Pin]:
    return [other for other in read_saved(project).dashboards.get(dashboard.strip(), ()) if other != item]
