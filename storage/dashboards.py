"""Named dashboards of pinned figures, and saved queries."""

from collections.abc import Sequence
from typing import Any

from pydantic import JsonValue

from storage import damage, history
from storage.errors import UserError
from storage.files import Record
from storage.labels import Name
from storage.project import Project


class Pin(Record):
    """How to draw a figure, not the drawing: it follows the data."""

    figure: str
    title: str
    parameters: dict[str, JsonValue]

    def titled(self, title: str) -> "Pin":
        """An empty title changes nothing."""
        return self.model_copy(update={"title": " ".join(title.split()) or self.title})


class Saved(Record):
    dashboards: dict[Name, tuple[Pin, ...]] = {}  # noqa: RUF012
    queries: dict[Name, str] = {}  # noqa: RUF012


def stored_dashboards(project: Project) -> Saved:
    path = project.root / "dashboards.json"
    return Saved.read(path) if path.is_file() else Saved()


def read_saved(project: Project) -> Saved:
    """If their file is damaged there are none, and `damage.listener` is told. Nothing is then saved over it."""
    try:
        return stored_dashboards(project)
    except UserError as error:
        damage.tell("The list of saved dashboards and queries", str(error))
        return Saved()


def _save(project: Project, section: str, name: str, value: Any) -> None:
    if not 0 < len(name := name.strip()) <= 200:
        raise UserError("Give it a name of up to 200 characters.")
    with project.lock("dashboards"):
        saved = stored_dashboards(project)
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


def retitle(project: Project, dashboard: str, item: Pin, title: str) -> None:
    """The pin keeps its place."""
    with project.lock("dashboards"):
        pins, renamed = stored_dashboards(project).dashboards.get(dashboard, ()), item.titled(title)
        if item not in pins:
            raise UserError(f"{item.title} has been renamed or removed meanwhile.")
        if renamed != item and renamed in pins:
            raise UserError(f"This figure is on the dashboard as {renamed.title} already.")
        _save(project, "dashboards", dashboard, tuple(renamed if own == item else own for own in pins))


def _others(project: Project, dashboard: str, item: Pin) -> Sequence[Pin]:
    return [other for other in stored_dashboards(project).dashboards.get(dashboard.strip(), ()) if other != item]
