import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings

from octron_engine.simulate.recording import Recording
from octron_engine.simulate.scene import Scene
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
    path = tmp_path_factory.mktemp("footage") / "pair.mp4"
    pair.write(path)
    return path


@pytest.fixture
def video(project, pair_file):
    return helpers.add_video(project, pair_file)


@pytest.fixture(scope="session")
def _trained(pair, pair_file, tmp_path_factory):
    from octron_engine.segment.train import train
    from octron_engine.settings import TrainSettings

    project = Project.create(tmp_path_factory.mktemp("trained") / "project")
    helpers.annotate_truth(project, helpers.add_video(project, pair_file), pair, range(0, 60, 3))
    train(project, TrainSettings(epochs=6))
    return project


@pytest.fixture(scope="session")
def _shoal(tmp_path_factory):
    from octron_engine.settings import LinkSettings
    from octron_engine.track.link import link_video

    project, scene = Project.create(tmp_path_factory.mktemp("shoal") / "project"), helpers.SHOAL
    segmentation, truth = helpers.simulated(project, Recording(scene), merging=True)
    link_video(segmentation, LinkSettings(animals=scene.count))
    return segmentation, truth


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
