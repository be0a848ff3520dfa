"""Tiles against exact answers: drawn animals, and mosaics of frames that a trained network answers one by one."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from octron_engine.core.objects import declarations
from octron_engine.core.progress import silent
from octron_engine.formats.yolo import read_yolo
from octron_engine.models.families import FAMILIES
from octron_engine.models.protocol import CONFIDENT, Detection, Segmenter, VideoPass, detect, stand_in
from octron_engine.models.tiles.choose import for_annotations
from octron_engine.models.tiles.cut import Cutter
from octron_engine.models.tiles.grid import Tiling
from octron_engine.models.tiles.segmenter import Tiled
from octron_engine.models.training import Dataset, Instance, Marks, Poses, Sample
from octron_engine.models.yolo import on_cpu, runtime
from octron_engine.models.yolo.dataset import export
from octron_engine.models.yolo.load import load_weights
from octron_engine.segment import plan
from octron_engine.segment.inference import ModelChoice, segment_frames
from octron_engine.segment.train import resume_training, train
from octron_engine.settings import SegmentSettings, TrainSettings
from octron_engine.video.reader import VideoReader
from octron_engine.video.writer import write_video
from storage.annotations import Annotations, Change
from storage.labels import Label, ObjectKey
from storage.masks import Mask
from storage.models import find_model
from tests.helpers import add_video, block
from tests.segment.test_compact import Killed

FISH, SHARK, GROUND = Label(name="fish"), Label(name="shark"), Label(name="ground", role="scenery")
UHD, TILING = (3840, 2160), Tiling(side=200, overlap=50)


def sample(size, *instances):
    return Sample(SimpleNamespace(id="v", width=size[0], height=size[1]), 0, instances)


def animal(length, thickness, label=FISH):
    return Instance(label, "a", block(0, 0, length, thickness))


@pytest.mark.parametrize(
    ("size", "length", "thickness", "tiled"),
    [
        (UHD, 40, 12, True),
        (UHD, 300, 5, True),
        ((1280, 960), 10, 5, True),
        (UHD, 300, 80, False),
        ((1160, 938), 65, 10, False),
        ((720, 576), 10, 5, False),
    ],
)
def test_only_animals_that_would_vanish_get_tiles(size, length, thickness, tiled):
    tiling = for_annotations([sample(size, *[animal(length, thickness)] * 9, animal(3, 2))], 640)
    assert bool(tiling) == tiled
    if tiling:
        assert tiling.overlap >= length and (tiling.side == 640 or 30 <= length * 640 / tiling.side <= 40)


def test_large_animals_scenery_and_close_ups_are_taken_whole():
    wide = sample(UHD, animal(40, 12), animal(900, 200, SHARK), animal(3000, 500, GROUND))
    tiling = for_annotations([wide, sample((1920, 1080), animal(400, 120))], 640)
    assert tiling.whole_labels == ("ground", "shark") and tiling.overlap < 60
    assert len(tiling.tiles(*UHD)) > 10 and tiling.tiles(1920, 1080) == tiling.tiles(640, 480) == []


@given(st.integers(1, 900), st.integers(250, 900), st.booleans(), st.integers(0, 100))
def test_whatever_is_no_longer_than_the_overlap_lies_whole_in_some_tile(short, long, upright, overlap):
    width, height = (short, long) if upright else (long, short)
    tiles = Tiling(side=200, overlap=overlap).tiles(width, height)
    ((across, down),) = {(tile.width, tile.height) for tile in tiles}
    assert max(across, down) == 200
    for starts, side, end in (({t.x0 for t in tiles}, across, width), ({t.y0 for t in tiles}, down, height)):
        assert min(starts) == 0 and max(starts) + side == end and (np.diff(sorted(starts)) <= side - overlap).all()


def drawn(seed, longest, count=40, size=(760, 500)):
    """Straight animals that cross, each in a red of its own, and the places of their heads, middles and tails."""
    rng, image, places = np.random.default_rng(seed), np.zeros((*size[::-1], 3), np.uint8), {}
    for number in range(1, count + 1):
        head, step = rng.uniform((0, 0), size), rng.uniform(15, longest) * np.exp(2j * np.pi * rng.random())
        places[number] = np.clip(np.linspace(head, head + (step.real, step.imag), 3), 0, np.subtract(size, 1)).astype(
            int
        )
        cv2.line(image, *places[number][::2].tolist(), (number, 0, 0), 5)
    for number, points in places.items():
        image[points[:, 1], points[:, 0]] = [(number, n, 0) for n in (1, 2, 3)]
    return image, places


class ByRed(Segmenter):
    """Exact but for its edges: like a network, it misses slivers and stops short of the picture's border."""

    labels, batch = (FISH, SHARK), 4

    def __init__(self, pose=False, flawed=True):
        self.pose, self.flawed = pose, flawed

    def prepare(self, image):
        return image

    def infer(self, inputs):
        assert len(inputs) <= self.batch and len({image.shape for image in inputs}) == 1
        return inputs

    def finish(self, output):
        found, red = [], output[..., 0].copy()
        if self.flawed and output.shape[1] <= TILING.side:
            red[[0, -1]] = red[:, [0, -1]] = 0
        for number in np.unique(red)[1:]:
            mask, points = Mask.trimmed(red == number), np.full((3, 3), np.nan)
            for y, x in np.argwhere((output[..., 0] == number) & (output[..., 1] > 0)):
                points[output[y, x, 1] - 1] = x, y, 0.9
            if not self.pose and (mask.area > 20 or not self.flawed):
                found.append(Detection("shark" if number == 255 else "fish", mask, number / 255))
            elif self.pose and (hull := stand_in(points[:, :2], *red.shape[::-1])):
                found.append(Detection("fish", hull, number / 255, points, stand_in=True))
        return found


