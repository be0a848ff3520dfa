"""Spreading the segmenting over a Dask cluster whose workers see the project and its videos at the same paths."""

import time
from collections.abc import Generator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from octron_engine import __version__
from octron_engine.segment.inference import ModelChoice
from octron_engine.segment.parts import segment_part
from storage.detections import Segmentation
from storage.errors import UserError

CONNECT_S, POLL_S = 15, 0.2


def _ready(root: str, version: str) -> str | None:
    """Run on each worker: what is wrong with it, if anything."""
    if __version__ != version:
        return f"it has octron-lab {__version__}, not {version}"
    return None if Path(root).is_dir() else f"it cannot see {root}"


def _part(*arguments: Any) -> int:
    from distributed import get_worker

    if get_worker().state.nthreads > 1:
        raise UserError("Start the workers with --nthreads 1: each runs one network, on all its cores or its GPU.")
    return segment_part(*arguments)


class Cluster:
    """A part whose worker dies is given to another by the scheduler."""

    def __init__(self, address: str, choice: ModelChoice) -> None:
        if not find_spec("distributed"):
            raise UserError("A cluster needs Dask. Install it: pip install distributed")
        from distributed import Client

        try:
            self._client = Client(address, timeout=CONNECT_S, set_as_default=False)
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            cause = str(error).partition("\n")[0]
            raise UserError(f"No Dask scheduler answers at {address} ({cause}).") from error
        self._choice, self._futures = choice, dict[str, list[Any]]()
        for worker, problem in self._client.run(
            _ready, str(choice.project.root), __version__, on_error="return"
        ).items():
            if problem:
                self._client.close()
                raise UserError(f"The worker at {worker} cannot be used: {problem}.")

    def submit(self, segmentation: Segmentation) -> None:
        """Videos are worked on in the order in which they are submitted."""
        video, rank = segmentation.video, len(self._futures)
        self._futures[video.id] = [
            self._client.submit(_part, *self._choice.address, video, part, pure=False, priority=-rank)
            for part in segmentation.missing_parts()
        ]

    def finished(self, segmentation: Segmentation) -> Generator[int, None, None]:
        """Frames done, as parts finish. While none does it yields 0, which lets the caller cancel."""
        from distributed import KilledWorker

        waiting = set(self._futures[segmentation.video.id])
        while waiting:
            time.sleep(POLL_S)
            waiting -= (done := {future for future in waiting if future.done()})
            try:
                yield sum(future.result() for future in done)
            except KilledWorker as error:
                raise UserError("Several workers died on the same frames, perhaps for lack of memory.") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()
