"""How a long step tells its caller where it is. A caller cancels by raising from the callback."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, stage: str, done: float = 0, total: float = 0) -> None:
        """`total` is 0 when the length of the stage is not known."""


def silent(stage: str, done: float = 0, total: float = 0) -> None:
    pass


def prefixed(progress: Progress, prefix: str) -> Progress:
    return lambda stage, done=0, total=0: progress(f"{prefix}: {stage}", done, total)
