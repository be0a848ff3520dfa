import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from octron_engine.analysis.registry import analyse
from octron_engine.track.review.proofread import Proofreader
from octron_engine.video.writer import write_video
from storage.events import Event, save_events
from storage.project import Project
from storage.setups import update_setup
from tests.analysis.conftest import track_blocks
from tests.conftest import once
from tests.helpers import add_video

SPEEDS = {"a.mp4": 1, "b.mp4": 2, "c.mp4": 4, "d.mp4": 5, "e.mp4": 7}  # Pixels a frame, for 20 steps.
MEAN_X = {name: 4.5 + 10 * speed for name, speed in SPEEDS.items()}
DISTANCE = "select video, value from measures where measure = 'distance' and individual = 'fish_2'"


@pytest.fixture(scope="session")
def _five(tmp_path_factory):
    from octron_engine.core.objects import declarations
    from storage.annotations import Annotations, Change
    from storage.labels import Label, ObjectKey
    from tests.helpers import block

    def make(folder):
        project = Project.create(folder / "five")
        for name, speed in SPEEDS.items():
            write_video(folder / name, [np.full((64, 160, 3), 20 * speed, np.uint8)] * 21, 30)
            video = add_video(project, folder / name, copy=True)
            track_blocks(project, video, lambda n, speed=speed: [(speed * n, y) for y in (0, 40)])
            Proofreader(project, video).swap("fish_1", "fish_2", 0)
            update_setup(project, video, metadata={"group": "slow" if speed < 5 else "fast"})
            save_events(project, video, "boris", "", [Event("dart", 0, speed)])
            log, key = Annotations(project, video), ObjectKey("fish", "fish_1")
            log.write([Change(key, 0, "mask", mask=block(0, 0))], declarations(log, [(Label(name="fish"), "fish_1")]))
        analyse(project, "movement")
        return project

    return once(tmp_path_factory, "five", make)


@pytest.fixture
def five(_five, tmp_path, monkeypatch):
    """Five tracked, edited and analysed videos. In each, two fish swim right at its speed."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))
    return Project.open(shutil.copytree(_five.root, tmp_path / "five", copy_function=shutil.copy))


def by_video(table):
    return dict(zip(*table.to_pydict().values(), strict=True))


def unprivileged():
    """What to put before a command for permissions to bind it, even under root."""
    if os.name != "posix" or (os.geteuid() == 0 and not shutil.which("setpriv")):
        pytest.skip("Permissions cannot be made to bind here")
    return ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []


def python(code, *arguments, before=()):
    command = [*before, sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout
