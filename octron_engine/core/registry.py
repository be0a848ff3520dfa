"""The one way in which analyses, model families, trackers, formats, figures and jobs are listed and found by name."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, get_args, get_type_hints

from pydantic import ValidationError, validate_call

from storage.errors import UserError
from storage.project import Project
from storage.videos import Video, find_video
from storage.wording import first_problem

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class Lazy:
    """A function of the engine, named as `package.module:function`, that is imported when it is first needed.

    Listing a registry therefore loads no heavy library. The import rules count it as an import by the registry's file.
    """

    target: str

    def load(self) -> Callable[..., Any]:
        return pkgutil.resolve_name(f"octron_engine.{self.target}")

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.load()(*arguments, **keywords)

    def with_stored(self, project: Project, arguments: Mapping[str, object], **given: object) -> Any:
        """Call `function(project, ...)` with arguments that were kept as JSON, and so may come from anyone.

        Each is checked against its annotation and converted to it; a `Video` is found by its name.
        """
        values = dict(arguments)
        for key in (key for key, kind in get_type_hints(self.load()).items() if _holds_videos(kind)):
            if isinstance(name := values.get(key), str):
                values[key] = find_video(project, name)
            elif isinstance(name, list | tuple):
                values[key] = [find_video(project, str(each)) for each in name]
        try:
            return validate_call(config={"arbitrary_types_allowed": True})(self.load())(project, **values, **given)
        except ValidationError as error:
            raise UserError(f"That cannot be used: {first_problem(error)}.") from error


def _holds_videos(annotation: object) -> bool:
    return annotation is Video or any(map(_holds_videos, get_args(annotation)))


class Registry(dict[str, Entry]):
    """Entries by name. A name is found in any case, with or without its hyphens and underscores, or by an alias."""

    def __init__(self, noun: str, entries: Mapping[str, Entry], aliases: Mapping[str, str] | None = None) -> None:
        super().__init__(entries)
        self.noun, self.aliases = noun, aliases or {}

    def name_of(self, wanted: str) -> str:
        """The name under which an entry is listed. If there is none, the error lists them all."""
        for spelling, name in (*zip(self, self, strict=True), *self.aliases.items()):
            if _plain(spelling) == _plain(wanted):
                return name
        raise UserError(f"There is no {self.noun} {wanted}. Choose from: {', '.join(self)}.")

    def __missing__(self, wanted: str) -> Entry:
        return self[self.name_of(wanted)]


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")
