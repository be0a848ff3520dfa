"""An embedding of each detection's appearance, and how far those can be trusted to tell animals apart."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from storage import lake
from storage.files import Record

CHANCE, TRUSTED = 0.75, 0.9  # Appearance counts for nothing up to the first accuracy, and fully from the second.


class Reliability(Record):
    """From tests that ask which of two animals, seconds later, is the one seen before."""

    tests: int = 0
    accuracy: float = 0.5
    sharpness: float = 0  # Log-odds for each unit of difference in similarity.
    same: float = 1  # Typical similarity of an animal to itself ...
    different: float = 0  # ... and to the others that it is most like.

    @property
    def error(self) -> float:
        """The error rate, allowing for how few tests there were."""
        return ((1 - self.accuracy) * self.tests + 1) / (self.tests + 2)

    @property
    def weight(self) -> float:
        return float(np.clip((1 - self.error - CHANCE) / (TRUSTED - CHANCE), 0, 1))


@dataclass(frozen=True)
class Embeddings:
    """Unit vectors (n, d), and `clear` (n,): 1 for a whole animal on its own, less for one that touches another."""

    vectors: np.ndarray
    clear: np.ndarray
    reliability: Reliability

    def take(self, rows: np.ndarray) -> "Embeddings":
        return replace(self, vectors=self.vectors[rows], clear=self.clear[rows])

    def means(self, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean embedding of the rows with each number in `unit` (−1 for none), and how much it rests on."""
        weighted = (self.vectors * self.clear[:, None]).T
        sums = np.stack([np.bincount(unit + 1, values, 1)[1:] for values in weighted], axis=1)
        return normalised(sums), np.bincount(unit + 1, self.clear, 1)[1:]

    def save(self, path: Path, detections: np.ndarray) -> None:
        vectors = pa.FixedSizeListArray.from_arrays(self.vectors.astype(np.float16).ravel(), self.vectors.shape[1])
        table = pa.table({"detection": detections, "vector": vectors, "clear": self.clear})
        lake.write(path, table, reliability=self.reliability.model_dump_json())

    @classmethod
    def load(cls, path: Path, detections: np.ndarray) -> "Embeddings | None":
        """The stored embeddings of these detections; None unless all are there."""
        if not path.is_file():
            return None
        table = lake.read(path)
        rows = np.minimum(np.searchsorted(table["detection"].to_numpy(), detections), len(table) - 1)
        if (table["detection"].to_numpy()[rows] != detections).any():
            return None
        vectors = table["vector"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)[rows]
        reliability = Reliability.model_validate_json(lake.note(path, "reliability") or "{}")
        return cls(vectors.astype(np.float32), table["clear"].to_numpy()[rows], reliability)


def normalised(vectors: np.ndarray) -> np.ndarray:
    """(..., d) vectors scaled to length 1. Zeros stay zeros."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def numbered(*keys: np.ndarray, where: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each combination of keys among the rows `where` (−1 elsewhere), and each one's first row."""
    rows, number = np.flatnonzero(where), np.full(len(where), -1)
    combined = np.ravel_multi_index([key[rows] for key in keys], [int(key.max(initial=0)) + 1 for key in keys])
    _, first, number[rows] = np.unique(combined, return_index=True, return_inverse=True)
    return number, rows[first]
