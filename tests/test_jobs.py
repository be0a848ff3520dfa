import shutil
import time

import psutil

from octron_engine.analysis.derivations import MOVEMENT
from octron_engine.jobs.store import Worker, list_jobs, start_job
from octron_engine.video.writer import write_video
from storage.derived import settings_of
from storage.models import list_models
from storage.tracked import tracked_videos
from storage.videos import list_videos
from tests.analysis.test_posture import track_masks
from tests.helpers import add_video, block


def until(job, condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition(status := job.status()):
        assert time.monotonic() < deadline, status
        time.sleep(0.1)
    return status


def finished(job):
    return until(job, lambda status: not status.active)


def test_heavy_jobs_take_turns_and_can_be_cancelled_or_killed(trained):
    first = start_job(trained, "train", "First", settings={"epochs": 500})
    second = start_job(trained, "train", "Second", settings={"epochs": 500})
    until(second, lambda status: status.stage == "Waiting for: First")
    until(first, lambda status: status.stage == "Training")
    first.cancel()
    assert finished(first).state == "cancelled"
    until(second, lambda status: status.state == "running")
    psutil.Process(Worker.read(second.folder / "worker.json").pid).kill()
    assert "stopped without finishing" in finished(second).message
    assert [job.request.title for job in list_jobs(trained)] == ["First", "Second"]
    assert [model.id for model in list_models(trained) if model.done] == ["001-compact"]


def test_one_bad_video_does_not_stop_a_batch(trained, pair, tmp_path):
    (tmp_path / "stick").mkdir()
    write_video(tmp_path / "stick" / "gone.mp4", [pair.frame(0)[0]], 30)
    add_video(trained, tmp_path / "stick" / "gone.mp4")
    shutil.rmtree(tmp_path / "stick")
    settings = {"link": {"tracker": "motion"}}
    status = finished(start_job(trained, "track", "Batch", videos=["gone.mp4", "pair.mp4"], settings=settings))
    assert status.state == "failed" and "gone.mp4 is missing" in status.message and "2 individuals" in status.message
    assert [video.name for video in tracked_videos(trained)] == ["pair.mp4"]


def test_jobs_take_their_arguments_as_pages_give_them(project, pair_file, tmp_path):
    def said(task, **arguments):
        status = finished(start_job(project, task, task, **arguments))
        assert status.state == "done", status.message
        return status.message

    assert "pair.mp4" in said("add", paths=[str(pair_file)], fps=None, copy=False)
    (video,), out = list_videos(project), tmp_path / "tracks.csv"
    track_masks(project, video, lambda n: block(3 * n, 20))
    settings = settings_of(project, MOVEMENT)
    assert "Analysed movement" in said("analyse", name="movement", videos=[video.name], settings=settings)
    assert (
        said("export", format="csv", out=str(out), videos=[video.name], settings={"table": "tracks"}) == f"Wrote {out}"
    )
