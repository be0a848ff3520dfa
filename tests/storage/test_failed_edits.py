"""An edit either reports success and is in force, or reports a failure and has changed nothing."""

import errno
import itertools
import os
import shutil
from contextlib import contextmanager

import pytest

from octron_engine.api import Study, UserError
from octron_engine.track.review.proofread import Proofreader
from storage import results
from storage.videos import find_video
from tests.storage.test_history import places, walkers


@pytest.fixture
def study(project, tmp_path):
    study = Study(project.root)
    for name, x in (("b.mp4", 40), ("a.mp4", 5), ("a.mp4", 10)):
        study.import_(walkers(tmp_path / "first.csv", x), name, fps=10)
    return study


@contextmanager
def disk_with(room):
    """It is full after this many writes."""
    calls, write = itertools.count(), os.fsync

    def filling(descriptor):
        if next(calls) >= room:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(descriptor)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        yield


def state(study):
    points = study.keypoints("a.mp4").groupby("individual", observed=True).x.last().round().to_dict()
    assert points == places(study)
    edits = Proofreader(study.project, find_video(study.project, "a.mp4")).history()
    return points, len(edits)


@pytest.mark.parametrize(
    ("work", "done"),
    [
        (lambda study: study.edit("a.mp4", "swap", "ann", "bob", first=9), ({"ann": 110, "bob": 10}, 1)),
        (lambda study: study.edit("a.mp4", "rename", "ann", "Eve"), ({"Eve": 10, "bob": 110}, 1)),
        (lambda study: study.restore(study.history().step[0]), ({"ann": 5, "bob": 105}, 0)),
    ],
    ids=["swap", "rename", "restore"],
)
def test_a_change_that_fails_at_any_write_is_not_made_and_reading_goes_on(study, tmp_path, work, done):
    before = state(study)
    for room in itertools.count():
        copy = Study(shutil.copytree(study.project.root, tmp_path / str(room)))
        with disk_with(room):
            try:
                work(copy)
                break
            except (OSError, UserError):
                assert state(copy) == before
        assert state(copy) == before
    assert room > 3 and state(copy) == done


def killed(study, monkeypatch, work):
    """Do the work as far as a process gets that dies before it writes the tracks."""
    with monkeypatch.context() as patch:
        patch.setattr(results, "_publish", lambda *_: None)
        work()
    (study.project.lake / "_changing" / find_video(study.project, "a.mp4").id).touch()


def test_a_change_left_unfinished_by_a_kill_waits_while_the_disk_is_full(study, monkeypatch):
    video = find_video(study.project, "a.mp4")
    run = results.current_run(study.project, video)
    killed(study, monkeypatch, lambda: study.restore(study.history().step[0]))
    with disk_with(0):
        assert places(study) == {"ann": 10, "bob": 110} and results.current_run(study.project, video) == run
    assert places(study) == {"ann": 5, "bob": 105}


def test_one_video_that_cannot_be_finished_blocks_no_other(study, monkeypatch):
    killed(study, monkeypatch, lambda: study.edit("a.mp4", "swap", "ann", "bob"))
    for path in study.project.lake.glob("links/*/*/_edits/*.json"):
        path.write_text("{")
    assert places(study, "b.mp4") == {"ann": 40, "bob": 140}
