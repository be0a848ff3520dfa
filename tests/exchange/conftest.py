import shutil

import pytest

from octron_engine.models.protocol import Detection
from octron_engine.settings import LinkSettings
from octron_engine.track.link import link_video
from octron_engine.track.review.proofread import Proofreader
from storage.labels import Label
from storage.masks import Mask
from storage.project import Project
from storage.videos import list_videos
from tests.helpers import add_video, block, store_detections

ODD = ['=a/b "x"', "NA"]  # The ring, and the bar.


def ring(frame):
    """Not square, with a hole and a separate piece."""
    pixels = block(0, 0, 30, 14).pixels
    pixels[4:9, 5:12] = pixels[:, 22:25] = False
    return Mask(20 + 2 * frame, 30, pixels)


def bar(frame):
    return None if 10 <= frame < 13 else block(200 - frame, 180, 40, 8)


@pytest.fixture(scope="session")
def _known(pair_file, tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("known") / "project")
    video = add_video(project, pair_file)

    def found(frame):
        return [Detection("<b>1", mask, 0.75) for mask in (ring(frame), bar(frame)) if mask]

    link_video(store_detections(project, video, [Label(name="<b>1")], found), LinkSettings(animals=2, tracker="motion"))
    for number, name in enumerate(ODD, 1):
        Proofreader(project, video).rename(f"<b>1_{number}", name)
    return project


@pytest.fixture
def known(_known, tmp_path):
    """A project, and its video with two animals whose masks and awkward names are known."""
    project = Project.open(shutil.copytree(_known.root, tmp_path / "known"))
    return project, list_videos(project)[0]
