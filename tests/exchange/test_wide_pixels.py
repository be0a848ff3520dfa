"""A video whose pixels are 4/3 as wide as they are tall: 192 × 96 in the file, and 256 × 96 as it is shown."""

from fractions import Fraction

import cv2
import numpy as np
import pandas as pd
import pytest

from octron_engine.core import shapes
from octron_engine.core.resizing import Resizing
from octron_engine.exchange.export_request import ExportSettings
from octron_engine.exchange.exports import export
from octron_engine.exchange.imports import import_path
from octron_engine.formats import deeplabcut, octron, sleap
from octron_engine.formats.long_table import read_reference
from octron_engine.models.protocol import Detection
from octron_engine.multiview.reconstruct import camera_group, reconstruct
from octron_engine.settings import LinkSettings
from octron_engine.track.link import link_video
from octron_engine.track.review.proofread import Proofreader
from octron_engine.video.file_pixels import from_file
from storage import lake
from storage.annotations import Annotations
from storage.labels import Label
from storage.masks import Mask
from storage.project import Project
from storage.videos import find_video
from tests.cameras import rigs
from tests.helpers import add_video, block, store_detections, tracks
from tests.video.test_odd_files import write

X = 10 + np.arange(120.0)
SHOWN = (X + 0.5) * 4 / 3 - 0.5


def wide(path, degrees=0):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        if degrees:
            stream.set_display_rotation(degrees)

    return write(path, [np.zeros((96, 192, 3), np.uint8)] * 120, prepare=prepare)


@pytest.fixture
def file(tmp_path):
    return wide(tmp_path / "wide.mp4")


@pytest.fixture
def table(tmp_path):
    rows = pd.DataFrame({"frame": range(120), "individual": "a", "bodypart": "nose", "x": X, "y": 40})
    rows.to_csv(path := tmp_path / "wide.csv", index=False)
    return path


@pytest.mark.parametrize("order", ["video first", "tracks first", "added by release 0.2"])
def test_119_of_the_files_pixels_are_159_and_go_back_as_119(project, tmp_path, file, table, order):
    if order == "tracks first":
        (absent,) = import_path(project, table, file.name, fps=25).videos
        Proofreader(project, absent).rename("a", "Ada")
    video = add_video(project, file)
    if order == "added by release 0.2":
        lake.write(path := lake.part(project, "frames", video), lake.read(path).replace_schema_metadata())
    if order != "tracks first":
        import_path(project, table)
    found = tracks(project, video)
    assert np.ptp(found.x) == pytest.approx(119 * 4 / 3) and found.x.to_numpy() == pytest.approx(SHOWN)
    assert set(found.y) == {40} and set(found.individual) == {"Ada" if order == "tracks first" else "a"}
    for name, read in (("a.csv", deeplabcut.read_predictions), ("a.slp", lambda path: sleap.read_sleap(path, None))):
        out = export(project, "deeplabcut" if name == "a.csv" else "sleap", tmp_path / name)
        assert next(iter(read(out).poses.values())).points[:, 0, 0] == pytest.approx(X)
    own = export(project, "csv", tmp_path / "own.csv", settings=ExportSettings(table="keypoints"))
    for path in (tmp_path / "a.csv", own):
        import_path(project, path, video.name, replace=True)
        assert tracks(project, video).x.to_numpy() == pytest.approx(SHOWN)
    for path in (table, own):
        assert read_reference(path, None, from_file(project, video)).x.to_numpy() == pytest.approx(SHOWN)


def test_labels_are_stretched_and_a_turned_video_is_stretched_downwards(project, tmp_path, file, table):
    video = add_video(project, file)
    import_path(project, table, purpose="annotations")
    (points,) = Annotations(project, video).points(119).values()
    assert points["nose"].at == pytest.approx((SHOWN[-1], 40), abs=0.01)
    assert from_file(project, add_video(project, wide(tmp_path / "b.mov", 90))) == Resizing((96, 192), (96, 256))


def test_masks_go_to_octron_and_boxes_to_mot_in_the_files_pixels(project, tmp_path, file):
    video = add_video(project, file)
    found = store_detections(project, video, [Label(name="fish")], lambda n: [Detection("fish", block(40, 8, 16), 0.9)])
    link_video(found, LinkSettings(animals=1))
    box = pd.read_csv(export(project, "mot", tmp_path / "a.txt"), header=None).iloc[0]
    assert box[[4, 5]].tolist() == [12, 10]
    (folder,) = export(project, "octron", tmp_path / "out").iterdir()
    stated = octron.read_predictions(folder)
    assert stated.size == (192, 96) and stated.rows.x[0] == pytest.approx(35.5)
    assert cv2.boundingRect(np.uint8(octron.open_array(octron.mask_array(folder, 1))[0] > 0)) == (30, 8, 12, 10)
    for number, source in enumerate((folder, next(folder.glob("*.csv")), folder)):
        other = Project.create(tmp_path / f"other{number}")
        file = file.rename(tmp_path / "away.mp4") if number == 2 else file
        import_path(other, source)
        back = tracks(other, add_video(other, file.rename(tmp_path / "wide.mp4")))
        assert back[["x", "x0", "x1", "area"]].iloc[0].tolist() == pytest.approx([47.5, 40, 55, 160])


def test_a_camera_may_be_calibrated_in_the_files_pixels(project, tmp_path, file):
    small = {"size": (192, 96), "matrix": ((100, 0, 96), (0, 133, 48), (0, 0, 1)), "distortions": (0, 0, 0, 0)}
    rig, truth = (
        [camera.model_copy(update=small) for camera in rigs.ring(2)],
        rigs.swim(np.arange(120) / 25, 1)[:, 0, 0],
    )
    for camera, path in zip(rig, (file, wide(tmp_path / "other.mov")), strict=True):
        lens = (
            np.array(own, float) for own in (camera.rotation, camera.translation, camera.matrix, camera.distortions)
        )
        x, y = cv2.projectPoints(np.ascontiguousarray(truth), *lens)[0][:, 0].T
        pd.DataFrame({"frame": range(120), "individual": "a", "x": x, "y": y}).to_csv(tmp_path / "a.csv", index=False)
        import_path(project, tmp_path / "a.csv", add_video(project, path).name)
    views = [{"video": name, "camera": own.name} for name, own in zip(("wide.mp4", "other.mov"), rig, strict=True)]
    reconstruct(project, camera_group(name="trial", views=views, calibration=rig))
    assert tracks(project, find_video(project, "trial"))[["x", "y", "z"]].to_numpy() == pytest.approx(truth, abs=1e-5)


def test_a_stretched_ellipse_has_the_measures_of_its_stretched_mask():
    mask = Mask.trimmed(cv2.ellipse(np.zeros((200, 200), np.uint8), (100, 100), (80, 30), 50, 0, 360, 1, -1))
    stretch, names = Resizing((200, 200), (300, 200)), ["x", "y", "x0", "y0", "x1", "y1", "area"]

    def row(own):
        values = [*own.centroid, *own.box, own.area, *shapes.axis(own)]
        return pd.DataFrame([values], columns=[*names, "eccentricity", "orientation_deg"])

    assert stretch.measures(row(mask)).to_numpy() == pytest.approx(row(stretch.mask(mask)).to_numpy(), rel=0.005)
    assert np.array_equal(stretch.back.mask(stretch.mask(mask)).pixels, mask.pixels)
