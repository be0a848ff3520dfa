"""What a killed run leaves is cleared, and what a living one has is not, on this computer or another."""

import os
import shutil
import subprocess
import sys
import time

import psutil
import pytest

from octron_engine.exchange.exports import export
from octron_engine.exchange.imports import import_path
from octron_engine.jobs import store
from octron_engine.jobs.store import list_jobs, start_job
from octron_engine.tables import sql
from octron_engine.video.absent import absent_video
from octron_engine.workflows.check import check
from storage.project import Project
from storage.videos import find_video, list_videos
from tests.test_jobs import finished, until

# It stops, until it is killed or told to go on, before the first rename to a path that holds the given text.
PAUSED = """
import sys
from octron_engine.api import Study
from storage import files

def rename(source, target, rename=files._rename, waiting=[True]):
    if sys.argv[2] in target.as_posix() and waiting and waiting.pop():
        print(flush=True)
        input()
    rename(source, target)

files._rename, study = rename, Study(sys.argv[1])
eval(sys.argv[3])
"""


@pytest.fixture
def paused(tmp_path):
    started = []
    (tmp_path / "temp").mkdir()

    def start(project, before, call):
        command, pipe = [sys.executable, "-c", PAUSED, project.root, before, call], subprocess.PIPE
        environment = os.environ | {"TMPDIR": str(tmp_path / "temp")}
        started.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment))
        assert started[-1].stdout.readline() == "\n"
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def files(*folders):
    found = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path for path in found if not {"cache", "history", "_changing"} & set(path.parts)}


def killed(process):
    process.kill()
    process.wait()


def test_killed_imports_and_exports_are_cleared_and_living_ones_finish(five, tmp_path, paused):
    out, temp = tmp_path / "out", tmp_path / "temp"
    table = export(five, "deeplabcut", out / "in" / "a.csv", [find_video(five, "a.mp4")])
    archive = shutil.make_archive(out / "poses", "zip", table.parent)
    sql.query(five, "from kinematics, occupancy, quality")
    before = files(five.root, out, temp)
    killed(paused(five, "/dead", f"study.export('csv', {str(out / 'dead')!r})"))
    killed(paused(five, "/links/", f"study.import_({archive!r}, 'b.mp4', replace=True)"))
    left = files(five.root, out, temp) - before
    assert len(left) > 5
    living = [
        paused(five, "/alive", f"study.export('csv', {str(out / 'alive')!r})"),
        paused(five, "_run.json", f"study.import_({archive!r}, 'new', fps=30)"),
    ]
    theirs = files(five.root, out, temp) - before - left
    assert [problem.harmless for problem in check(five)[1]] == [True]
    assert check(five, mend=True)[1] == [] and files(five.root, out, temp) == before | theirs
    for process in living:
        process.communicate("\n")
        assert process.returncode == 0
    assert len(sql.query(five, "from tracks where video in ('new', 'b.mp4')")) == 84
    assert (out / "alive" / "tracks.csv").is_file() and not list(temp.iterdir()) and check(five) == ([], [])


def test_a_recording_that_a_killed_import_never_filled_is_cleared(five, tmp_path, paused):
    table = export(five, "deeplabcut", tmp_path / "a.csv", [find_video(five, "a.mp4")])
    absent_video(five, "earlier", 9, 30)
    killed(paused(five, "/links/", f"study.import_({str(table)!r}, 'empty', fps=30)"))
    import_path(five, table, "later", fps=30)
    assert check(five, mend=True)[1] == []
    assert [video.name for video in list_videos(five) if not video.location] == ["earlier", "later"]


def test_a_killed_copy_of_a_video_is_cleared_and_an_upload_is_not(tmp_path, pair_file, paused):
    project = Project.create(tmp_path / "project")
    before = files(project.root)
    killed(paused(project, ".video.json", f"study.add({str(pair_file)!r}, copy=True)"))
    (upload := project.videos / ("a" * 19) / "only.mp4").parent.mkdir()
    upload.write_bytes(b"footage")
    assert check(project, mend=True)[1] == [] and files(project.root) == before | {upload}


def test_a_project_cannot_have_other_files_deleted(project, tmp_path):
    (thesis := tmp_path / "thesis.tmp").write_text("mine")
    (project.cache / "locks").mkdir(parents=True, exist_ok=True)
    (project.cache / "locks" / "scratch-0123456789ab.place").write_text(str(thesis))
    assert check(project, mend=True) == ([], []) and thesis.exists()


@pytest.mark.parametrize("ending", ["killed", "cancelled"])
def test_a_job_on_another_computer(five, monkeypatch, ending):
    with five.lock("setups"), five.lock(f"occupancy-{find_video(five, 'a.mp4').id}"):  # The job waits here.
        job = start_job(five, "analyse", "Elsewhere", name="occupancy")
        process = psutil.Process(job.worker.pid)
        until(job, lambda status: status.state == "running")
        job.worker.model_copy(update={"computer": "lab-pc", "pid": 2**22 + 1}).write(job.folder / "worker.json")
        monkeypatch.setattr(store, "SILENT_S", 2 * store.BEAT_S)
        if ending == "cancelled":
            job.cancel()
            assert finished(job).state == "cancelled"
            process.wait(10)
            return
        until(job, lambda _: (job.folder / "pulse").exists())
        end = time.monotonic() + 3 * store.BEAT_S
        while time.monotonic() < end:
            os.utime(job.folder / "pulse", (0, 0))  # Its clock is decades behind.
            assert job.status().active and job.status().stage.endswith("(on lab-pc)")
            time.sleep(0.2)
        process.kill()
        os.utime(job.folder / "pulse", (4e9, 4e9))  # Or ahead.
        assert "stopped without finishing" in finished(job).message
    monkeypatch.setattr(store, "_sightings", {})
    assert not job.status().active
    (job.folder / "status.json").write_text("{")
    assert list_jobs(five) == []
