import numpy as np
import pytest

from octron_engine.analysis import space
from octron_engine.segment.protocol import Detection
from octron_engine.settings import LinkSettings
from octron_engine.track.link import link_video
from storage.labels import Label
from tests.helpers import block, store_detections


def selection(project, video, stride=1):
    """An animal in two parts that moves right, and whose head is missing in frames 20 to 29."""
    labels = [Label(name=name, role="part", part_of="squid") for name in ("head", "mantle")]

    def scene(frame):
        parts = [
            Detection("mantle", block(2 * frame, 100, 20), 0.9),
            Detection("head", block(2 * frame + 20, 100), 0.9),
        ]
        return parts[:1] if 20 <= frame < 30 else parts

    link_video(store_detections(project, video, labels, scene, stride), LinkSettings(animals=1))
    return space.Selection(project, video, space.individuals(project, video))


def test_an_animal_is_midway_between_its_parts_and_a_gap_breaks_the_line(project, video):
    paths = space.paths(selection(project, video)).to_pandas()
    assert (paths.x == 2 * paths.frame + 17).all()
    assert paths.groupby("stretch").frame.agg(["min", "max"]).values.tolist() == [[0, 19], [30, 59]]


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("sigma", [0, 2])
def test_occupancy_adds_up_to_the_time_seen(project, video, stride, sigma):
    seconds = space.occupancy(selection(project, video, stride), sigma=sigma).seconds
    assert np.nansum(seconds) == pytest.approx(50 / 30)
    assert set(np.nonzero(np.isfinite(seconds))[0]) == {int(105 / 256 * 45)}
