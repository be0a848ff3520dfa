from fractions import Fraction

import av
import numpy as np
import pytest

from octron_engine.video.add import add_video
from octron_engine.video.reader import VideoReader, frame_times
from storage.errors import UserError

COUNT = 70


def numbered(number):
    """A picture that spells its number in eight black or white bars, over something that moves."""
    image = np.zeros((64, 128, 3), np.uint8)
    image[:32] = np.repeat([255 * (number >> bit & 1) for bit in range(8)], 16)[:, None]
    image[32:, number : number + 20] = (200, 120, 40)
    return image


def number_of(image):
    return sum(int(image[16, 16 * bit + 8, 0] > 127) << bit for bit in range(8))


def encode(path, codec, options=None, ticks=range(COUNT), rate=25):
    with av.open(str(path), "w") as out:
        stream = out.add_stream(codec, Fraction(rate), options or {})
        stream.width, stream.height, stream.pix_fmt = 128, 64, "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for number, tick in enumerate(ticks):
            frame = av.VideoFrame.from_ndarray(numbered(number), format="rgb24")
            frame.pts, frame.time_base = tick, 1 / Fraction(rate)
            out.mux(stream.encode(frame))
        out.mux(stream.encode(None))
    return path


B_FRAMES = {"g": "12", "bf": "3"}
OPEN_GOP = {"x264-params": "keyint=12:bframes=3:b-adapt=0:open-gop=1:scenecut=0"}


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", B_FRAMES),
        ("a.mp4", "libx264", OPEN_GOP),
        ("a.mkv", "libx264", OPEN_GOP),
        ("a.ts", "libx264", B_FRAMES),
        ("a.h264", "libx264", B_FRAMES),
        ("a.avi", "libx264", B_FRAMES),
        ("a.avi", "mpeg4", {"g": "12", "bf": "2"}),
        ("a.avi", "mjpeg", {}),
        ("a.mpg", "mpeg2video", {"g": "12", "bf": "2"}),
        ("a.webm", "libvpx-vp9", {"g": "12"}),
    ],
)
def test_any_order_of_reads_gives_the_sequential_pixels(project, tmp_path, name, codec, options):
    path = encode(tmp_path / name, codec, options)
    with av.open(str(path)) as container:
        expected = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    video = add_video(project, path)
    assert video.frame_count == COUNT
    assert frame_times(project, video) == pytest.approx(np.arange(COUNT) / 25)
    with VideoReader(project, video) as reader:
        for number in [*np.random.default_rng(0).permutation(COUNT), *range(COUNT - 1, -1, -1), 5, 5]:
            image = reader.read(number)
            assert number_of(image) == number
            assert (image == expected[number]).all()


def test_times_come_from_the_timestamps(project, tmp_path):
    ticks = [100, 101, 102, 110, 111, 112, 113, 140, 141]
    path = encode(tmp_path / "uneven.mp4", "libx264", ticks=ticks)
    assert frame_times(project, add_video(project, path)) == pytest.approx((np.array(ticks) - 100) / 25)
    assert frame_times(project, add_video(project, path, fps=500)) == pytest.approx((np.array(ticks) - 100) / 500)


@pytest.mark.parametrize("count", [1, 2])
def test_very_short_clips(project, tmp_path, count):
    video = add_video(project, encode(tmp_path / "short.mp4", "libx264", ticks=range(count)))
    with VideoReader(project, video) as reader:
        assert [number_of(image) for _, image in reader.frames()] == list(range(count))
        with pytest.raises(UserError, match="no frame"):
            reader.read(count)


def test_a_damaged_frame_is_a_gap_and_shifts_nothing(project, tmp_path):
    path = encode(tmp_path / "damaged.avi", "mjpeg")
    with av.open(str(path)) as container:
        packet = list(container.demux())[30]
    content = bytearray(path.read_bytes())
    content[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    path.write_bytes(content)
    with VideoReader(project, add_video(project, path)) as reader:
        assert [(n, number_of(image)) for n, image in reader.frames()] == [(n, n) for n in range(COUNT) if n != 30]
