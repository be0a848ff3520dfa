"""Long random sessions in two tabs, through what the pages call."""

import json
from contextlib import suppress
from dataclasses import replace

import pytest

from octron_engine.annotate.editor import Editor
from octron_engine.annotate.steps import describe
from octron_engine.track.review.proofread import Proofreader
from pages.widgets.annotation_layer import AnnotationLayer
from pages.widgets.event_layer import EventLayer
from pages.widgets.layers import TrackLayer
from storage import evaluation
from storage.annotations import Annotations
from storage.errors import UserError
from storage.files import new_id
from storage.labels import ObjectKey
from tests import two_tabs


class AnnotatingTab:
    def __init__(self, layer):
        self.layer = layer

    def send(self, do, name=None, **more):
        for item in self.layer.state()["objects"]:
            if item["individual"] == name:
                more |= {"label": "fish", "object": item["ids"][0]}
        return self.layer.act(json.dumps({"id": new_id(), "do": do, "name": more.pop("new", "")} | more).encode())

    def author(self):
        return self.layer.author

    def reload(self):
        self.layer = replace(self.layer)

    def undo(self):
        self.send("undo")

    def redo(self):
        self.send("redo")

    def add(self, name):
        self.send("add", label="fish", individual=name)

    def rename(self, name, new):
        self.send("rename", name, new=new)

    def remove(self, name):
        self.send("remove", name)

    def brush(self, name, frame, at, erase):
        self.send("brush", name, frame=frame, points=[at], radius=5, erase=erase)

    def clear(self, name, frame):
        self.send("clear", name, frame=frame)

    def delete_range(self, name, first, last):
        log = Annotations(self.layer.project, self.layer.video, author=self.author())
        Editor(log).delete_range(first, last, [ObjectKey("fish", name)])

    def place(self, name, frame, at):
        with suppress(UserError):  # All are placed.
            self.send("place", name, frame=frame, point=at)

    def shows(self, stored):
        names = [item["individual"] for item in self.layer.state()["objects"]]
        assert two_tabs.read_overlay(names, self.layer.overlay(0, two_tabs.FRAMES[-1])) == stored


class ReviewingTab:
    def __init__(self, project, video, author):
        self.edits, self.layer = Proofreader(project, video, author).as_now_seen(), TrackLayer(project, video)

    def __getattr__(self, name):
        return getattr(self.edits, name)

    def reload(self):
        self.layer = TrackLayer(self.project, self.video)

    def shows(self, stored, count, undoable):
        self.edits = self.edits.as_now_seen()
        assert two_tabs.read_lanes(self.layer.overlay(0, 59)) == stored and len(self.history()) == count


@pytest.mark.parametrize("seed", two_tabs.seeds(3))
def test_annotating_at_random(project, video, seed):
    two_tabs.start_drawings(project, video)
    tabs = [AnnotatingTab(AnnotationLayer(project, video, author=name)) for name in "ab"]
    two_tabs.annotate_at_random(project, video, tabs, seed, 200)
    log = Annotations(project, video)
    assert all(describe(log, step).startswith(("a ", "the ")) for step in log.steps.values())


@pytest.mark.parametrize("seed", two_tabs.seeds(1))
def test_proofreading_at_random(project, video, seed):
    two_tabs.start_lanes(project, video)
    two_tabs.proofread_at_random(project, video, [ReviewingTab(project, video, name) for name in "ab"], seed, 50)


def test_proofreading_refuses_stale_names_and_an_undo_that_would_spoil_a_later_edit(project, video):
    two_tabs.start_lanes(project, video)
    a, b = (Proofreader(project, video, name) for name in "ab")
    stale = b.as_now_seen()
    a.swap("fish_1", "fish_2", 20)
    with pytest.raises(UserError, match="changed elsewhere"):
        stale.swap("fish_1", "fish_2", 20)
    with pytest.raises(UserError, match="no edit to undo"):
        b.undo()
    stale.delete("fish_3", 0, 29)
    a.delete("fish_1", 30)
    merge = b.merge("fish_3", "fish_1")
    before = two_tabs.stored_names(project, video)
    with pytest.raises(UserError, match='"Merged fish_3 into fish_1" builds on it'):
        a.undo()
    assert two_tabs.stored_names(project, video) == before
    a.undo(merge.id)
    a.undo()
    assert [edit.kind for edit in a.history()] == ["swap", "delete"]


def test_each_tab_undoes_its_own_events_and_erasing_spares_other_animals(project, video):
    a, b = (EventLayer(project, video, behaviors=("bite",), author=name) for name in "ab")

    def send(tab, kind, **more):
        state = tab.act(json.dumps({"kind": kind, "behaviors": ["bite"], "span": [5, 9]} | more).encode())
        return sorted(label["subject"] for label in state["labels"])

    send(a, "state", subject="x")
    assert send(b, "state", subject="y") == ["x", "y"]
    with pytest.raises(UserError, match="Several animals"):
        send(a, "erase")
    assert send(a, "undo") == ["y"]
    with pytest.raises(UserError, match="nothing of yours"):
        send(a, "undo")
    assert send(a, "erase") == [] and send(b, "undo", undoes=b.state()["theirs"]["at"]) == ["y"]


def test_an_annotator_cannot_undo_the_labels_they_were_given(project, video):
    from octron_engine.segment.accuracy import paintings

    two_tabs.start_drawings(project, video)
    person = evaluation.add_annotator(project, "Ada")
    paintings(project, video, person)
    tab = AnnotatingTab(AnnotationLayer(project, video, "Ada", person.root, (0,), author="a"))
    tab.brush("fish", 0, (9, 9), False)
    for _ in range(3):
        tab.undo()
    tab.shows(({"fish"}, {}, {}))
