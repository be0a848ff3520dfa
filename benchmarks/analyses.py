"""Analyses at scale: figures over ten million track rows, and posture and skin pattern on the demo's scene.

python -m benchmarks.analyses [--rows N]
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa

from octron_engine.analysis.registry import ANALYSES, analyse
from octron_engine.plots.registry import draw
from octron_engine.settings import LinkSettings
from octron_engine.track.link import link_video
from octron_engine.workflows.simulate.recording import Recording
from octron_engine.workflows.simulate.scene import Scene
from storage import lake, results, schemas
from storage.project import Project
from storage.videos import Video, save_video
from tests.helpers import simulated

ANIMALS = 10


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def lengthen(project: Project, video: Video, rows: int) -> Video:
    """Replace a short video's stored frames and tracks with random walks of any length."""
    frames, rng = rows // ANIMALS, np.random.default_rng(0)
    save_video(project, video := video.model_copy(update={"frame_count": frames, "duration_s": frames / 30}))
    stored = lake.read(lake.part(project, "frames", video))
    index = stored.take(np.minimum(np.arange(frames), len(stored) - 1))
    index = index.set_column(1, schemas.FRAME, [np.arange(frames)]).set_column(
        2, schemas.TIME, [np.arange(frames) / 30]
    )
    lake.write(
        lake.part(project, "frames", video),
        pa.concat_tables(
            [
                index[: len(stored)],
                index[len(stored) :].set_column(4, stored.field(4), pa.nulls(frames - len(stored), pa.int64())),
            ]
        ),
    )
    frame = np.repeat(np.arange(frames), ANIMALS)
    x, y = 240 + 200 * np.sin(np.cumsum(rng.normal(0, 0.01, (2, frames, ANIMALS)), axis=1)).reshape(2, -1)
    names = pa.array([f"squid_{n + 1}" for n in range(ANIMALS)]).take(np.tile(np.arange(ANIMALS), frames))
    table = results.read_tracks(project, video).take(np.zeros(len(frame), int))
    for name, values in {"frame": frame, "time_s": frame / 30, "individual": names, "x": x, "y": y}.items():
        table = table.set_column(table.schema.get_field_index(name), table.field(name), [values])
    lake.write(lake.part(project, "tracks", video), table, tracks="long", positions="long")
    return video


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as scratch:
        project = Project.create(Path(scratch))
        segmentation, truth = simulated(project, Recording(Scene(parts=False)))
        link_video(segmentation, LinkSettings(animals=3, tracker="motion"))
        ANALYSES["posture"].measure.load()  # Its libraries take a second to import, which is no part of the rate.
        print(f"posture      {len(truth) / seconds(lambda: analyse(project, 'posture')):7.0f} masks/s")
        for name in ("shape", "pattern"):
            print(f"{name:12} {seconds(lambda name=name: analyse(project, name)):7.1f} s")
        video = lengthen(project, segmentation.video, rows)
        print(f"movement     {seconds(lambda: analyse(project, 'movement')):7.1f} s, once, for {rows:,} rows")
        for title, name, parameters in (
            ("trajectories", "trajectories", {"video": video.name}),
            ("... by speed", "trajectories", {"video": video.name, "colour_by": "speed", "width_by": "area"}),
            ("... a minute", "trajectories", {"video": video.name, "start_s": 600, "stop_s": 660}),
            ("occupancy", "occupancy", {"videos": [video.name]}),
            ("time series", "time_series", {"video": video.name, "series": ["Speed"]}),
        ):
            print(
                f"{title:12} {seconds(lambda n=name, p=parameters: draw(project, n, **p).figure.to_json(), 3):7.2f} s"
            )


if __name__ == "__main__":
    main()
