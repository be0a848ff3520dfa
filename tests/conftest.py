import os
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from octron_engine.workflows.simulate.recording import Recording
from octron_engine.workflows.simulate.scene import Scene
from storage.project import Project
from tests import helpers

if "PYTEST_XDIST_WORKER" in os.environ:  # Two workers with a thread each beat two that fight over the cores.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENCV_FOR_THREADS_NUM"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "project")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("OCTRON_LAB_DATA"):
        pytest.skip("OCTRON_LAB_DATA does not name the folder of public sample recordings")
    return Path(os.environ["OCTRON_LAB_DATA"])


@pytest.fixture(scope="session")
def pair():
    """A short recording of two whole animals."""
    return Recording(Scene(animals=2, frames=60, size=256, length=52, parts=False, seed=3))


@pytest.fixture(scope="session")
def pair_file(pair, tmp_path_factory):
    return once(tmp_path_factory, "footage", lambda folder: pair.write(folder / "pair.mp4") or folder / "pair.mp4")


@pytest.fixture
def video(project, pair_file):
    return helpers.add_video(project, pair_file)


def once(tmp_path_factory, name, make):
    """What `make(folder)` returns. Of several test processes, the first to ask makes it for all."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    with FileLock(f"{folder}.lock"):
        if not (made := folder / "made.pickle").is_file():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            made.write_bytes(pickle.dumps(make(folder)))
    return pickle.loads(made.read_bytes())


@pytest.fixture(scope="session")
def _trained(pair, pair_file, tmp_path_factory):
    from octron_engine.segment.train import train
    from octron_engine.settings import TrainSettings

    def make(folder):
        project = Project.create(folder / "project")
        helpers.annotate_truth(project, helpers.add_video(project, pair_file), pair, range(0, 60, 3))
        train(project, TrainSettings(epochs=6))
        return project

    return once(tmp_path_factory, "trained", make)


@pytest.fixture(scope="session")
def _shoal(tmp_path_factory):
    from octron_engine.settings import LinkSettings
    from octron_engine.track.link import link_video

    def make(folder):
        segmentation, truth = helpers.simulated(
            Project.create(folder / "project"), Recording(helpers.SHOAL), merging=True
        )
        link_video(segmentation, LinkSettings(animals=helpers.SHOAL.count))
        return segmentation, truth

    return once(tmp_path_factory, "shoal", make)


@pytest.fixture
def shoal(_shoal, tmp_path):
    """The segmentation and the truth, in a copy of a project where eight distinct animals are linked by default."""
    segmentation, truth = _shoal
    return replace(
        segmentation, project=Project.open(shutil.copytree(segmentation.project.root, tmp_path / "shoal"))
    ), truth


@pytest.fixture
def trained(_trained, tmp_path):
    """A copy of a project whose compact model has learnt the pair from exact masks."""
    return Project.open(shutil.copytree(_trained.root, tmp_path / "trained"))
