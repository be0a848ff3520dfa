"""Footage as labs really have it."""

import re
import shutil
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from octron_engine.video.add import add_video, add_videos
from octron_engine.video.reader import VideoReader, frame_times
from octron_engine.video.writer import write_timed_video
from storage.errors import UserError
from storage.project import Project
from storage.videos import find_video, list_videos, locate
from tests.video.test_reader import B_FRAMES, COUNT, encode, number_of, numbered


def pictures(project, video):
    with VideoReader(project, video) as reader:
        return dict(reader.frames())


def write(path, images, codec="libx264", source="rgb24", pix_fmt="yuv420p", options=None, prepare=lambda stream: None):
    with av.open(str(path), "w") as out:
        stream = out.add_stream(codec, 25, options or {})
        (stream.height, stream.width), stream.pix_fmt = images[0].shape[:2], pix_fmt
        prepare(stream)
        for image in images:
            out.mux(stream.encode(av.VideoFrame.from_ndarray(image, format=source)))
        out.mux(stream.encode(None))
    return path


def box_of(image):
    return cv2.boundingRect((image[..., 0] > 127).astype(np.uint8))


def square(x, width=96):
    image = np.zeros((64, width, 3), np.uint8)
    image[8:24, x : x + 16] = 255
    return image


@pytest.mark.parametrize(
    ("degrees", "mirrored", "box"),
    [(90, False, (8, 72)), (180, False, (72, 40)), (-90, False, (40, 8)), (0, True, (72, 8))],
)
def test_the_picture_is_turned_as_the_file_asks(project, tmp_path, degrees, mirrored, box):
    path = write(tmp_path / "a.mov", [square(8)] * 2, prepare=lambda s: s.set_display_rotation(degrees, hflip=mirrored))
    video = add_video(project, path)
    assert (video.width, video.height) == ((64, 96) if degrees % 180 else (96, 64))
    assert box_of(pictures(project, video)[1]) == (*box, 16, 16)


def test_wide_pixels_are_made_square(project, tmp_path):
    def stretch(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    video = add_video(project, write(tmp_path / "a.mp4", [square(8)] * 2, prepare=stretch))
    assert video.width == 192 and box_of(pictures(project, video)[0]) == (16, 8, 32, 16)


def test_interlacing_does_not_smear_what_moves(project, tmp_path):
    frames = [square(8 + 12 * n) for n in range(4)]
    for n, frame in enumerate(frames):
        frame[1::2] = square(14 + 12 * n)[1::2]
    video = add_video(project, write(tmp_path / "a.mts", frames, options={"x264-params": "tff=1", "crf": "5"}))
    boxes = [box_of(image) for image in pictures(project, video).values()]
    assert [(x, width) for x, _, width, _ in boxes] == [(8 + 12 * n, 16) for n in range(4)]
    assert all(abs(y - 8) <= 1 and abs(height - 16) <= 1 for _, y, _, height in boxes)


@pytest.mark.parametrize("kind", ["ffv1", "stack", "lzw", "folder"])
def test_deep_grey_footage_of_odd_size_has_one_scaling(project, tmp_path, kind):
    frames = np.full((12, 33, 51), 400, np.uint16)
    frames[:, 5:15, 5:15], frames[:, 30, 30] = 1000, 65535  # An animal, and a hot pixel.
    frames[6:, 20:28, 20:28] = 2400  # A lamp comes on.
    path = tmp_path / {"ffv1": "a.mkv", "folder": "frames [1].x"}.get(kind, "a.tif")
    if kind == "ffv1":
        write(path, frames, "ffv1", "gray16le", "gray16le")
    elif kind == "folder":
        path.mkdir()
        for number, frame in enumerate(frames):
            Image.fromarray(frame).save(path / f"t{number}.png")
    else:
        tifffile.imwrite(path, frames, compression="lzw" if kind == "lzw" else None)
    images = np.array(list(pictures(project, add_video(project, path, fps=10)).values()))
    assert images.shape == (12, 33, 51, 3) and len(np.unique(images[:, 10, 10])) == 1
    ground, animal, lamp = images[-1, [0, 10, 24], [0, 10, 24], 0].astype(int)
    assert lamp - ground > 200 and (animal - ground) / (lamp - ground) == pytest.approx(0.3, abs=0.01)
    assert (images[:, 24, 24, 0] > 200).tolist() == [False] * 6 + [True] * 6


def test_a_folder_of_frames_needs_a_rate_keeps_its_gaps_and_can_be_copied(project, tmp_path):
    import octron_engine.models.yolo.runtime  # noqa: F401  # Ultralytics must not change how a damaged picture fails.

    (folder := tmp_path / "кадры").mkdir()
    for number in range(11):
        Image.fromarray(numbered(number)).save(folder / f"Frame {number}.jpg")
    (folder / "Frame 4.jpg").write_bytes(b"broken")
    assert "give the rate" in add_videos(project, [folder])[0].message
    video = add_video(project, folder, fps=2, copy=True)
    shutil.rmtree(folder)
    assert {n: number_of(image) for n, image in pictures(project, video).items()} == {n: n for n in range(11) if n != 4}


def test_a_stack_states_its_interval_and_a_hyperstack_is_refused(project, tmp_path):
    frames = np.array([numbered(n) for n in range(10)])
    tifffile.imwrite(
        tmp_path / "a.tif", frames, imagej=True, metadata={"axes": "TYXS", "finterval": 0.125}, truncate=True
    )
    tifffile.imwrite(tmp_path / "b.tif", frames[..., 0].reshape(5, 2, 64, 128), imagej=True, metadata={"axes": "TCYX"})
    assert ["axes T, C" in outcome.message for outcome in add_videos(project, [tmp_path])] == [False, True]
    (video,) = list_videos(project)
    assert video.fps == 8 and (np.array(list(pictures(project, video).values())) == frames).all()


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.mkv", "a.mts"])
@pytest.mark.parametrize("rate", [Fraction(30000, 1001), Fraction(196263, 1000)])
def test_awkward_rates(project, tmp_path, name, rate):
    first = 0 if "avi" in name else 500  # AVI has no start time.
    video = add_video(project, encode(tmp_path / name, "libx264", B_FRAMES, range(first, first + COUNT), rate))
    assert frame_times(project, video) == pytest.approx(
        np.arange(COUNT) / float(rate), abs=1.01e-3 if "mkv" in name else 2e-5
    )


def test_an_edit_list_hides_the_frames_that_it_cuts(project, tmp_path):
    video = add_video(project, encode(tmp_path / "cut.mp4", "libx264", B_FRAMES, range(-5, COUNT - 5)))
    assert [number_of(image) for image in pictures(project, video).values()] == list(range(5, COUNT))
    assert frame_times(project, video) == pytest.approx(np.arange(COUNT - 5) / 25)


def test_a_raw_stream_with_no_rate_asks_for_one(project, tmp_path):
    def without_timing(found):  # As a Raspberry Pi writes it.
        bits = "".join(f"{byte:08b}" for byte in found[0].replace(b"\0\0\3", b"\0\0"))
        bits = re.sub(f"1{1:032b}{50:032b}[01]", "0", bits).rstrip("0")
        return int(bits + "0" * (-len(bits) % 8), 2).to_bytes(-(-len(bits) // 8), "big")

    path = encode(tmp_path / "pi.h264", "libx264")
    path.write_bytes(re.sub(b"(?s)(?<=\0\0\1)\x67.*?(?=\0\0\0\1)", without_timing, path.read_bytes()))
    with pytest.raises(UserError, match="give the rate"):
        add_video(project, path)
    assert add_video(project, path, fps=90).duration_s == pytest.approx(COUNT / 90)


def test_a_wrong_count_in_the_header_is_ignored(project, tmp_path):
    content = (path := encode(tmp_path / "a.avi", "mpeg4")).read_bytes()
    path.write_bytes(content[:256].replace(COUNT.to_bytes(4, "little"), (40).to_bytes(4, "little")) + content[256:])
    assert path.read_bytes() != content and add_video(project, path).frame_count == COUNT


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "mpeg4"), ("a.avi", "mjpeg"), ("a.avi", "libx264")]
)
def test_a_damaged_stretch_is_a_gap_and_no_frame_is_a_guess(project, tmp_path, name, codec):
    path = encode(
        tmp_path / name, codec, {"g": "12", "bf": "0", "sc_threshold": "0" if codec == "libx264" else "1000000000"}
    )
    with av.open(str(path)) as container:
        places = [packet.pos for packet in container.demux()]
    content = bytearray(path.read_bytes())
    content[places[27] + 6 : places[31]] = bytes(places[31] - places[27] - 6)
    path.write_bytes(content)
    video = add_video(project, path)
    found = {n: number_of(image) for n, image in pictures(project, video).items()}
    assert video.frame_count == COUNT and all(n == shown for n, shown in found.items())
    assert set(range(27, 31)) <= set(range(COUNT)) - found.keys() <= set(range(24, 36))


