"""The one way in which analyses, model families, trackers, formats, figures and jobs are listed and found by name."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from storage.errors import UserError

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
