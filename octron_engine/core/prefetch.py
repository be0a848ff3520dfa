"""Running a producer ahead of its consumer."""

import queue
import threading
from collections.abc import Generator, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


def prefetch(items: Iterable[T], depth: int) -> Generator[T, None, None]:
    """Iterate `items` in another thread, at most `depth` ahead. Its errors are raised here; closing this stops it."""
    waiting: queue.Queue[tuple[bool, Any]] = queue.Queue(depth)
    stopped = threading.Event()

    def produce() -> None:
        failure = None
        try:
            for item in items:
                waiting.put((True, item))
                if stopped.is_set():
                    break
        except BaseException as error:
            failure = error
        waiting.put((False, failure))

    thread = threading.Thread(target=produce, daemon=True)
    thread.start()
    more = True
    try:
        while more:
            more, value = waiting.get()
            if more:
                yield value
            elif value:
                raise value
    finally:
        stopped.set()
        while more:
            more, _ = waiting.get()
        thread.join()
