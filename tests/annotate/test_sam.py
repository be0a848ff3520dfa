"""With the real SAM 2.1 tiny, against the simulator's exact masks."""

import shutil

import numpy as np
import pytest

from octron_engine.annotate.annotate import annotate
from octron_engine.core import shapes
from octron_engine.formats.prompts import PromptedObject
from octron_engine.models.hub import sam_weights
from octron_engine.models.sam.follow import Follower, Sighting, View, flag_confusions, look, remind
from octron_engine.models.sam.prompts import mask_from_prompt
from octron_engine.models.sam.sam import RECENT, load_sam
from octron_engine.settings import AnnotateSettings, SamSettings
from octron_engine.video.writer import write_video
from octron_engine.workflows.simulate.recording import Recording
from octron_engine.workflows.simulate.scene import Scene
from storage.annotations import Annotations, Prompt
from storage.errors import UserError
from storage.labels import ObjectKey
from tests.helpers import add_video, block

FIRST = ObjectKey("squid", "squid1")


@pytest.fixture(scope="module")
def sam():
    return load_sam(SamSettings())


def boxes(recording, frame):
    masks = recording.frame(frame)[1]
    return [PromptedObject(frame, recording.labels[0], key.individual, Prompt(box=m.box)) for key, m in masks.items()]


@pytest.mark.parametrize("kind", ["box", "points", "outline"])
def test_each_kind_of_prompt_gives_the_animal(sam, pair, kind):
    image, masks = pair.frame(0)
    truth, heading = masks[FIRST], pair.moves.heading[0, 0]
    along = 0.25 * pair.scene.length * np.array([np.cos(heading), np.sin(heading)])
    x0, y0, x1, y1 = np.add(truth.box, (-3, -3, 3, 3)).tolist()
    prompt = {
        "box": Prompt(box=truth.box),
        "points": Prompt(points=[(*(truth.centroid + along), True), (*(truth.centroid - along), True)]),
        "outline": Prompt(outline=[(x0, y0), (x1, y0), (x1, y1), (x0, y1)]),
    }[kind]
    assert mask_from_prompt(sam, image, prompt)[0].iou(truth) > 0.85


def test_propagation_goes_both_ways_with_a_stride_and_records_its_source(project, video, pair):
    annotate(project, video, boxes(pair, 30), AnnotateSettings(frames=4, stride=3))
    annotations = Annotations(project, video)
    assert annotations.frames() == [24, 27, 30, 33, 36]
    for entry in annotations.entries():
        assert entry.source == ("prompted" if entry.frame == 30 else "propagated")
        assert annotations.mask(entry).iou(pair.frame(entry.frame)[1][entry.key]) > 0.8
    assert annotations.undo() and annotations.frames() == [30]


def test_a_lost_animal_is_found_in_the_whole_frame_and_a_vanished_one_is_flagged(project, tmp_path):
    alone = Recording(Scene(animals=1, frames=200, size=256, length=44, parts=False, patterns=False, seed=1))
    away = np.hypot(alone.moves.x[:, 0] - alone.moves.x[1, 0], alone.moves.y[:, 0] - alone.moves.y[1, 0])
    later = int(np.argmax(away > 2.3 * 44))
    empty = Recording(Scene(animals=0, frames=1, size=256, length=44, seed=1)).frame(0)[0]
    write_video(tmp_path / "cut.mp4", [alone.frame(n)[0] for n in (0, 1, later)] + [empty] * 2, 30)
    video = add_video(project, tmp_path / "cut.mp4")
    result = annotate(project, video, boxes(alone, 0), AnnotateSettings(frames=4, stride=1))
    annotations = Annotations(project, video)
    assert [entry.state for entry in annotations.entries()] == ["mask", "mask", "mask", "flagged"]
    assert annotations.masks(2)[FIRST].iou(alone.frame(later)[1][FIRST]) > 0.75
    assert [(stop.key, stop.frame) for stop in result.stops] == [(FIRST, 3)]


def test_an_animal_is_followed_as_it_grows_and_comes_out_of_hiding(project, tmp_path):
    scene = Scene(1, frames=60, size=320, length=44, parts=False, growth=2.2, hidden=range(28, 31), speed=3)
    (recording := Recording(scene)).write(tmp_path / "hard.mp4")
    video = add_video(project, tmp_path / "hard.mp4")
    result = annotate(project, video, boxes(recording, 0), AnnotateSettings(frames=29, stride=2))
    annotations = Annotations(project, video)
    assert not result.stops and not annotations.masks(30)
    assert all(annotations.masks(n)[FIRST].iou(recording.frame(n)[1][FIRST]) > 0.8 for n in (56, 58))


def follower(name, mask):
    return Follower(ObjectKey("fish", name), "animal", View(None, mask), 224, shapes.extent(mask), areas=[mask.area])


def test_collapse_swelling_jumps_and_merges_are_caught():
    a, b = follower("a", block(0, 0)), follower("b", block(12, 0))
    assert a.problem(block(2, 1), 0.7) is None
    assert "collapsed" in a.problem(block(0, 0, 4, 4), 0.7)
    assert "swelled" in a.problem(block(0, 0, 22, 10), 0.7)
    assert a.problem(block(0, 0, 22, 10), 0.9) is None  # Wings that SAM 2 is sure of.
    assert "jumped" in a.problem(block(200, 0), 0.9)
    sightings = {a: Sighting(block(8, 0), None, None), b: Sighting(block(10, 0), None, None)}
    flag_confusions(sightings, [])
    assert [sighting.problem for sighting in sightings.values()] == [f"its mask merged with {n} (fish)" for n in "ba"]


def test_memory_stops_growing(sam, pair):
    image, masks = pair.frame(0)
    one = Follower.start(sam, FIRST, "animal", View(image, masks[FIRST]))
    remind(sam, {one: one.last})
    for frame in range(1, RECENT + 3):
        image = pair.frame(frame)[0]
        one.take(look(sam, image, {one: one.window(image, 1)})[one], image, 1)
    assert (len(one.lasting), len(one.recent)) == (1, RECENT)


def test_weights_come_from_a_folder_and_the_wrong_size_is_named(tmp_path):
    with pytest.raises(UserError, match=r"holds no SAM 2\.1 small"):
        sam_weights("small").find(tmp_path)
    shutil.copy(sam_weights("tiny").find(), tmp_path / "model.safetensors")
    assert sam_weights("tiny").find(tmp_path) == tmp_path / "model.safetensors"
    with pytest.raises(UserError, match=r"does not hold SAM 2\.1 small"):
        load_sam(SamSettings(size="small", folder=tmp_path))
