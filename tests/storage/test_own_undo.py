"""Undo in a log that several tabs and a propagation write to."""

import itertools
import shutil

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from octron_engine.annotate.editor import Editor
from storage.annotations import Annotations, Change, Keypoint
from storage.errors import UserError
from storage.labels import ObjectKey
from storage.project import Project
from tests.helpers import add_video, block

folders = itertools.count()


@pytest.fixture
def tabs(project, video):
    return [Annotations(project, video, author=name) for name in "ab"]


def pixels(annotations, key, frame=0):
    annotations.refresh()
    mask = annotations.masks(frame).get(key)
    return mask.window(0, 0, 60, 10) if mask else np.zeros((10, 60), bool)


def columns(annotations, key):
    return np.flatnonzero(pixels(annotations, key)[0]).tolist()


def everything(annotations):
    masks = [mask and (mask.box, mask.encode()) for mask in map(annotations.mask, annotations.entries())]
    points = [annotations.points(frame) for frame in annotations.frames()]
    return annotations.objects, annotations.entries(), masks, points, annotations.clashes(), annotations.steps


def test_undoing_a_stroke_leaves_the_other_tabs_even_where_they_cross(tabs):
    a, b = tabs
    key = Editor(a).add("fish")
    a.paint(key, 0, block(0, 0))
    b.paint(key, 0, block(5, 0))
    before = b.at(0)[key].id
    assert a.undo() and columns(b, key) == list(range(5, 15)) and b.at(0)[key].id != before
    assert a.undo() and columns(b, key) == list(range(5, 15)), "the object stays while it has the other tab's work"
    assert not a.undo()
    b.paint(key, 0, block(8, 0), erase=True)
    assert a.redo() and a.redo() and columns(a, key) == list(range(8)) and a.clashes() == []


def test_an_undone_propagation_stops_and_a_renamed_one_goes_on(project, video, tabs):
    a, b = tabs
    key = Editor(a).add("fish")
    step = a.begin_step()
    Editor(b).rename(key, "Wanda")
    Editor(b).add("fish", key.individual)
    (worker := Annotations(project, video)).hold_names(step)
    for frame in (1, 2):
        worker.write([Change(key, frame, "mask", "propagated", block(0, 0))], step=step)
    assert list(worker.at(2)) == [key]
    assert [(e.individual, e.frame) for e in Annotations(project, video).entries()] == [("Wanda", 1), ("Wanda", 2)]
    assert a.undo() and a.steps[step].undone
    with pytest.raises(UserError, match="undone"):
        worker.write([Change(key, 3, "mask", "propagated", block(0, 0))], step=step)
    assert a.frames() == [] and a.redo() and a.frames() == [1, 2]


def test_renaming_takes_the_parts_along_and_a_part_can_change_hands(tabs):
    editor = Editor(tabs[0])
    for label in ("head", "mantle", "mantle"):
        editor.brush(editor.add(label, role="part", part_of="squid"), 0, [(9, 9)], 3)
    editor.rename(ObjectKey("mantle", "squid1"), "Ada")
    assert list(tabs[0].masks(0)) == [("head", "Ada"), ("mantle", "Ada"), ("mantle", "squid2")]
    with pytest.raises(UserError, match="both annotated in frame 0"):
        editor.rename(ObjectKey("mantle", "Ada"), "squid2")
    editor.rename(ObjectKey("head", "Ada"), "squid2")
    assert list(tabs[0].masks(0)) == [("head", "squid2"), ("mantle", "Ada"), ("mantle", "squid2")]
    with pytest.raises(UserError, match="already in use"):
        editor.rename(editor.add("fish"), "Ada")


def test_an_undo_never_makes_one_animal_of_two(tabs):
    a, b = tabs
    Editor(a).rename(Editor(a).add("fish", "one"), "Wanda")
    Editor(b).add("fish", "one")
    with pytest.raises(UserError, match="two objects the name one"):
        a.undo()


@pytest.mark.parametrize("keys", [[], [ObjectKey("fish", "gone")]])
def test_an_empty_or_stale_choice_deletes_nothing(tabs, keys):
    editor = Editor(tabs[0])
    editor.brush(editor.add("fish"), 0, [(9, 9)], 3)
    with pytest.raises(UserError, match="Nothing was deleted"):
        editor.delete_range(0, 59, keys)
    assert tabs[0].frames() == [0]


def test_colleagues_work_is_matched_by_the_names_that_animals_have_now(project, video, pair_file, tmp_path):
    other = Project.create(tmp_path / "theirs")
    for frame, (place, names) in enumerate(((project, ["white", "dark"]), (other, ["dark", "white"]))):
        editor = Editor(Annotations(place, add_video(place, pair_file)))
        for key, name in zip([editor.add("mouse") for _ in names], names, strict=True):
            editor.annotations.paint(key, frame, block(len(name), 0))
            editor.rename(key, name)
    shutil.copytree(other.annotations / video.id, project.annotations / "from Sam")
    merged = Annotations(project, video)
    for frame in (0, 1):
        assert {key.individual: mask.x0 for key, mask in merged.masks(frame).items()} == {"white": 5, "dark": 4}


KINDS = ["paint", "paint", "erase", "clear", "place", "undo", "undo", "redo", "begin", "arrive", "arrive"]
KINDS += ["add", "rename", "remove"]


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(KINDS), *(st.integers(0, n) for n in (1, 1, 3))), min_size=8, max_size=20))
def test_reading_as_it_grows_equals_reading_afresh(project, video, tmp_path, actions):
    root = tmp_path / str(next(folders))
    tabs = [Annotations(project, video, root, name) for name in "ab"]
    Editor(tabs[0]).add("fish", "f0")
    worker, step, followed = Annotations(project, video, root), None, []
    for kind, who, frame, number in actions:
        editor, keys = Editor(tab := tabs[who]), list(tab.objects)
        try:
            match kind, keys[number % len(keys)] if keys else None:
                case "undo" | "redo", _:
                    getattr(tab, kind)()
                case "add", _:
                    editor.add("fish", f"f{number}")
                case "begin", _:
                    step, followed = tab.begin_step(), keys
                    worker.refresh()
                    worker.hold_names(step)
                case "arrive", _:
                    worker.write(
                        [Change(k, frame, "mask", "propagated", block(number, 0)) for k in followed], step=step
                    )
                case _, None:
                    pass
                case "paint" | "erase", key:
                    tab.paint(key, frame, block(6 * number, 0), kind == "erase")
                case "clear", key:
                    editor.delete_range(frame, frame, [key])
                case "place", key:
                    editor.place_keypoint(key, frame, "head", Keypoint(at=(number, 0)))
                case "rename", key:
                    editor.rename(key, f"f{frame + who}")
                case "remove", key:
                    editor.remove(key)
        except UserError:
            pass
        afresh = everything(Annotations(project, video, root))
        for view in tabs:
            view.refresh()
            assert everything(view) == afresh
