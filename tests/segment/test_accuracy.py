import pandas as pd
import pytest
from scipy.stats import ttest_ind

from octron_engine.segment import accuracy
from octron_engine.segment.dataset import build_dataset
from octron_engine.segment.train import learning_curve
from octron_engine.settings import TrainSettings
from storage import evaluation
from storage.annotations import Annotations, Change
from storage.labels import ObjectKey
from storage.masks import Mask, union
from storage.models import find_model
from storage.videos import list_videos
from tests.helpers import annotate_truth, block


def test_the_consensus_is_what_at_least_half_painted():
    assert accuracy.consensus([block(0, 0), block(2, 0), block(4, 0)]).box == (2, 0, 11, 9)
    assert accuracy.consensus([block(0, 0), None, None]) is None


def test_evaluation_frames_are_never_trained_on(trained, pair):
    (video,) = list_videos(trained)
    accuracy.draw_evaluation_set(trained, [video], 10)
    reserved = evaluation.evaluation_frames(trained)[video.id]
    assert len(reserved) == 10 and not reserved & set(Annotations(trained, video).frames())
    annotate_truth(trained, video, pair, reserved)
    dataset = build_dataset(trained, TrainSettings())
    assert not reserved & {sample.frame for samples in dataset.parts.values() for sample in samples}
    assert dataset.left_out["they are in the evaluation set"] == 10


def test_a_good_model_agrees_more_with_the_consensus_than_with_any_one_painter(trained, pair):
    (video,), model = list_videos(trained), find_model(trained)
    accuracy.draw_evaluation_set(trained, [video], 8)
    for name, (dx, dy) in {"A": (2, 0), "B": (-2, 1), "C": (0, -2)}.items():
        work = accuracy.paintings(trained, video, evaluation.add_annotator(trained, name))
        for frame in evaluation.evaluation_frames(trained)[video.id]:
            truth = union(pair.frame(frame)[1].values())
            work.write(
                [
                    Change(
                        ObjectKey("squid", "squid"),
                        frame,
                        "mask",
                        mask=Mask(truth.x0 + dx, truth.y0 + dy, truth.pixels),
                    )
                ]
            )
    assert accuracy.unscored_models(trained) == [model] == accuracy.score_models(trained).models
    scores = accuracy.accuracy(trained, [model])
    assert scores.annotator.value_counts().to_dict() == {"A": 8, "B": 8, "C": 8, "Consensus": 8}
    worst = accuracy.worst_first(scores).iloc[0]
    assert worst.to_dict() == {
        "video": video.name,
        "frame": scores.groupby("frame").iou.mean().idxmin(),
        "label": "squid",
    }
    assert accuracy.curve_settings(trained) == TrainSettings(epochs=6)
    (row,) = accuracy.against_consensus(scores).itertuples()
    joint = scores.annotator == "Consensus"
    assert row.consensus_mean > row.annotator_mean
    assert row.p == pytest.approx(ttest_ind(scores.iou[joint], scores.iou[~joint]).pvalue)


def test_one_annotator_gives_no_test():
    scores = pd.DataFrame(
        [("m", 5, "v", n, "fish", "A", True, 0.5 + n / 10) for n in range(3)], columns=accuracy.COLUMNS
    )
    assert accuracy.against_consensus(scores).p.isna().all()


def test_learning_curve_models_have_their_sizes_and_never_become_the_default(trained, monkeypatch):
    monkeypatch.setattr("octron_engine.models.compact.trainer.STEPS", 2)
    accuracy.draw_evaluation_set(trained, list_videos(trained), 1)
    _, *models = learning_curve(trained, TrainSettings(epochs=1)).models
    assert [len(model.record.split["train"]) for model in models] == [1, 3, 6, 12]
    assert find_model(trained).id == "001-compact" and not accuracy.unscored_models(trained)
