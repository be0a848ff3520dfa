import json
import shutil

import numpy as np
import pandas as pd
import pytest
import zarr

from octron_engine.api import Results
from octron_engine.core.objects import declarations
from octron_engine.exchange.exports import export
from octron_engine.exchange.imports import import_path
from octron_engine.video.writer import write_video
from storage.annotations import Annotations, Change
from storage.errors import UserError
from storage.labels import Label, ObjectKey
from storage.models import find_model
from storage.project import Project
from storage.videos import list_videos
from tests.exchange.conftest import ODD, bar, ring
from tests.helpers import add_video, block


def whole(mask):
    return mask.window(0, 0, 256, 256)


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_real_predictions(project, data, tmp_path):
    shutil.unpack_archive(data / "octron-predictions.tar.gz", tmp_path, filter="data")
    folder = next(tmp_path.glob("octron_predictions/*"))
    for path in folder.glob("*.csv"):  # A few tracks show as much as all.
        if not path.stem.endswith(("_1", "_2", "_19")):
            path.unlink()
    before = listing(folder)
    import_path(project, folder.parent)
    results, table = Results(project.root), pd.read_csv(folder / "fish_track_1.csv", skiprows=7)
    rows = results.tracks("test_B.avi").query("individual == 'fish_1'")
    assert rows.frame.tolist() == table.frame_idx.tolist() and np.allclose(rows.confidence, table.confidence)
    assert (
        results.masks("test_B.avi", "fish_1")[7] == (zarr.open(folder / "predictions.zarr/1_masks", mode="r")[7] == 1)
    ).all()
    assert listing(folder) == before


def test_a_lone_real_table(project, data):
    import_path(project, data / "formats/octron/segmentation_sample-data.first8.csv", fps=30)
    first = Results(project.root).tracks().iloc[0]
    assert (first.video, first.individual, first.area) == ("my_cool_video_of_a_worm.mp4", "worm_1", 8404)
    assert (first.x, first.y) == (319.9365778200857, 292.5203474535935) and list_videos(project)[0].frame_count == 420


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["frame,track_id,pos_x,pos_y,area", "4,7,10.0,20.0,50"], (10, 20)),
        (["frame_counter,frame_idx,track_id,label,pos_x,pos_y,bbox_area", "2,4,7,fish,10.5,20.5,NaN"], (10, 20)),
        (
            ["frame_idx,track_id,label,pos_x,pos_y,area", '4,7,fish,"(0.0, 40.0)","(20.0, 20.0)","(30.0, 10.0)"'],
            (10, 20),
        ),
    ],
)
def test_each_layout_of_table_in_an_archive(project, tmp_path, lines, expected):
    about = ["video_name: a, b.mp4", "frame_count: 9", "video_height: 50", "video_width: 60", "created_at: 2025-05-06"]
    (tmp_path / "predictions").mkdir()
    (tmp_path / "predictions/fish_track_7.csv").write_text("\r\n".join([*about, *lines]))
    import_path(project, shutil.make_archive(tmp_path / "sent", "zip", tmp_path, "predictions"), fps=10)
    (row,) = Results(project.root).tracks().itertuples()
    assert (row.video, row.frame, row.individual, (row.x, row.y)) == ("a, b.mp4", 4, "fish_7", expected)


def test_two_days_with_one_file_name_stay_two_videos(project, tmp_path):
    for day in (1, 2):
        (folder := tmp_path / f"days/{day}/a_ByteTrack").mkdir(parents=True)
        write_video(folder.parent / "a.mp4", [np.full((32, 32, 3), 50 * day, np.uint8)] * 2, 10)
        about = "video_name: a.mp4\nvideo_height: 32\nvideo_width: 32\nframe,track_id,pos_x,pos_y,area\n"
        (folder / "fish_track_1.csv").write_text(f"{about}0,1,{day},5,9")
        (folder / "fish_track_2.csv").write_text(about)
    import_path(project, tmp_path / "days")
    assert Results(project.root).tracks().set_index("video").x.to_dict() == {"a.mp4": 1, "a (2).mp4": 2}


