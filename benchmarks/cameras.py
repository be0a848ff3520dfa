"""Simulated rigs: how often the faulty camera is found, how often a sound one is blamed, and the time for a long trial.

Run as `python -m benchmarks.cameras`.
"""

import time
from collections import Counter

import numpy as np

from octron_engine.multiview import calibrated
from storage.errors import UserError
from tests.cameras import rigs

SEEDS = 20


def verdict(count: int, degrees: float, seed: int) -> str:
    """Every camera is slightly off and has its own noise, as in a real rig; one is turned further by `degrees`."""
    random, rig = np.random.default_rng(seed), rigs.ring(count)
    truth, faulty = rigs.swim(np.arange(100) / 10, 3, seed), {seed % count} if degrees else set()
    views = [np.roll(rigs.film(c, truth, random.uniform(1, 4), seed * 9 + n), n, axis=1) for n, c in enumerate(rig)]
    known = [rigs.knocked(c, degrees if n in faulty else random.normal(0, 0.1)) for n, c in enumerate(rig)]
    try:
        out = set(range(count)) - calibrated.solve(known, views, 10, None).numbers.keys()
    except UserError:
        return "refused"
    return "right" if out == faulty else "blamed a sound one" if out - faulty else "missed"


def main() -> None:
    for count in (3, 4, 6):
        for degrees in (0, 1, 3, 8):
            found = Counter(verdict(count, degrees, seed) for seed in range(SEEDS))
            print(f"{count} cameras, one off by {degrees}°: {dict(found)}")
    rig, truth = rigs.ring(4), rigs.swim(np.arange(120_000) / 50, 2)
    views, start = [rigs.film(camera, truth, 1, n) for n, camera in enumerate(rig)], time.process_time()
    calibrated.solve(rig, views, 50, None)
    print(f"4 cameras, 120,000 frames, 2 animals of 3 keypoints: {time.process_time() - start:.1f} s of CPU")


if __name__ == "__main__":
    main()