@pytest.mark.parametrize("longest", [40, 400])
@pytest.mark.parametrize("seed", range(6))
def test_masks_are_joined_with_no_doubles_and_none_cut(seed, longest):
    image = np.pad(drawn(seed, longest, 40 if longest < 50 else 12)[0], ((2, 2), (2, 2), (0, 0)))
    truth, found = detect(ByRed(), image)[::-1], detect(Tiled(ByRed(), TILING), image)
    assert [each.confidence for each in found] == [each.confidence for each in truth]
    assert min(a.mask.iou(b.mask) for a, b in zip(truth, found, strict=True)) >= (1 if longest < 50 else 0.98)


@pytest.mark.parametrize("longest", [36, 90])
@pytest.mark.parametrize("seed", range(6))
def test_keypoints_are_joined_with_no_doubles_and_none_lost(seed, longest):
    image, places = drawn(seed, longest)
    truth, found = detect(ByRed(pose=True), image)[::-1], detect(Tiled(ByRed(pose=True), TILING), image)
    assert len(found) == len(places)
    for a, b in zip(truth, found, strict=True):
        np.testing.assert_array_equal(a.points, b.points)
        assert a.mask.iou(b.mask) == 1


def test_large_labels_come_from_the_whole_frame_and_small_frames_are_not_cut():
    image = drawn(0, 40)[0]
    image[100:400, 50:130, 0] = image[100:400, 600:700, 0] = 255
    tiled = Tiled(ByRed(flawed=False), TILING.model_copy(update={"whole_labels": ("shark",)}))
    for picture in (image, image[:200, :240], image * 0):
        truth, found = (
            sorted((d.label, d.mask.box, d.mask.area) for d in detect(way, picture))
            for way in (ByRed(flawed=False), tiled)
        )
        assert found == truth


def exported(project, tmp_path, pose):
    """Each exported tile with its corner, the frame, and the frame's instances."""
    image, places = drawn(1, 40)
    (tmp_path / "frames").mkdir()
    cv2.imwrite(str(tmp_path / "frames" / "0.png"), image[..., ::-1])
    instances = [
        Instance(FISH, str(n), Mask.trimmed(image[..., 0] == n), Marks(xy * 1.0, np.ones(3, bool), np.zeros(3, bool)))
        for n, xy in places.items()
    ]
    parts = {"train": [Sample(add_video(project, tmp_path / "frames", fps=1), 0, tuple(instances))], "val": []}
    dataset = Dataset(project, (FISH,), parts, {}, False, "", Poses({"fish": ("a", "b", "c")} if pose else {}))
    unknowns = SimpleNamespace(of=lambda sample, image: np.zeros(image.shape[:2], bool))
    export(SimpleNamespace(dataset=dataset, unknowns=unknowns, progress=silent), tmp_path / "set", TILING)
    return image, places, sorted((tmp_path / "set" / "images" / "train").iterdir())