def test_exported_predictions_keep_octron_s_rules_and_come_back(known, project, pair_file, tmp_path):
    (folder,) = export(known[0], "octron", tmp_path / "octron_predictions").iterdir()
    assert folder.name.rpartition("_")[0] == "pair"
    table = pd.read_csv(next(folder.glob("*_track_1.csv")), skiprows=7)
    assert list(table.select_dtypes(exclude="number")) == ["label"] and len(table) == 57
    assert table.loc[1, ["pos_x", "bbox_x_min", "bbox_x_max", "orientation"]].tolist() == pytest.approx(
        [218.5, 199, 239, np.pi / 2]
    )
    masks = zarr.open_group(folder / "predictions.zarr", mode="r")["1_masks"]
    assert masks.attrs["annotated_frames"] == table.frame_idx.tolist() and masks.dtype == "int8"
    assert (masks[1] == whole(bar(1))).all() and (masks[10] == -1).all()
    add_video(project, pair_file)
    import_path(project, folder)
    columns = ["frame", "label", "individual", "x", "y", "area", "confidence"]
    pd.testing.assert_frame_equal(Results(project.root).tracks()[columns], Results(known[0].root).tracks()[columns])


def test_an_old_project_with_two_animals_in_a_layer_and_a_deleted_one(project, video, pair_file, tmp_path):
    folder = tmp_path / "theirs" / video.hash[-8:]
    for name in ("big fish", "deleted"):
        array = zarr.create_array(
            folder / f"{name} masks.zarr/masks",
            shape=(60, 256, 256),
            chunks=(50, 256, 256),
            dtype="int8",
            fill_value=-1,
        )
        array[3], array[4], array[55] = (
            whole(block(5, 5)) | whole(block(50, 5)),
            0,
            whole(block(9, 9)) | whole(block(60, 5)),
        )
    entry = {"label": "big fish", "suffix": "", "prediction_layer_metadata": {"video_file_path": "D:\\lab\\pair.mp4"}}
    (folder / "object_organizer.json").write_text(json.dumps({"entries": {"0": entry}}))
    other = Project.create(tmp_path / "other")
    with pytest.raises(UserError, match=r"pair\.mp4\) was not found"):
        import_path(other, folder.parent)
    shutil.copy(pair_file, folder.parent)
    import_path(other, folder.parent)
    annotations = Annotations(other, list_videos(other)[0])
    assert annotations.frames() == [3, 55] and [mask.box for mask in annotations.masks(3).values()] == [
        (5, 5, 14, 14),
        (50, 5, 59, 14),
    ]
    import_path(project, folder.parent, split=False)
    assert {key: mask.area for key, mask in Annotations(project, video).masks(55).items()} == {
        ("big fish", "big fish"): 200
    }


def test_an_array_that_asks_for_pickle_is_refused(project, video, tmp_path):
    path = tmp_path / "theirs" / video.hash[-8:] / "fish masks.zarr/masks"
    zarr.create_array(path, shape=(60, 256, 256), dtype="int8")
    about = json.loads((path / "zarr.json").read_text())
    (path / "zarr.json").write_text(json.dumps(about | {"codecs": [{"name": "numcodecs.pickle"}]}))
    with pytest.raises(UserError, match=r"numcodecs\.pickle"):
        import_path(project, tmp_path / "theirs")


def test_a_trained_model_becomes_the_project_s(project, data):
    for _ in range(2):
        import_path(project, data / "zebrafish/yolo11n-seg.pt")
    assert find_model(project).id == "001-imported" and find_model(project).record.labels == (Label(name="fish"),)


@pytest.mark.parametrize("format", ["octron-annotations", "coco", "yolo"])
def test_annotations_go_out_and_come_back(project, video, tmp_path, format):
    annotations, keys = Annotations(project, video), [ObjectKey("1", name) for name in ODD]
    changes = [
        Change(key, n, "mask", "prompted", draw(n)) for n in (0, 1) for key, draw in zip(keys, (ring, bar), strict=True)
    ]
    changes.append(Change(keys[0], 2, "mask", "prompted", ring(2)))  # The other is unknown here.
    annotations.write(changes, declarations(annotations, [(Label(name="1"), name) for name in ODD]))
    folder, other = export(project, format, tmp_path / "out"), Project.create(tmp_path / "other")
    import_path(other, folder, purpose="annotations")
    back = Annotations(other, list_videos(other)[0])
    assert back.frames() == ([0, 1, 2] if "octron" in format else [0, 1]) and {key.label for key in back.objects} == {
        "1"
    }
    for found, expected in zip(
        sorted(back.masks(1).values(), key=lambda mask: mask.y0), (ring(1), bar(1)), strict=True
    ):
        assert found.iou(expected) > (0.95 if format == "yolo" else 0.9999)
    if format == "coco":
        from pycocotools.coco import COCO

        coco = COCO(folder / "annotations.json")
        assert (coco.annToMask(coco.anns[1]) == whole(ring(0))).all() and coco.anns[1]["bbox"] == [20, 30, 30, 14]
    if format == "yolo":
        from ultralytics.data.utils import check_det_dataset

        assert check_det_dataset(str(folder / "dataset.yaml"), autodownload=False)["names"] == {0: "1"}
