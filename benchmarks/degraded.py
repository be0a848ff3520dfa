"""Errors of the default measures on 120 badly filmed walks, whose truth is known: python -m benchmarks.degraded"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from octron_engine.api import Study
from storage.keypoints import Pose
from storage.setups import update_setup
from tests.analysis.degraded import LINGERING, ZONE, Faults, Walk, filmed, store, walk

RATES, JITTERS, WALKS = (10, 12, 15, 25, 30, 60, 100, 200), (0.005, 0.015, 0.025), 120
Filter = Callable[[np.ndarray], np.ndarray]


def errors(study: Study, seed: int, noise_filter: Filter) -> dict[str, float]:
    """In per cent of the truth, and for a still animal's distance in per cent of its length."""
    rng = np.random.default_rng(seed)
    path, fps, jitter = walk(rng), rng.choice(RATES), rng.choice(JITTERS)

    def film(own: Walk) -> Pose:
        """In every other walk, all the keypoints share their jitter."""
        pose = filmed(rng, own, Faults(fps, missing=0.15, wild=0.05))
        shape = len(pose.points), 1 if seed % 2 else len(pose.names), 2
        pose.points[..., :2] += noise_filter(rng.normal(0, jitter * own.length, shape))
        return pose

    sitter = Walk(path.length, 0 * path.place + 3000, 0 * path.heading, path.still)
    update_setup(study.project, store(study.project, "walk", fps, a=film(path), b=film(sitter)), zones=[ZONE])
    found = study.measures().set_index(["individual", "measure"]).value
    wrong = {name: 100 * abs(found["a", name] / truth - 1) for name, truth in path.measures.items()}
    return wrong | {"still distance": 100 * found["b", "distance"] / path.length}


def main() -> None:
    kinds: dict[str, list[Filter]] = {"White": [np.asarray], "Lingering": list(LINGERING.values())}
    for name, filters in kinds.items():
        with tempfile.TemporaryDirectory() as folder:
            rows = [errors(Study(Path(folder, str(n))), n, filters[n % len(filters)]) for n in range(WALKS)]
        table = pd.DataFrame(rows)
        print(
            f"{name} jitter", pd.DataFrame({"worst %": table.max().round(1), "within 5%": (table <= 5).sum()}), sep="\n"
        )


if __name__ == "__main__":
    main()