def test_exported_tiles_hold_the_exact_masks_and_teach_no_animal_as_background(project, tmp_path):
    image, places, _ = exported(project, tmp_path, pose=False)
    whole, cut, painted = set(), 0, 0
    for path, masks in read_yolo(tmp_path / "set" / "dataset.yaml"):
        red, (x, y) = cv2.imread(str(path))[..., 2], map(int, path.stem.split("_")[2:])
        true = image[y : y + red.shape[0], x : x + red.shape[1], 0]
        assert (red == true)[red != 114].all()
        outlines = [mask for _, _, mask in masks(*red.shape[::-1])]
        shown = set(np.unique(red)) - {0, 114}
        assert len(outlines) == len(shown)
        for number in shown:
            piece = Mask.trimmed(true == number)
            assert max(piece.iou(outline) for outline in outlines) > 0.9
            whole |= {number} if piece.area == (image[..., 0] == number).sum() else set()
            cut += piece.area < (image[..., 0] == number).sum()
        painted += len(set(np.unique(true)) - {0} - shown)
    assert whole == set(places) and cut > 3 and painted > 0


def test_exported_keypoints_lie_on_their_pixels_and_are_hidden_beyond_the_tile(project, tmp_path):
    hidden, whole = 0, set()
    _, places, pictures = exported(project, tmp_path, pose=True)
    for path in pictures:
        picture = cv2.imread(str(path))
        for line in (tmp_path / "set" / "labels" / "train" / f"{path.stem}.txt").read_text().splitlines():
            values = np.array(line.split(), float)
            seen = (points := values[5:].reshape(3, 3))[:, 2] == 2
            x, y = np.round(points[seen, :2] * picture.shape[1::-1] - 0.5).astype(int).T
            assert picture[y, x, 1].tolist() == (np.flatnonzero(seen) + 1).tolist() and values[1:5].max() <= 1
            hidden, whole = hidden + (~seen).sum(), whole | set(picture[y, x, 2] if seen.all() else ())
    assert hidden > 3 and whole == set(places)


def test_empty_tiles_are_few_and_take_turns_across_the_scene():
    cutter, frame, unknown = Cutter(TILING), sample((760, 500), animal(30, 8)), np.zeros((500, 760), bool)
    views = [list(cutter.views(frame, unknown)) for _ in TILING.tiles(760, 500)]
    assert all([len(view.instances) for view in own] == [1, 0] for own in views)
    assert {view.tile for own in views for view in own} == set(TILING.tiles(760, 500))


@pytest.fixture
def weights(data):
    return data / "zebrafish" / "yolo11n-seg.pt"


@pytest.fixture
def mosaic(project, data, weights):
    """A video of 3480 × 1876 pixels, made of six zebrafish frames at a time, and the masks of those."""
    with VideoReader(project, add_video(project, data / "zebrafish" / "test_B.avi")) as reader:
        frames = [image for _, image in reader.frames(range(0, 480, 40))]
    pictures = (np.vstack([np.hstack(frames[n : n + 3]), np.hstack(frames[n + 3 : n + 6])]) for n in (0, 6))
    write_video(project.root / "mosaic.mp4", pictures, 28)
    video, network = add_video(project, project.root / "mosaic.mp4"), load_weights(weights, (), SegmentSettings())
    with VideoReader(project, video) as reader:
        return video, [
            [
                Mask(found.mask.x0 + x, found.mask.y0 + y, found.mask.pixels)
                for x in (0, 1160, 2320)
                for y in (0, 938)
                for found in detect(network, image[y : y + 938, x : x + 1160])
                if found.confidence >= CONFIDENT
            ]
            for _, image in reader.frames()
        ]


def doubles(masks):
    return sum(a.iou(b) > 0.5 for n, a in enumerate(masks) for b in masks[:n])


def assert_same_fish(choice, video, truth, least_iou, of_run=0):
    """The network's own answer changes a little with every shift of the picture, and has a few doubles."""
    for frame, found in segment_frames(choice, video, range(len(truth)), of_run):
        sure = [each.mask for each in found if each.confidence >= CONFIDENT]
        best = np.array([max(mask.iou(each.mask) for each in found) for mask in truth[frame]])
        assert len(truth[frame]) > 40 and abs(len(sure) - len(truth[frame])) <= 4
        assert (best > 0.5).mean() > 0.93 and best.mean() > least_iou
        assert doubles(sure) <= doubles(truth[frame]) + 2