def test_a_file_with_no_index_is_refused_by_name_and_the_rest_go_on(project, tmp_path):
    content = encode(tmp_path / "b.mp4", "libx264", ticks=range(10)).read_bytes()
    (tmp_path / "a (cut).mp4").write_bytes(content[: content.index(b"moov") - 4])
    first, second = add_videos(project, [tmp_path])
    assert first.failed and "a (cut).mp4" in first.message and "10 frames" in second.message
    assert (first.result, second.error, second.result.video.frame_count) == (None, None, 10)


def test_names_places_and_replacements(tmp_path):
    project, name = Project.create(tmp_path / "lab" / "p"), "魚 [1] 100%d: v1.2.mp4"
    for day, count in (("mon", 5), ("tue", 6)):
        (tmp_path / "lab" / day).mkdir()
        shutil.move(encode(tmp_path / "plain.mp4", "libx264", ticks=range(count)), tmp_path / "lab" / day / name)
        add_video(project, tmp_path / "lab" / day / name)
    moved = Project.open((tmp_path / "lab").rename(tmp_path / "élsewhere") / "p")
    assert [len(pictures(moved, video)) for video in list_videos(moved)] == [6, 5]
    monday = locate(moved, find_video(moved, name))
    shutil.move(encode(tmp_path / "plain.mp4", "libx264", ticks=range(7)), monday)
    with pytest.raises(UserError, match="replaced by a different file"):
        pictures(moved, find_video(moved, name))


def test_pauses_in_a_recording_are_reported(project, tmp_path):
    ticks = [*range(10), *range(14, 20), *range(44, 50)]
    write_timed_video(tmp_path / "paused.mp4", [(tick / 25, np.zeros((32, 48, 3), np.uint8)) for tick in ticks], 25)
    (outcome,) = add_videos(project, [tmp_path / "paused.mp4"])
    assert outcome.result.pauses == pytest.approx({9: 0.2, 15: 1})
    assert str(outcome).endswith("frames/s. It has 2 gaps in time; the longest is 1 s, after frame 15.")
