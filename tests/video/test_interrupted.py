"""A video that fails while it is being read is not a damaged video."""

import os
import shutil

import av
import cv2
import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from octron_engine.analysis.registry import analyse
from octron_engine.models.protocol import Detection, Segmenter
from octron_engine.segment.inference import ModelChoice
from octron_engine.settings import LinkSettings, SegmentSettings, TrackSettings
from octron_engine.tables import sql
from octron_engine.track.link import link_video
from octron_engine.track.review.proofread import Proofreader
from octron_engine.track.track import track
from octron_engine.video.add import add_video
from octron_engine.video.reader import VideoReader
from octron_engine.video.stills import Stills
from storage import results
from storage.errors import UserError
from storage.labels import Label
from tests.helpers import block, omissions
from tests.video.test_odd_files import write

COUNT = 80
LINK = LinkSettings(animals=1, tracker="motion")


def picture(number):
    """A white square at x = number, on noise that makes the file too large to be read ahead."""
    image = np.random.default_rng(number).integers(0, 100, (192, 256, 3), np.uint8)
    image[16:32, number : number + 16] = 255
    return image


def left_of(image):
    return cv2.boundingRect((image[..., 1] > 200).astype(np.uint8))[0]


class Square(Segmenter):
    labels = (Label(name="square"),)

    def __init__(self):
        self.at_frame = {}

    def prepare(self, image):
        self.at_frame.pop(left_of(image), lambda: None)()
        return left_of(image)

    def infer(self, inputs):
        return inputs

    def finish(self, output):
        return [Detection("square", block(output, 16, 16, 16), 0.9)]


@pytest.fixture
def finder(monkeypatch):
    monkeypatch.setattr(ModelChoice, "segmenter", found := Square())
    return found


def tracked(project):
    return track(project, None, TrackSettings(segment=SegmentSettings(weights=__file__), link=LINK), replace=True)[0]


def places(project):
    return [tuple(row.values()) for row in sql.query(project, "select frame, x0 from tracks order by 1").to_pylist()]


def footage(folder, name):
    path, images = folder / name, [picture(number) for number in range(COUNT)]
    if name == "frames":
        path.mkdir()
        for number, image in enumerate(images):
            Image.fromarray(image).save(path / f"{number}.bmp")
        return path
    if name.endswith("avi"):
        return write(path, images, "mjpeg", pix_fmt="yuvj420p", options={"qmax": "2"})
    return write(path, images, options={"crf": "12", "g": "10", "preset": "ultrafast"})


def cut(path):
    os.truncate(path, path.stat().st_size * 6 // 10)


def blanked(path):
    """The size and the date stay, as when a drive returns zeros."""
    was = path.stat()
    with path.open("r+b") as file:
        file.seek(was.st_size * 6 // 10)
        file.write(bytes(was.st_size // 5))
    os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))


@pytest.mark.parametrize(
    ("name", "fault"), [("a.mp4", cut), ("a.avi", cut), ("a.mkv", cut), ("a.avi", blanked), ("frames", shutil.rmtree)]
)
def test_a_video_that_fails_during_tracking_is_whole_once_restored(project, tmp_path, finder, name, fault):
    path, copy = footage(tmp_path, name), shutil.copytree if name == "frames" else shutil.copy2
    add_video(project, path, fps=25)
    copy(path, tmp_path / "kept")
    finder.at_frame[5] = lambda: fault(path)
    outcome = tracked(project)
    assert outcome.failed and name in outcome.message and places(project) == []
    copy(tmp_path / "kept", path)
    assert tracked(project).result.damaged == [] and places(project) == [(n, n) for n in range(COUNT)]


def test_real_damage_stays_a_gap(project, tmp_path, finder):
    path = footage(tmp_path, "a.avi")
    with av.open(str(path)) as container:
        starts = [packet.pos for packet in container.demux()]
    content = bytearray(path.read_bytes())
    content[starts[30] : starts[33] - 8] = bytes(starts[33] - 8 - starts[30])
    path.write_bytes(content)
    add_video(project, path)
    for _ in range(2):
        assert tracked(project).result.damaged == [30, 31, 32]
        assert places(project) == [(n, n) for n in range(COUNT) if n not in (30, 31, 32)]


def test_false_damage_that_is_already_stored_is_filled_and_edits_stay(project, tmp_path, finder):
    video = add_video(project, footage(tmp_path, "a.mp4"))
    tracked(project)
    masks = results.current_segmentation(project, video)
    masks.write_part(0, pa.concat_tables(masks.parts()).slice(0, 50), list(range(50, COUNT)))
    link_video(masks, LINK)
    Proofreader(project, video).rename(results.read_tracks(project, video)["individual"][0].as_py(), "Ada")
    analyse(project, "regions", [video])
    assert len(places(project)) == 50 and not omissions(project, "from regions")
    assert tracked(project).result.damaged == [] and places(project) == [(n, n) for n in range(COUNT)]
    assert set(results.read_tracks(project, video)["individual"].to_pylist()) == {"Ada"}
    assert "out of date" in omissions(project, "from regions")[0]


def test_another_video_written_over_the_file_is_noticed(project, tmp_path):
    video = add_video(project, path := footage(tmp_path, "a.avi"))
    with pytest.raises(UserError, match="was changed"), VideoReader(project, video) as reader:
        reader.read(0)
        write(path, [picture(0)] * COUNT, "mjpeg", pix_fmt="yuvj420p")


def test_the_player_shows_a_restored_video_again(project, tmp_path):
    video = add_video(project, path := footage(tmp_path, "a.mp4"))
    stills, content = Stills(project, video), path.read_bytes()
    cut(path)
    with pytest.raises(UserError, match="Put the original back"):
        stills.image(70)
    path.write_bytes(content)
    assert left_of(stills.image(70)) == 70
