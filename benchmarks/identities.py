"""The identity solver against motion alone and BoxMOT, on simulated scenes with imperfect detections.

python -m benchmarks.identities [SCENE...] [--seed N] [--uncounted]
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from octron_engine.settings import LinkSettings
from octron_engine.track.boxmot_trackers import DEFAULTS
from octron_engine.track.evaluate import evaluate_tracks
from octron_engine.track.link import link_video
from octron_engine.track.review.queue import quality
from octron_engine.workflows.simulate.recording import Recording
from octron_engine.workflows.simulate.scene import Scene
from storage.project import Project
from tests.helpers import simulated

SIZES = {
    2: Scene(animals=2, size=200, frames=1200),
    8: Scene(animals=8, size=400, frames=600),
    30: Scene(animals=30, size=800, frames=450),
}
SCENES = {
    f"{count}-{'distinct' if distinct else 'identical'}-{'hiding' if hiding else 'open'}": replace(
        scene, length=48, parts=False, distinct=distinct, exits=hiding, occluder=hiding
    )
    for count, scene in SIZES.items()
    for distinct in (True, False)
    for hiding in (False, True)
}
SCENES["8-distinct-long"] = replace(SCENES["8-distinct-open"], frames=6000)


def run(scene: Scene, folder: Path, counted: bool) -> str:
    project = Project.create(folder)
    segmentation, truth = simulated(project, Recording(scene), merging=True)
    video, started = segmentation.video, time.perf_counter()
    link_video(segmentation, LinkSettings(animals=scene.count if counted else None))
    seconds, tested = time.perf_counter() - started, quality(project, video).appearance_accuracy
    table = evaluate_tracks(project, video, truth, scene.length / 2, ["motion", *map(str.lower, DEFAULTS)]).set_index(
        "tracker"
    )
    scores = table.IDF1.round(3)
    found = table.individuals["current result"]
    return (
        f"identity {scores['current result']:.3f} ({found}) in {seconds:4.1f} s | motion {scores['motion']:.3f} | "
        f"best BoxMOT {scores.iloc[2:].max():.3f} ({scores.iloc[2:].idxmax()}) | appearance test {tested or 0:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", default=list(SCENES)[:-1])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--uncounted", action="store_true", help="do not give the number of animals")
    arguments = parser.parse_args()
    for name in arguments.scenes:
        with tempfile.TemporaryDirectory() as scratch:
            print(
                f"{name:20} {run(replace(SCENES[name], seed=arguments.seed), Path(scratch), not arguments.uncounted)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
