from concurrent.futures import ThreadPoolExecutor

import pytest

from octron_engine.annotate.editor import Editor
from octron_engine.annotate.suggest import suggest_frames
from octron_engine.video.writer import write_video
from storage.annotations import Annotations
from storage.errors import UserError
from storage.videos import list_videos
from tests.helpers import add_video


@pytest.fixture
def editor(project, video):
    return Editor(Annotations(project, video))


def test_parts_join_the_animal_that_lacks_them(editor):
    added = [editor.add(label, role="part", part_of="squid") for label in ("head", "mantle", "mantle", "head")]
    assert [key.individual for key in added] == ["squid1", "squid1", "squid2", "squid2"]
    with pytest.raises(UserError, match="already in use"):
        editor.add("fish", "squid1")


def test_brush_and_eraser_stay_inside_the_picture(editor):
    key = editor.add("fish")
    editor.brush(key, 0, [(-20, 50), (40, 50)], 5)
    assert editor.annotations.masks(0)[key].box == pytest.approx((0, 45, 45, 55), abs=1)
    editor.brush(key, 0, [(20, 50)], 60, erase=True)
    assert editor.annotations.frames() == []


def test_scenery_is_taken_as_drawn(editor):
    key = editor.add("ground", role="scenery")
    editor.outline(key, 0, [(10, 10), (109, 10), (109, 59), (10, 59)])
    assert editor.annotations.masks(0)[key].area == 100 * 50


def test_removing_renaming_and_deleting_can_be_undone(editor):
    key = editor.add("fish")
    for frame in range(3):
        editor.brush(key, frame, [(30, 30)], 4)
    before = editor.annotations.entries()
    for change in (lambda: editor.remove(key), lambda: editor.rename(key, "Wanda"), lambda: editor.delete_range(1, 2)):
        change()
        assert editor.annotations.entries() != before
        editor.annotations.undo()
        assert editor.annotations.entries() == before
    editor.rename(key, "Wanda")
    assert [(entry.individual, entry.frame) for entry in editor.annotations.entries()] == [
        ("Wanda", n) for n in range(3)
    ]


def test_two_writers_lose_nothing(project, video, editor):
    key = editor.add("fish")

    def write(frames):
        own = Editor(Annotations(project, video))
        for frame in frames:
            own.mark_absent(frame, [key])

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, [range(30), range(20, 50)]))
    merged = Annotations(project, video)
    assert merged.frames() == list(range(50)) and merged.clashes() == []


def test_a_prediction_becomes_the_right_objects_annotation(trained, pair):
    annotations = Annotations(trained, list_videos(trained)[0])
    Editor(annotations).accept_prediction(31)
    assert {entry.source for entry in annotations.at(31).values()} == {"model"}
    assert [mask.iou(pair.frame(31)[1][key]) > 0.8 for key, mask in annotations.masks(31).items()] == [True, True]


def test_suggestions_are_diverse_at_first_and_then_the_hard_frames(project, trained, pair, tmp_path):
    images = [pair.frame(0)[0]] * 20
    images[13] = images[13].copy()
    x0, y0, x1, y1 = next(iter(pair.frame(0)[1].values())).box
    images[13][y0 : y1 + 1, x0 : x1 + 1] = (196, 192, 172)
    write_video(tmp_path / "one hides.mp4", images, 30)
    assert 13 in suggest_frames(project, add_video(project, tmp_path / "one hides.mp4"), count=5).frames[:2]
    hardest = suggest_frames(trained, add_video(trained, tmp_path / "one hides.mp4"))
    assert hardest.frames[0] == 13 and "least sure" in hardest.reason
