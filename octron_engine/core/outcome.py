"""The result of one item of a batch. One failure never stops the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from storage.errors import Unconfirmed, UserError

Result = TypeVar("Result", covariant=True)


@dataclass(frozen=True)
class Outcome(Generic[Result]):
    """An item's `result`, or the `error` that says in one line why it has none. With `asks`, that is a question."""

    name: str
    result: Result | None = None
    error: str | None = None
    asks: bool = False

    @property
    def failed(self) -> bool:
        return self.error is not None

    @property
    def message(self) -> str:
        return str(self.result) if self.error is None else self.error

    def __str__(self) -> str:
        return self.message if self.name in self.message else f"{self.name}: {self.message}"


def attempt(name: str, work: Callable[[], Result]) -> Outcome[Result]:
    """Do one item's work. A user's mistake becomes the outcome's error; any other exception is raised."""
    try:
        return Outcome(name, work())
    except (UserError, PermissionError) as error:
        return Outcome(name, error=str(error), asks=isinstance(error, Unconfirmed))


def summarised(outcomes: Sequence[Outcome[object]]) -> str:
    """All the messages; as an error if any item failed."""
    message = "\n".join(map(str, outcomes))
    if any(outcome.failed for outcome in outcomes):
        raise (Unconfirmed if any(outcome.asks for outcome in outcomes) else UserError)(message)
    return message
