"""Every faster way of segmenting is checked against the plain one."""

import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from octron_engine.models.agreement import agreement
from octron_engine.models.protocol import VideoPass, detect
from octron_engine.models.yolo import on_cpu
from octron_engine.models.yolo.load import load_weights
from octron_engine.models.yolo.on_torch import TorchYolo
from octron_engine.segment.inference import ModelChoice, segment_frames
from octron_engine.segment.parts import segment_video
from octron_engine.settings import LinkSettings, SegmentSettings, TrackSettings
from octron_engine.track.track import track
from octron_engine.video.reader import VideoReader
from octron_engine.video.writer import write_video
from storage import results
from storage.errors import UserError
from storage.project import Project
from storage.videos import list_videos
from tests.helpers import add_video


def both_ways(project, path, images):
    write_video(path, images, 30)
    video = add_video(project, path)
    choices = [ModelChoice(project, SegmentSettings(confidence=0.5, plain=plain)) for plain in (True, False)]
    return [[found for _, found in segment_frames(choice, video, range(video.frame_count))] for choice in choices]


def test_an_animal_that_enters_reappears_or_darts_is_found_in_its_first_frame(trained, pair, tmp_path, monkeypatch):
    from octron_engine.models import compiled

    image, masks = pair.frame(0)
    mask, areas, run = next(iter(masks.values())), [], compiled.Runner.__call__
    monkeypatch.setattr(compiled.Runner, "__call__", lambda self, x: areas.append(x.size // 3) or run(self, x))
    body, ground = image[mask.y0 :, mask.x0 :][: mask.height, : mask.width], np.median(image, axis=(0, 1))
    places = [[], [], [(20, 30)], [(24, 32)], [(400, 300)], [], [(400, 300), (0, 400)], [(400, 300), (0, 400)]]

    def scene(number):
        picture = np.full((480, 500, 3), ground + 5 * (number % 2), np.uint8)  # The lamp flickers.
        for x, y in places[number]:
            picture[y:, x:][: mask.height, : mask.width][mask.pixels] = body[mask.pixels]
        return picture

    plain, fast = both_ways(trained, tmp_path / "darts.mp4", map(scene, range(len(places))))
    assert [len(found) for found in fast] == [len(own) for own in places]
    assert agreement(zip(plain, fast, strict=True)).holds and sum(areas[1:]) < 480 * 500


def test_a_moving_camera(trained, pair, tmp_path):
    shaken = (np.roll(pair.frame(n)[0], (3 * n, 5 * (n % 3)), (0, 1)) for n in range(10))
    result = agreement(zip(*both_ways(trained, tmp_path / "shaken.mp4", shaken), strict=True))
    assert result.holds and result.masks >= 30


def test_yolo_compiled_in_8_bits_and_by_the_gpu_s_path(project, data, monkeypatch):
    path, settings = data / "zebrafish" / "yolo11n-seg.pt", SegmentSettings(device="cpu")
    for name, value in (("WORTH_IT", 0), ("CALIBRATED_ON", 2), ("CHECKED_ON", 2)):
        monkeypatch.setattr(on_cpu, name, value)
    with VideoReader(project, add_video(project, data / "zebrafish" / "test_B.avi")) as reader:
        images, planes = ([picture for _, picture in read([100, 300])] for read in (reader.frames, reader.planes))
        compiled = load_weights(path, (), settings, project.compiled)
        eight_bit = compiled.following(VideoPass(project, reader, 508, lambda *_: None))
        (verdict,) = project.compiled.glob("*/check-*")
        verdict.unlink()
        monkeypatch.setattr("octron_engine.models.agreement.LEAST_IOU", 0.9999)
        refused = compiled.following(VideoPass(project, reader, 508, lambda *_: None))
    assert (eight_bit.precision, refused.precision) == ("int8", "float32")
    batched = TorchYolo(path, (), settings)
    plain = [detect(batched, image) for image in images]
    for found, least in (
        ([detect(compiled, image) for image in images], 0.999),
        ([detect(eight_bit, image) for image in images], 0.95),
        (map(batched.finish, batched.infer([batched.prepare(own) for own in planes])), 0.95),
    ):
        result = agreement(zip(plain, found, strict=True))
        assert result.masks > 20 and not result.unmatched and result.iou > least


@pytest.mark.parametrize(("colorspace", "full_range"), [(1, False), (2, False), (5, True), (9, False)])
def test_colours_converted_on_the_device_equal_ffmpeg_s(colorspace, full_range):
    import av

    from octron_engine.video.pixels import Upright

    frame = av.VideoFrame.from_ndarray(
        np.repeat([120] * 4 + [100, 150], 16).astype("u1").reshape(12, 8), format="yuv420p"
    )
    frame.colorspace, frame.color_range = colorspace, 1 + full_range
    upright = Upright((8, 8), None, False)
    assert upright.planes(frame).matrix @ (120, 100, 150, 1) == pytest.approx(upright(frame)[4, 4], abs=3)


@pytest.fixture
def in_parts(trained, monkeypatch):
    """The project, a copy that was segmented here alone, and those masks. The video is six parts long."""
    new_run = ModelChoice.new_run
    monkeypatch.setattr(ModelChoice, "new_run", lambda self: new_run(self).model_copy(update={"part_frames": 10}))
    alone = Project.open(shutil.copytree(trained.root, trained.root.with_name("alone")))
    segmentation = segment_video(ModelChoice(alone, SegmentSettings(workers=1)), list_videos(alone)[0])
    return trained, pa.concat_tables(segmentation.parts())


def test_several_processes_give_the_same_masks(in_parts):
    project, expected = in_parts
    segmentation = segment_video(ModelChoice(project, SegmentSettings(workers=2)), list_videos(project)[0])
    assert pa.concat_tables(segmentation.parts()) == expected


DIES_IN_ITS_SECOND_PART = """
import os, pathlib
from storage.detections import Segmentation
write, count = getattr(Segmentation.write_part, "real", Segmentation.write_part), []  # Dask loads this twice.

def dying(self, part, *rest):
    with open({log!r}, "a") as log:
        print(part, file=log)
    count.append(part)
    if len(count) == 2 and not (died := pathlib.Path({log!r} + ".died")).exists():
        died.touch()
        os._exit(1)
    write(self, part, *rest)

Segmentation.write_part, dying.real = dying, write
"""


def test_a_cluster_gives_the_local_result_and_a_killed_worker_costs_only_its_part(in_parts, tmp_path):
    from distributed import LocalCluster

    (project, expected), log = in_parts, tmp_path / "parts.txt"
    (tmp_path / "dying.py").write_text(DIES_IN_ITS_SECOND_PART.format(log=str(log)))
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--host=127.0.0.1"]
        command += ["--nthreads=1", "--no-nanny", "--no-dashboard", f"--preload={tmp_path / 'dying.py'}"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            settings = TrackSettings(link=LinkSettings(animals=2, tracker="motion"), cluster=cluster.scheduler_address)
            assert "2 individuals" in track(project, None, settings)[0].message
            assert sorted(worker.poll() is None for worker in workers) == [False, True]
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert pa.concat_tables(results.current_segmentation(project, list_videos(project)[0]).parts()) == expected
    assert len(log.read_text().split()) == 7


def test_a_scheduler_that_is_not_there(trained, monkeypatch):
    import socket

    monkeypatch.setattr("octron_engine.segment.parts.CONNECT_S", 0.3)
    with socket.socket() as closed, pytest.raises(UserError, match="No Dask scheduler answers"):
        closed.bind(("127.0.0.1", 0))
        track(trained, None, TrackSettings(cluster=f"tcp://127.0.0.1:{closed.getsockname()[1]}"))
