import cv2
import numpy as np
import pytest

from octron_engine.models.training import Unknowns, with_images
from octron_engine.segment.dataset import build_dataset, split_touching
from octron_engine.settings import TrainSettings
from octron_engine.video.writer import write_video
from storage.errors import UserError
from storage.labels import ObjectKey
from storage.masks import Mask
from tests.helpers import add_video, annotate_truth

SECOND = ObjectKey("squid", "squid2")


def test_no_annotations_is_a_clear_error(project, video):
    with pytest.raises(UserError, match="Annotate a video first"):
        build_dataset(project, TrainSettings())


def test_one_video_is_split_into_blocks_that_do_not_touch(project, video, pair):
    annotate_truth(project, video, pair, range(42))
    parts = build_dataset(project, TrainSettings()).parts
    frames = {part: [sample.frame for sample in samples] for part, samples in parts.items()}
    assert frames == {"train": list(range(28)), "val": list(range(29, 35)), "test": list(range(36, 42))}


def test_many_videos_are_split_by_video(project, pair, tmp_path):
    for number in range(7):
        write_video(tmp_path / f"{number}.mp4", [pair.frame(n)[0] for n in range(2 + number)], 30)
        annotate_truth(project, add_video(project, tmp_path / f"{number}.mp4"), pair, range(2))
    parts = build_dataset(project, TrainSettings()).parts
    assert {part: len({s.video.id for s in samples}) for part, samples in parts.items()} == {
        "train": 5,
        "val": 1,
        "test": 1,
    }
    assert sum(map(len, parts.values())) == 14


@pytest.mark.parametrize("annotated_elsewhere", [True, False])
def test_an_unannotated_animal_is_not_background(project, video, pair, annotated_elsewhere):
    annotate_truth(
        project, video, pair, [0, 10], lambda frame, key: key == SECOND and (frame or not annotated_elsewhere)
    )
    dataset = build_dataset(project, TrainSettings())
    sample, image = list(with_images(project, dataset.parts["train"]))[1]
    unknown = Unknowns(dataset).of(sample, image)
    covered = {key: unknown[mask.window(0, 0, 256, 256)].mean() for key, mask in pair.frame(10)[1].items()}
    assert covered == {("squid", "squid1"): 0, SECOND: 1}
    assert unknown.mean() < 0.3


def test_pruning_leaves_out_incomplete_frames_and_says_so(project, video, pair):
    annotate_truth(project, video, pair, [0, 10], lambda frame, key: key == SECOND and frame)
    dataset = build_dataset(project, TrainSettings(prune=True))
    assert [sample.frame for sample in dataset.parts["train"]] == [0]
    assert dataset.left_out.total() == 1


def test_watershed_splits_touching_animals_but_not_a_long_one():
    two, one = np.zeros((2, 100, 200), np.uint8)
    for x in (60, 118):
        cv2.circle(two, (x, 50), 30, 1, -1)
    cv2.polylines(one, [np.array([(20, 20), (80, 70), (130, 30), (180, 80)])], False, 1, 12)
    assert sorted(round(piece.centroid[0]) for piece in split_touching(Mask.trimmed(two))) == [60, 118]
    assert len(split_touching(Mask.trimmed(one))) == 1
