import shutil

import numpy as np
import pandas as pd
import pytest

from octron_engine.exchange.import_request import ImportRequest
from octron_engine.exchange.keypoint_labels import import_keypoint_labels
from octron_engine.models.compact.keypoints import CELLS, peaks
from octron_engine.models.families import FAMILIES
from octron_engine.models.protocol import detect
from octron_engine.segment.dataset import build_dataset
from octron_engine.segment.keypoint_errors import error_table
from octron_engine.segment.train import resume_training, train
from octron_engine.settings import LinkSettings, SegmentSettings, TrackSettings, TrainSettings
from octron_engine.track.track import track
from octron_engine.trajectories.poses import read_poses
from storage.errors import UserError
from storage.models import KeypointScore, find_model
from storage.videos import list_videos
from tests.helpers import annotate_truth, tracks
from tests.segment.test_compact import Killed, kill_at

POSE = TrainSettings(task="pose", epochs=6)


def label(project, pair, frames, animals=(0, 1), kind="squid", names=None):
    rows = [
        (frame, pair.names[animal], kind, name, *place)
        for frame in frames
        for animal in animals
        for name, place in pair.keypoints(frame, animal).items()
        if names is None or name in names
    ]
    path = project.root / "labels.csv"
    pd.DataFrame(rows, columns=["frame", "individual", "label", "bodypart", "x", "y"]).to_csv(path, index=False)
    import_keypoint_labels(ImportRequest(project, path))


def train_head(project, finder, steps, monkeypatch):
    """To save time, the training is interrupted and resumed as if it had already learnt to find the animals."""
    monkeypatch.setattr("octron_engine.models.compact.trainer.STEPS", steps)
    with pytest.raises(Killed):
        train(project, POSE, kill_at("Training", 0))
    shutil.copy(finder.folder / "checkpoint.pt", find_model(project, done=False).folder)
    return resume_training(project)


def test_keypoints_alone_are_learnt_and_tracked(project, video, pair, trained, monkeypatch):
    label(project, pair, range(0, 60, 3))
    model = train_head(project, find_model(trained), 16, monkeypatch)
    assert model.report().overall.mask_iou is None and "right eye" in str(model)
    assert np.median([score.error for score in model.report().keypoints if score.error]) < 2.5
    track(project, None, TrackSettings(segment=SegmentSettings(skip=3), link=LinkSettings(animals=2, tracker="motion")))

    poses, rows, frames = read_poses(project, video), tracks(project, video), [4, 16, 28, 40, 56]
    truth = np.array([[list(pair.keypoints(frame, animal).values()) for frame in frames] for animal in (0, 1)])
    assert len(poses) == 2 and rows.area.isna().all()
    for name, pose in poses.items():
        assert pose.names == ("tip", "left eye", "right eye", "tail")
        errors = np.nan_to_num(np.linalg.norm(pose.points[frames, :, :2] - truth, axis=-1), nan=99)
        assert np.median(errors, axis=1).max(axis=1).min() < 3  # The eyes are 8 px apart.
        own = rows[rows.individual == name]
        assert np.allclose(own[["x", "y"]], np.nanmean(pose.points[own.frame, :, :2], axis=1), atol=1e-3)


def test_with_masks_the_model_gives_both(trained, pair, monkeypatch):
    label(trained, pair, range(0, 60, 3))
    model = train_head(trained, find_model(trained), 1, monkeypatch)
    assert model.report().overall.mask_iou > 0.85
    track(trained, None, TrackSettings(segment=SegmentSettings(skip=29), link=LinkSettings(tracker="motion")))
    assert (tracks(trained, list_videos(trained)[0]).area > 200).all()
    found = detect(FAMILIES["compact"].load(model, SegmentSettings(confidence=0.5)), pair.frame(1)[0])
    assert [d.points.shape for d in found] == [(4, 3)] * 2
    assert not any((d.points[:, 2] > 0.75).any() for d in found)  # It has learnt next to nothing.


def test_each_label_has_its_own_keypoints_and_an_unlabelled_animal_is_not_background(project, video, pair):
    with pytest.raises(UserError, match="no keypoints"):
        build_dataset(project, POSE)
    label(project, pair, [0, 9], [0], "cleaner")
    label(project, pair, [0], [1], "client", ["tip", "tail"])
    dataset = build_dataset(project, POSE)
    assert {name: len(own) for name, own in dataset.poses.names.items()} == {"cleaner": 4, "client": 2}
    assert [dataset.lacks_animals(sample) for sample in dataset.parts["train"]] == [False, True]


def test_keypoints_change_nothing_for_a_mask_model(project, video, pair):
    annotate_truth(project, video, pair, [0, 30])
    before = build_dataset(project, TrainSettings())
    label(project, pair, [0, 15])
    after = build_dataset(project, TrainSettings())
    assert after.digest == before.digest and [sample.frame for sample in after.parts["train"]] == [0, 30]


def test_confidence_is_the_probability_near_the_peak_and_a_hidden_keypoint_has_no_place():
    chances = np.zeros((3, CELLS, CELLS))
    chances[0, 4, 10:12], chances[1, [3, 20], 7], chances[2, 9, 9] = 0.5, (0.6, 0.4), 0.45
    assert np.allclose(peaks(chances), [(21.5, 8.5, 1), (14.5, 6.5, 0.6), [np.nan] * 3], equal_nan=True)


def test_errors_with_and_without_the_cut_off():
    cases = [(False, 3, 0.9), (False, 4, 0.75), (False, 20, 0.3), (False, None, None), (True, None, 0.8)]
    scores = [KeypointScore(label="a", keypoint="b", hidden=h, error=e, confidence=c) for h, e, c in cases]
    row = error_table(scores, 0.75).iloc[0]
    assert row[["Placed", "Found", "Mean", "Median", "Kept", "Mean kept"]].tolist() == [4, 3, 9, 4, 2, 3.5]
    assert row["RMSE kept"] == pytest.approx(12.5**0.5) and row["Hidden, kept"] == 1


def test_yolo_pose_trains_and_gives_the_keypoints_that_ultralytics_gives(project, video, pair):
    from octron_engine.models.yolo import runtime

    label(project, pair, [0], [0], "cleaner")
    label(project, pair, [0], [1], "client", ["tip", "tail"])
    model = train(project, TrainSettings(model="yolo11n", task="pose", scratch=True, epochs=1))
    assert "fliplr: 0" in (model.folder / "run" / "args.yaml").read_text()
    assert pd.read_csv(model.folder / "run" / "results.csv")["train/pose_loss"][0] > 0
    segmenter, image = FAMILIES["yolo11n"].load(model, SegmentSettings(confidence=1e-5)), pair.frame(5)[0]
    assert segmenter.keypoints == model.record.keypoints and len(segmenter.keypoints["client"]) == 2
    (stock,) = runtime.YOLO(model.folder / "weights.pt").predict(image[..., ::-1].copy(), conf=1e-5, device="cpu")
    theirs = stock.keypoints.data.numpy()[..., :2] - 0.5  # It counts from a pixel's corner.
    ours = detect(segmenter, image)[:10]
    assert ours and all(np.nanmax(abs(theirs[:, : len(d.points)] - d.points[:, :2]), (1, 2)).min() < 0.1 for d in ours)
