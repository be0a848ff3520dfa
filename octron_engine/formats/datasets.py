"""What the readers of training sets give."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from storage.masks import Mask

Outlined = tuple[str, str | None, Mask]  # The label, the individual if the set names it, and the mask.


@dataclass(frozen=True)
class LabelledFile:
    """A picture, and its masks given its width and height."""

    path: Path
    masks: Callable[[int, int], Iterator[Outlined]]
