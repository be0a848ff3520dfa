"""How a long step tells its caller where it is. A caller cancels by raising from the callback."""

import logging
import os
from typing import Protocol, runtime_checkable

VERBOSE = "OCTRON_LAB_VERBOSE"


@runtime_checkable
class Progress(Protocol):
    def __call__(self, stage: str, done: float = 0, total: float = 0) -> None:
        """`total` is 0 when the length of the stage is not known."""


def silent(stage: str, done: float = 0, total: float = 0) -> None:
    pass


def prefixed(progress: Progress, prefix: str) -> Progress:
    return lambda stage, done=0, total=0: progress(f"{prefix}: {stage}", done, total)


def start_logging() -> None:
    """Send the engine's log to standard error, if the environment variable `VERBOSE` names is set."""
    if os.environ.get(VERBOSE):
        logging.basicConfig(format="%(asctime)s %(name)s: %(message)s", datefmt="%X")
        for package in ("octron_engine", "storage"):
            logging.getLogger(package).setLevel(logging.INFO)
