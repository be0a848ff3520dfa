import subprocess
import sys

import cv2
import numpy as np
import pytest

from octron_engine.models.protocol import Detection
from octron_engine.settings import LinkSettings
from octron_engine.track.link import link_video
from octron_engine.track.trackers import TRACKERS
from octron_engine.workflows.simulate.recording import Recording
from octron_engine.workflows.simulate.scene import Scene
from storage.errors import UserError
from storage.labels import Label
from storage.masks import Mask
from tests.helpers import annotate_truth, block, idf1, simulated, store_detections, tracks

WORM = [Label(name="worm")]
SEVERAL = [name for name in TRACKERS if name != "single"]


def linked(project, video, detections_at, labels=WORM, **settings):
    link_video(store_detections(project, video, labels, detections_at), LinkSettings(appearance=False, **settings))
    return tracks(project, video)


def thin(x, y, dx, dy):
    return Mask.trimmed(cv2.line(np.zeros((256, 256), np.uint8), (x, y), (x + dx, y + dy), 1, 2))


@pytest.mark.parametrize("tracker", TRACKERS)
def test_no_detections_give_no_tracks(project, video, tracker):
    assert linked(project, video, lambda frame: [], tracker=tracker).empty


@pytest.mark.parametrize("tracker", SEVERAL)
def test_long_thin_animals_keep_their_identity_across_empty_frames(project, video, tracker):
    def sideways(frame):  # Each moves by more than its own width a frame.
        masks = [thin(10, 10 + 4 * frame, 60, 0), thin(240 - 2 * frame, 150, 0, 60)]
        return [] if frame in (20, 21, 22, 59) else [Detection("worm", mask, 0.9) for mask in masks]

    found = linked(project, video, sideways, tracker=tracker)
    assert found.groupby("individual").frame.count().tolist() == [56, 56]
    assert (found.groupby("individual").orientation_deg.std() < 1).all()


def test_listing_the_trackers_loads_none_of_them():
    code = "import sys, octron_engine.track.trackers; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "torch", "boxmot"} & set(loaded)


@pytest.mark.parametrize("tracker", TRACKERS)
def test_the_trackers_that_can_use_embeddings_are_given_them(tracker):
    assert TRACKERS[tracker].takes_embeddings == ("use_embeddings" in TRACKERS[tracker].options())


def test_single_subject_keeps_the_surest_mask(project, video):
    def two(frame):
        return [Detection("worm", block(200, 200), 0.4), Detection("worm", block(frame, 0), 0.8)]

    found = linked(project, video, two, tracker="single")
    assert (set(found.individual), found.x0.tolist()) == ({"worm_1"}, list(range(60)))


def test_a_known_count_bridges_a_long_gap_and_ignores_debris(project, video):
    def scene(frame):
        found = [Detection("worm", block(3 * frame, 20), 0.9), Detection("worm", block(230, 230), 0.55)]
        return found + ([] if 20 <= frame < 35 else [Detection("worm", block(3 * frame, 120), 0.9)])

    found = linked(project, video, scene, animals=2, tracker="motion")
    assert sorted(found.groupby("individual").y0.agg(["min", "max", "count"]).values.tolist()) == [
        [20, 20, 60],
        [120, 120, 45],
    ]


def test_animals_that_pass_through_each_other_carry_straight_on(project, video):
    def crossing(frame):
        places = [(4 * frame, 100), (240 - 4 * frame, 102)]
        merged = abs(frame - 30) <= 2
        masks = [block(112, 100, 36, 12)] if merged else [block(x, y, 20) for x, y in places]
        return [Detection("worm", mask, 0.9) for mask in masks]

    for _, track in linked(project, video, crossing, tracker="motion").groupby("individual"):
        assert abs(track.x.iloc[-1] - track.x.iloc[0]) > 200


def test_parts_share_their_animals_name_and_annotated_names_are_used(project):
    recording = Recording(Scene(animals=3, frames=200, size=320, length=52, seed=2))
    segmentation, truth = simulated(project, recording)
    annotate_truth(project, segmentation.video, recording, [0])
    link_video(segmentation, LinkSettings(animals=3, tracker="motion"))
    found = tracks(project, segmentation.video)
    assert idf1(truth, found, 1) > 0.99
    assert len(truth.merge(found, on=list(truth.columns))) > 0.99 * len(truth)


def test_each_kind_has_its_own_count(project, video):
    labels = [Label(name="cleaner"), Label(name="client"), Label(name="ground", role="scenery")]

    def scene(frame):
        return [Detection(label.name, block(frame, 50 * n), 0.9) for n, label in enumerate(labels)]

    with pytest.raises(UserError, match="--animals cleaner=N --animals client=N"):
        linked(project, video, scene, labels, animals=2)
    found = linked(project, video, scene, labels, animals={"cleaner": 1, "client": 1})
    assert set(found.individual) == {"cleaner_1", "client_1", "ground_1"}


def test_tracker_settings_take_effect_and_wrong_ones_are_named(project, video):
    def faint(frame):
        return [Detection("worm", block(frame, 0), 0.6)]

    assert len(linked(project, video, faint, tracker="ByteTrack")) == 60
    assert linked(project, video, faint, tracker="ByteTrack", options={"track_thresh": 0.8}).empty
    with pytest.raises(UserError, match="no setting speed"):
        linked(project, video, faint, tracker="ocsort", options={"speed": 1})
