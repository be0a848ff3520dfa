"""The real SAM 2.1 tiny judges and mends models whose faults are known, on simulated scenes with exact masks."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from octron_engine.core import shapes
from octron_engine.core.objects import declarations
from octron_engine.core.shapes import agreement
from octron_engine.exchange.report import report_html
from octron_engine.models.families import FAMILIES, Family
from octron_engine.models.protocol import Detection, Segmenter
from octron_engine.segment.dataset import build_dataset
from octron_engine.segment.ladder import climb
from octron_engine.segment.ladder.splits import divided
from octron_engine.segment.train import train
from octron_engine.settings import TrackSettings, TrainSettings
from octron_engine.track.correct import begin_correction, carry_corrections, corrected_frames
from octron_engine.track.review.proofread import Proofreader
from octron_engine.track.review.queue import quality, review_queue
from octron_engine.track.track import track
from octron_engine.workflows.simulate.recording import Recording
from octron_engine.workflows.simulate.scene import Scene
from storage import results
from storage.annotations import Annotations, Change
from storage.arenas import Arena, save_arenas
from storage.masks import Mask, union
from storage.models import find_model
from tests.helpers import add_video, annotate_truth, block, tracks

PLAIN = Scene(animals=1, frames=30, size=224, length=56, parts=False, patterns=False, seed=2)
WILD = replace(PLAIN, camouflage=0.3, transparency=0.15, arms=4, darkens_at=12, growth=1.3, pan=40, pan_s=2, length=64)


class Study:
    """A project whose model gives `flaw(frame, true masks)`."""

    def __init__(self, project, monkeypatch, scene, flaw):
        self.project, self.recordings, self.truths = project, [], []
        study = self

        class Flawed(Segmenter):
            def __init__(self, model, settings, cache):
                self.labels = model.record.labels

            def prepare(self, image):
                return min(study.truths, key=lambda truth: cv2.norm(truth[0], image))

            def infer(self, inputs):
                return inputs

            def finish(self, output):
                return [Detection("squid", mask, 0.9) for mask in flaw(*output[1:])]

        monkeypatch.setitem(FAMILIES, "flawed", Family("Flawed", lambda _: None, Flawed, 1, lambda *_: 0))
        self.video = self.add(scene)
        annotate_truth(project, self.video, self.recordings[0], (0, 4, 8))
        train(project, TrainSettings(model="flawed"))

    def add(self, scene):
        self.recordings.append(recording := Recording(scene))
        recording.write(path := self.project.root / f"{len(self.recordings)}.mp4")
        self.exact = []
        for frame in range(scene.frames):
            image, masks = recording.frame(frame)
            self.truths.append((image, frame, list(masks.values())))
            self.exact.append(list(masks.values()))
        self.video = add_video(self.project, path)
        return self.video

    def track(self, **settings):
        settings = TrackSettings.of(**{"animals": self.recordings[-1].scene.count, "tracker": "motion"} | settings)
        (outcome,) = track(self.project, [self.video], settings, replace=True)
        assert not outcome.failed, outcome.message
        return outcome.message

    def masks(self):
        rows, found = tracks(self.project, self.video).sort_values("detection"), [[] for _ in self.exact]
        masks = results.current_segmentation(self.project, self.video).masks(rows.detection.to_numpy())
        for frame, mask in zip(rows.frame, masks, strict=True):
            found[frame].append(mask)
        return found

    def ious(self):
        pairs = zip(self.exact, self.masks(), strict=True)
        return np.array([max((t.iou(m) for m in found), default=0) for truth, found in pairs for t in truth])

    def correct(self, frame, mask):
        annotations = Annotations(self.project, self.video)
        objects = declarations(annotations, [(self.recordings[0].labels[0], "squid1")])
        annotations.write(
            [Change(next(iter(self.recordings[0].frame(0)[1])), frame, "mask", "prompted", mask)], objects
        )


def swollen(frame, masks):
    return [Mask.trimmed(shapes.grown(mask, 6).window(0, 0, 224, 224)) for mask in masks]


def test_a_good_model_is_left_alone_and_nothing_is_done_twice(project, monkeypatch):
    study = Study(project, monkeypatch, PLAIN, lambda frame, masks: masks)
    assert "Masks by 001-flawed; estimated IoU 0." in study.track()
    judged = quality(project, study.video)
    assert study.ious().min() == 1 and judged.masks_sound and judged.mask_iou > 0.85 and not judged.doubtful_moments
    monkeypatch.setattr(climb.Climb, "run", None)
    assert "estimated IoU" in study.track(tracker="single")


def test_bad_masks_are_called_bad_and_sam_takes_over_a_short_wild_video_that_was_never_boxed(project, monkeypatch):
    study = Study(project, monkeypatch, WILD, swollen)
    study.add(replace(WILD, day=1))
    assert "Do not trust these masks" in study.track(model="flawed")
    judged, truth = quality(project, study.video), study.ious().mean()
    assert truth < 0.6 and abs(judged.mask_iou - truth) < 0.1 and judged.masks_sound is False
    assert {moment.kind for moment in review_queue(project, study.video) if moment.doubtful} == {"mask"}
    assert "Do not trust these masks" in report_html(project)[0]

    assert "Masks by SAM 2" in study.track()
    judged, truth = quality(project, study.video), study.ious().mean()
    # Its arms are two pixels wide, and a quarter of its area.
    assert truth > 0.72 and study.ious().min() > 0.6 and abs(judged.mask_iou - truth) < 0.1 and judged.masks_sound


def test_only_the_stretches_where_a_model_fails_go_to_sam(project, monkeypatch):
    def flaw(frame, masks):
        return masks[:1] if 20 <= frame < 24 else masks[:1] + swollen(frame, masks[1:]) if 44 <= frame < 46 else masks

    study = Study(project, monkeypatch, replace(PLAIN, animals=2, frames=60, length=44, speed=0.4), flaw)
    assert "and SAM 2 for" in study.track(budget=0.15)
    ious = study.ious().reshape(60, 2)
    assert ious.min() > 0.75 and (ious[:, 0] == 1).all() and (ious[26:43] == 1).all()


def test_a_persons_mask_stands_and_is_carried_through_its_stretch(project, monkeypatch):
    def flaw(frame, masks):
        return [block(5, 5, 24, 24)] if 40 <= frame < 43 else masks

    study = Study(project, monkeypatch, replace(PLAIN, frames=90), flaw)
    study.correct(70, odd := block(190, 190, 9, 7))
    study.track(method="model")
    assert [mask.iou(odd) for mask in study.masks()[70]] == [1] and study.ious()[40:43].max() == 0
    monkeypatch.setattr("octron_engine.segment.ladder.repairs.faults", lambda *_: [])
    Annotations(project, study.video).undo()
    annotations, name = Annotations(project, study.video), tracks(project, study.video).individual[0]
    annotations.write([Change(begin_correction(annotations, name, 41), 41, "mask", "prompted", study.exact[41][0])])
    assert corrected_frames(project, study.video) == [41]
    (outcome,) = carry_corrections(project, study.video)
    assert not outcome.failed and study.ious()[41] == 1 and study.ious().min() > 0.75
    learnt = {
        sample.frame for part in build_dataset(project, TrainSettings(), gaps=False).parts.values() for sample in part
    }
    assert {40, 41, 42} <= learnt and not corrected_frames(project, study.video)


def test_an_animal_that_is_really_hidden_is_asked_about_and_then_believed(project, monkeypatch):
    study = Study(
        project, monkeypatch, replace(PLAIN, frames=48, hidden=range(18, 32), speed=2), lambda _, masks: masks
    )
    assert "Check in Review that they really were hidden" in study.track(budget=0)
    for moment in review_queue(project, study.video):
        Proofreader(project, study.video).answers(moment)["confirm"]()
    assert quality(project, study.video).masks_sound


def test_only_animals_in_the_drawn_arena_are_judged_and_mended(project, monkeypatch):
    def flaw(frame, masks):  # The dish that is not drawn comes first, and is as sure.
        return masks[1:] + masks[:1] * (not 10 <= frame < 14)

    study = Study(project, monkeypatch, replace(PLAIN, dishes=2, frames=24, size=160, length=40), flaw)
    save_arenas(project, study.video, [Arena(name="left", outline=((0, 0), (159, 0), (159, 159), (0, 159)))])
    study.track(animals=1, budget=0.05)
    ious = study.ious().reshape(24, 2)
    assert ious[:, 0].min() > 0.75 and not ious[:, 1].any() and quality(project, study.video).masks_sound


def test_the_count_splits_a_mask_that_holds_two_animals(project, monkeypatch):
    def flaw(frame, masks):
        return [union(masks)] if shapes.grown(masks[0], 2).overlap(masks[1]) else masks

    study = Study(project, monkeypatch, replace(PLAIN, animals=2, frames=40, size=128, length=44, seed=3), flaw)
    shared = np.repeat([len(flaw(0, masks)) == 1 for masks in study.exact], 2)
    study.track(method="model")
    assert shared.sum() > 20 and study.ious()[shared].mean() > 0.7


def test_the_count_joins_the_pieces_of_one_animal_and_not_a_whole_one_with_its_reflection(project, monkeypatch):
    def flaw(frame, masks):
        (mask,), (x, y) = masks, map(round, masks[0].centroid)
        halves = [mask.without(block(left, 0, 224, 224)) for left in (x, x - 224)]
        return halves if frame % 10 == 3 else [mask, block(x + 5, y + 18, 8, 8)] if frame % 10 == 7 else masks

    study = Study(project, monkeypatch, PLAIN, flaw)
    study.track(method="model")
    assert study.ious().min() == 1


@given(st.integers(8, 30), st.integers(8, 30), st.integers(-4, 4), st.integers(-4, 4), st.integers(0, 5))
def test_the_pieces_of_a_shared_mask_are_its_animals(width, height, dx, dy, gap):
    one, other = block(50, 50, width, height), block(50 + width, 53, height, width)
    before = [replace(one, x0=50 + dx - gap, y0=50 + dy), replace(other, x0=other.x0 + dx, y0=53 + dy)]
    pieces = divided(whole := union([one, other]), before)
    assert sum(piece.area for piece in pieces) == whole.area
    assert pieces[0].iou(one) > 0.7 and pieces[1].iou(other) > 0.7


def test_agreement_forgives_a_pixel_of_outline_and_no_more():
    assert agreement(block(10, 10, 6, 6), block(11, 10, 6, 6)) == 1
    assert agreement(block(10, 10, 20, 10), block(10, 10, 10, 10)) == pytest.approx(1 - 90 / 200)
    assert agreement(block(0, 0), block(40, 0)) == 0 == agreement(block(0, 0), None)


def test_a_long_video_gets_an_encoder_that_learns_from_sam_and_is_not_the_default(project, monkeypatch):
    monkeypatch.setitem(FAMILIES, "encoder", replace(FAMILIES["encoder"], epochs=3))
    monkeypatch.setattr(climb, "LESSONS_S", 6)
    monkeypatch.setattr(climb, "TRAINING_S", 1)
    scene = replace(WILD, frames=120, darkens_at=40, length=40, arms=0)
    study = Study(project, monkeypatch, scene, lambda frame, masks: masks * (frame < 44))
    assert "Masks by 002-encoder" in study.track(budget=9.5 / 60)
    assert study.ious()[60:].mean() > 0.7  # It is dark there, and was pale in every annotated frame.
    assert find_model(project).id == "001-flawed"


def test_without_sam_the_model_still_tracks_and_says_so(project, monkeypatch, tmp_path):
    study = Study(project, monkeypatch, PLAIN, lambda frame, masks: masks)
    assert "They were not checked" in study.track(sam_folder=tmp_path)
    assert quality(project, study.video).masks_sound is None and study.ious().min() == 1
