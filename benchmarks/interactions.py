"""The full sweep over 500,000 frames, and the classifier beside the best rule: python -m benchmarks.interactions"""

import tempfile
import time
from pathlib import Path

from octron_engine.behaviour.settings import Grid
from octron_engine.behaviour.sweep import sweep
from octron_engine.behaviour.train import learn
from storage.project import Project
from tests.behaviour.helpers import STRATEGIES, simulated_pair


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        project = Project.create(Path(folder, "sweep"))
        video = simulated_pair(project, 500_000)
        wall, cpu = time.perf_counter(), time.process_time()
        table, _ = sweep(project, [video], STRATEGIES, ["cleaning"], Grid())
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"{len(table)} rules over 500,000 frames, read from disk: {wall:.2f} s ({cpu:.2f} s of CPU); target 5 s")
        for seed in range(1, 7):
            project = Project.create(Path(folder, f"seed-{seed}"))
            scores = learn(project, [simulated_pair(project, 60_000, seed)], STRATEGIES, ["cleaning"]).held_out
            rule, matched = scores["best rule"], scores["classifier at the rule's recall"]
            print(
                f"Simulated pair {seed}: at recall {rule.scores()['recall']:.2f}, the rule has {rule.false_positive} "
                f"false frames and the classifier {matched.false_positive}; target half or fewer"
            )


if __name__ == "__main__":
    main()