def annotate(project, video, masks):
    annotations, keys = Annotations(project, video), [ObjectKey("fish", f"fish{n}") for n in range(len(masks))]
    changes = [Change(key, 0, "mask", "propagated", mask) for key, mask in zip(keys, masks, strict=True)]
    annotations.write(changes, declarations(annotations, [(FISH, key.individual) for key in keys]))


def test_a_model_of_small_fish_learns_and_tracks_in_tiles(project, weights, mosaic, monkeypatch, tmp_path):
    """In place of Ultralytics' training, the weights that it starts from are put where it leaves its own."""
    (video, truth), sizes = mosaic, []

    def unchanged(self, data, save_dir, **_):
        sizes.extend(cv2.imread(str(path)).shape[1] for path in Path(data).parent.glob("images/train/*"))
        (Path(save_dir) / "weights").mkdir(parents=True)
        shutil.copyfile(weights, Path(save_dir) / "weights" / "best.pt")

    monkeypatch.setattr(runtime.YOLO, "train", unchanged)
    annotate(project, video, truth[0])
    monkeypatch.setattr(plan, "_gflops", lambda: plan.REFERENCE_GFLOPS)
    seconds, _ = plan.estimate_seconds(project, once := TrainSettings(model="yolo11n", epochs=1), 1)
    model = train(project, TrainSettings(model="yolo11n", weights=weights))
    (side,) = set(sizes)
    assert seconds == pytest.approx(FAMILIES["yolo11n"].cost(once, len(sizes))) and len(sizes) > 4
    assert 1000 < side < 1300 and f"tiles of {side} pixels" in str(model)
    assert_same_fish(ModelChoice(project, SegmentSettings(device="cpu")), video, truth, 0.8)
    copy = shutil.copyfile(model.folder / "weights.pt", tmp_path / "copy.pt")
    choice = ModelChoice(project, SegmentSettings(weights=copy, plain=True))
    assert choice.segmenter.tiling.side == side and runtime.YOLO(copy).task == "segment"
    assert_same_fish(choice, video, truth[:1], 0.8)

    for name, value in (("WORTH_IT", 0), ("CALIBRATED_ON", 1), ("CHECKED_ON", 1)):
        monkeypatch.setattr(on_cpu, name, value)
    monkeypatch.setattr("octron_engine.models.agreement.LEAST_IOU", 0.9)
    choice = ModelChoice(project, SegmentSettings(device="cpu"))
    with VideoReader(project, video) as reader:
        precision = choice.segmenter.following(VideoPass(project, reader, 500, silent)).precision
    assert_same_fish(choice, video, truth[:1], 0.8, of_run=500)
    assert precision == "int8"


def test_a_training_that_began_on_whole_frames_is_resumed_on_them(project, weights, mosaic, monkeypatch):
    def interrupted(self, save_dir, **_):
        (Path(save_dir) / "weights").mkdir(parents=True)
        for name in ("best.pt", "last.pt"):
            shutil.copyfile(weights, Path(save_dir) / "weights" / name)
        raise Killed

    monkeypatch.setattr(runtime.YOLO, "train", interrupted)
    annotate(project, mosaic[0], mosaic[1][0])
    with pytest.raises(Killed):
        train(project, TrainSettings(model="yolo11n", weights=weights))
    (find_model(project, done=False).folder / "tiles.json").unlink()
    assert (resume_training(project).folder / "weights.pt").read_bytes() == weights.read_bytes()
    assert not isinstance(ModelChoice(project, SegmentSettings(plain=True)).segmenter, Tiled)


def test_other_weights_get_tiles_only_where_those_show_the_animals(project, weights, mosaic, monkeypatch):
    monkeypatch.setattr("octron_engine.models.tiles.untold.TRIED_ON", 1)
    (video, truth), choice = mosaic, ModelChoice(project, SegmentSettings(weights=weights, plain=True))
    assert_same_fish(choice, video, truth[:1], 0.75)
    with VideoReader(project, video) as reader:
        one = reader.read(0)[:938, :1160]
    for name, image in (("close.mp4", cv2.resize(one, None, fx=2, fy=2)), ("empty.mp4", np.full((900, 1600, 3), 200))):
        write_video(project.root / name, [image.astype(np.uint8)], 28)
        with VideoReader(project, add_video(project, project.root / name)) as reader:
            assert not isinstance(choice.segmenter.following(VideoPass(project, reader, 1, silent)), Tiled)
