"""The result of one item of a batch. One failure never stops the rest."""

from collections.abc import Callable
from dataclasses import dataclass

from storage.errors import UserError


@dataclass(frozen=True)
class Outcome:
    name: str
    message: str
    failed: bool = False

    def __str__(self) -> str:
        return self.message if self.name in self.message else f"{self.name}: {self.message}"


def attempt(name: str, work: Callable[[], str]) -> Outcome:
    try:
        return Outcome(name, work())
    except (UserError, PermissionError) as error:
        return Outcome(name, str(error), failed=True)


def summarised(outcomes: list[Outcome]) -> str:
    """All the messages; as an error if any item failed."""
    message = "\n".join(map(str, outcomes))
    if any(outcome.failed for outcome in outcomes):
        raise UserError(message)
    return message
