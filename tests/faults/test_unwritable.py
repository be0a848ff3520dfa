"""A project that is read-only, or on a full disk, can still be read whole."""

import errno
import json
import os
import shutil
import subprocess
import zipfile

import pandas as pd
import pytest

from octron_engine.analysis.registry import analyse
from octron_engine.exchange.report import report_html
from octron_engine.tables import sql
from octron_engine.tables.compare import compare
from storage import lake
from storage.errors import UserError
from storage.setups import update_setups
from storage.videos import list_videos
from tests.faults.conftest import DISTANCE, SPEEDS, by_video, python, unprivileged

MILLIMETRES = {name: 10 * speed for name, speed in SPEEDS.items()}
READER = """
import glob, json, sys, time
from octron_engine.api import Study, UserError
from octron_engine.exchange.report import report_html
from octron_engine.jobs.store import start_job

study, out = Study(sys.argv[1]), sys.argv[2]
job = start_job(study.project, "export", "", format="csv", out=f"{out}/job.csv", videos=["a.mp4"], settings={})
found = {"distance": dict(study.sql(sys.argv[3]).values), "refusals": []}
found |= {"compared": sorted(study.compare("distance", "group").replicates.value)}
found |= {"quality": len(study.sql("from quality")), "problems": report_html(study.project)[1]}
for name, target in {"csv": "tables", "deeplabcut": "poses", "overlay": "films", "bundle": "all.zip"}.items():
    study.export(name, f"{out}/{target}")
for change in (
    lambda: study.setup(mm_per_px=3),
    lambda: study.edit("a.mp4", "swap", "fish_1", "fish_2", first=3),
    lambda: study.analyse("movement"),
    lambda: study.add(f"{out}/films"),
    lambda: study.import_(glob.glob(f"{out}/poses/*")[0], "new", fps=30),
    lambda: start_job(study.project, "track", ""),
):
    try:
        change()
    except UserError as error:
        found["refusals"].append(str(error))
while job.status().active:
    time.sleep(0.1)
print(json.dumps(found | {"job": job.status().state}))
"""


@pytest.fixture
def stale(five):
    """Movement is out of date, the review tables are missing, and the videos' dates are not those recorded."""
    update_setups(five, {video: {"mm_per_px": 0.5} for video in list_videos(five)})
    for folder in (five.lake / "quality", five.lake / "moments", five.cache):
        shutil.rmtree(folder)
    return five


def contents(project):
    return {path: path.stat().st_mtime_ns for path in project.root.rglob("*")}


def test_a_read_only_project(stale, tmp_path):
    before = unprivileged()
    subprocess.run(["chmod", "-R", "a-w", stale.root], check=True)
    stored, out = contents(stale), tmp_path / "out"
    try:
        found = json.loads(python(READER, stale.root, out, DISTANCE, before=before))
    finally:
        subprocess.run(["chmod", "-R", "u+w", stale.root], check=True)
    assert found["distance"] == pytest.approx(MILLIMETRES) and contents(stale) == stored
    assert found["compared"] == pytest.approx(sorted(MILLIMETRES.values()))
    assert (found["quality"], found["problems"], found["job"]) == (5, [], "done")
    assert len(found["refusals"]) == 6 and all("five is read-only" in line for line in found["refusals"])
    assert pd.read_csv(out / "tables" / "measures.csv").query("measure == 'distance'").value.max() == pytest.approx(70)
    assert len(pd.read_csv(out / "job.csv")) == 42
    with zipfile.ZipFile(out / "all.zip") as bundle:
        assert sum(name.startswith(("lake/quality/", "cache/backdrops/")) for name in bundle.namelist()) == 10


def test_a_full_disk(stale, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        patch.setattr(os, "mkdir", full)
        assert by_video(sql.query(stale, DISTANCE)) == pytest.approx(MILLIMETRES)
        assert len(compare(stale, "distance", "group").replicates) == 5 and report_html(stale)[1] == []
        with pytest.raises(UserError, match="no space left"):
            analyse(stale, "movement")
    assert len(analyse(stale, "movement").computed) == 5
    assert not [path for path in lake.held_paths(stale) if "movement_measures" in path.parts]
