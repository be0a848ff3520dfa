"""The settings of the analyses. They belong to the project, so that every video is measured alike."""

from contextlib import suppress

from pydantic import BaseModel, JsonValue

from storage import earlier_stamps, history
from storage.files import Record
from storage.project import Project


class Chosen(Record):
    """For each analysis, the settings that differ from its defaults."""

    settings: dict[str, dict[str, JsonValue]] = {}  # noqa: RUF012


_unsaved: dict[Project, Chosen] = {}  # Finding them reads a footer of every table.


def chosen_settings(project: Project) -> dict[str, dict[str, JsonValue]]:
    if (path := project.analyses / "settings.json").is_file():
        return Chosen.read(path).settings
    chosen = _unsaved.pop(project, None) or Chosen(settings=earlier_stamps.usual_settings(project))
    with suppress(OSError), project.lock("settings"):  # A project that cannot be written to can still be read.
        if not path.is_file():
            chosen.write(path)
    if not path.is_file():
        _unsaved[project] = chosen
    return chosen.settings


def choose_settings(project: Project, name: str, settings: BaseModel) -> None:
    with project.lock("settings"):
        chosen, own = chosen_settings(project), settings.model_dump(mode="json", exclude_defaults=True)
        if own != chosen.get(name, {}):
            history.write(project, project.analyses / "settings.json", Chosen(settings=chosen | {name: own}))
