"""Crashes, full disks, damage and other people's projects."""

import errno
import itertools
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import kills
from octron_engine.core.objects import declarations
from octron_engine.settings import LinkSettings, TrackSettings
from octron_engine.tables import sql
from octron_engine.track.review.proofread import Proofreader
from octron_engine.track.track import track
from octron_engine.workflows.check import check, find_problems
from storage.annotations import Annotations, Change
from storage.errors import UserError
from storage.labels import Label, ObjectKey
from storage.project import Project
from storage.videos import list_videos
from tests.exchange.conftest import ODD
from tests.helpers import block, cli

ROWS = "select frame, individual, x from tracks order by frame, x"


def test_edits_survive_kills(known):
    kills.stress(kills.Editing(), known[0], 2, random.Random(0))


def test_a_disk_that_fills_at_any_write_loses_nothing(known, tmp_path, monkeypatch):
    def work(project, video):
        Proofreader(project, video).swap(*ODD, 30)
        log = Annotations(project, video)
        log.write(
            [Change(ObjectKey("a", "b"), 0, "mask", mask=block(1, 1))], declarations(log, [(Label(name="a"), "b")])
        )

    (source, video), states, write = known, set(), os.fsync
    for room in itertools.count():
        project, calls = Project.open(shutil.copytree(source.root, tmp_path / str(room))), itertools.count()

        def filling(descriptor, calls=calls, room=room):
            if next(calls) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")
            write(descriptor)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", filling)
            try:
                work(project, video)
                break
            except OSError:
                pass
        assert not find_problems(project) and not list(project.root.rglob("*.tmp"))
        states.add(str(sql.query(project, ROWS).to_pylist()))
    assert room > 8 and states == {str(sql.query(each, ROWS).to_pylist()) for each in (source, project)}


def test_two_writers_both_count(known):
    project, video = known
    with ThreadPoolExecutor(2) as pool:
        other = pool.submit(cli, "edit", project.root, video.name, "swap", *ODD, "--from", 50)
        count = next(n for n in itertools.count(1) if Proofreader(project, video).swap(*ODD, 20) or other.done())
        other.result()
    assert len(Proofreader(project, video).history()) == 2 + count + 1
    last = sql.query(project, "select individual from tracks where frame = 59 and y < 100")["individual"][0].as_py()
    assert last == ODD[(count + 1) % 2]


def test_truncated_files_are_named_and_mended_and_edits_stay(trained):
    settings, (video,) = TrackSettings(link=LinkSettings(animals=2, tracker="motion")), list_videos(trained)
    track(trained, None, settings)
    Proofreader(trained, video).rename(sql.query(trained, ROWS)["individual"][0].as_py(), "Ada")
    before = sql.query(trained, ROWS)

    def truncate(table):
        path = next((trained.lake / table).rglob("*.parquet"))
        path.write_bytes(path.read_bytes()[:-20])

    truncate("tracks")
    truncate("frames")
    with pytest.raises(UserError, match="octron-lab check"):
        sql.query(trained, ROWS)
    told = cli("check", trained.root, check=False)
    assert told.returncode == 1 and "lake/tracks/" in told.stdout and "--mend" in told.stdout
    assert check(trained, mend=True)[1] == [] and sql.query(trained, ROWS) == before
    truncate("detections")
    truncate("tracks")
    assert "Track it again" in str(check(trained, mend=True)[1][0])
    assert not track(trained, None, settings, replace=True)[0].failed
    assert sql.query(trained, ROWS) == before and not find_problems(trained, deep=True)


@pytest.mark.parametrize("folder", ["cache", "lake/tracks", "lake/_changing"])
def test_a_link_in_a_project_cannot_send_writes_elsewhere(known, tmp_path, folder):
    project, video = known
    outside = shutil.move(project.root / folder, tmp_path / "outside")
    (project.root / folder).symlink_to(outside)
    before = {path: path.stat().st_mtime_ns for path in outside.rglob("*")}
    with pytest.raises(UserError, match="leads out of the project"):
        Proofreader(project, video).swap(*ODD, 30)
    assert {path: path.stat().st_mtime_ns for path in outside.rglob("*")} == before
