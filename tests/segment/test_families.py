"""A new model family needs its own code and one entry, and nothing else."""

import cv2
import numpy as np
import pandas as pd
import pytest

from octron_engine.models.families import FAMILIES, Family
from octron_engine.models.protocol import Detection, Segmenter
from octron_engine.models.training import under, with_images
from octron_engine.segment.plan import estimate_seconds, learnable_tasks, plan_training
from octron_engine.segment.train import train
from octron_engine.settings import LinkSettings, TrackSettings, TrainSettings
from octron_engine.track.track import track
from storage.errors import UserError
from storage.masks import Mask
from storage.models import list_models
from tests.helpers import annotate_truth, idf1, tracks


def fit_colour(training):
    ((sample, image),) = with_images(training.dataset.project, training.dataset.parts["train"][:1])
    np.save(training.model.folder / "colour.npy", under(image, sample.instances[0].mask).mean(axis=0))
    training.notes.append(f"It took {training.epochs} look.")


class ByColour(Segmenter):
    """An animal is a blob of about the colour that was learnt."""

    def __init__(self, model, settings, cache):
        self.labels, self.colour = model.record.labels, np.load(model.folder / "colour.npy")

    def prepare(self, image):
        return cv2.blur(image, (3, 3))

    def infer(self, inputs):
        return [(np.abs(image - self.colour).max(axis=2) < 45) & (image[..., 0] > image[..., 2]) for image in inputs]

    def finish(self, output):
        count, blobs = cv2.connectedComponents(output.view(np.uint8))
        masks = (Mask.trimmed(blobs == number) for number in range(1, count))
        return [Detection(self.labels[0].name, mask, 1.0) for mask in masks if mask.area > 100]


def test_a_family_of_one_entry_trains_and_tracks(project, video, pair, monkeypatch):
    family = Family("By colour", fit_colour, ByColour, epochs=1, cost=lambda settings, frames: 0.01 * frames)
    monkeypatch.setitem(FAMILIES, "colour", family)
    annotate_truth(project, video, pair, range(0, 60, 6))
    assert 0 < estimate_seconds(project, TrainSettings(model="colour"), 6)[0] < 10
    model = train(project, TrainSettings(model="Colour"))
    assert model.id == "001-colour" and model.report().overall.recall == 1
    assert str(model).startswith("Trained 001-colour on 6 frames") and "It took 1 look." in str(model)
    track(project, None, TrackSettings(link=LinkSettings(animals=2, tracker="motion")))
    truth = [(n, key.individual, *mask.centroid) for n in range(60) for key, mask in pair.frame(n)[1].items()]
    assert idf1(pd.DataFrame(truth, columns=["frame", "individual", "x", "y"]), tracks(project, video), 10) > 0.9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (TrainSettings(model="magic"), "no model magic. Choose from: compact, encoder, yolo11n"),
        (TrainSettings(model="imported"), "no model imported"),
        (TrainSettings(weights="some.pt"), "cannot start from a file"),
    ],
)
def test_a_training_that_cannot_start_leaves_no_model(project, video, pair, settings, message):
    annotate_truth(project, video, pair, [0])
    with pytest.raises(UserError, match=message):
        train(project, settings)
    assert list_models(project) == []


def test_the_plan_counts_frames_and_says_what_is_left_out(project, video, pair):
    assert learnable_tasks([]) == []
    assert learnable_tasks([annotate_truth(project, video, pair, range(42))]) == ["segment"]
    plan = plan_training(project, TrainSettings())
    assert plan.videos.to_numpy().tolist() == [["pair.mp4", 28, 6, 6, 80]]
    assert plan.notes[0] == "Split by blocks of time." and plan.notes[1].startswith("Left out: 2 frames")
