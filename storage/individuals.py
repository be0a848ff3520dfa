"""Animals whose names last across videos, with whatever the user records about them."""

import re
from collections.abc import Iterable, Mapping

import pyarrow as pa

from storage import history, schemas
from storage.errors import UserError
from storage.files import Record
from storage.labels import Name
from storage.project import Project


class Register(Record):
    individuals: dict[Name, dict[Name, str]] = {}  # noqa: RUF012


def is_numbered(name: str, kinds: Iterable[str]) -> bool:
    """Whether a name is one that trackers give out, which means nothing outside its video."""
    return any(re.fullmatch(rf"{re.escape(kind)}_\d+", name) for kind in kinds)


def read_individuals(project: Project) -> dict[str, dict[str, str]]:
    path = project.root / "individuals.json"
    return Register.read(path).individuals if path.is_file() else {}


def update_individuals(project: Project, changes: Mapping[str, Mapping[str, str]]) -> None:
    """Add animals and set their metadata. An empty value removes that entry; what is not mentioned stays."""
    with project.lock("individuals"):
        known = read_individuals(project)
        spelling = {column.lower(): column for values in known.values() for column in values}
        for name, values in changes.items():
            if not all(0 < len(text) <= 200 for text in (name, *values)) or "individual" in map(str.lower, values):
                raise UserError("Names and column titles need 1 to 200 characters, and no column may be 'individual'.")
            merged = known.get(name, {}) | {spelling.setdefault(key.lower(), key): text for key, text in values.items()}
            known[name] = {column: value for column, value in merged.items() if value}
        history.write(project, project.root / "individuals.json", Register(individuals=known))


def remove_individual(project: Project, name: str) -> None:
    with project.lock("individuals"):
        others = {other: values for other, values in read_individuals(project).items() if other != name}
        history.write(project, project.root / "individuals.json", Register(individuals=others))


def individuals_table(project: Project) -> pa.Table:
    known = read_individuals(project)
    columns = dict.fromkeys(column for values in known.values() for column in values)
    schema = pa.schema([schemas.INDIVIDUAL, *(pa.field(column, pa.string()) for column in columns)])
    return pa.Table.from_pylist([{"individual": name, **values} for name, values in sorted(known.items())], schema)
