import re

import cv2
import numpy as np
import pyarrow as pa
import pytest

from octron_engine.annotate.editor import Editor
from octron_engine.core.geometry import circle
from octron_engine.core.shapes import polygon
from octron_engine.models.compact.design import Design
from octron_engine.models.compact.instances import find, likely, outlined
from octron_engine.models.protocol import detect
from octron_engine.segment.inference import ModelChoice
from octron_engine.segment.parts import segment_video
from octron_engine.segment.train import resume_training, train
from octron_engine.settings import SegmentSettings, TrainSettings
from octron_engine.workflows.simulate.recording import Recording
from octron_engine.workflows.simulate.scene import Scene
from storage import detections as stored
from storage.evaluation import Frames
from storage.labels import Label
from storage.masks import Mask
from storage.models import find_model, list_models
from storage.videos import list_videos
from tests.helpers import add_video, annotate_truth


class Killed(BaseException):
    pass


def kill_at(wanted_stage, moment):
    def progress(stage, done=0, total=0):
        if stage.startswith(wanted_stage) and done >= moment:
            raise Killed

    return progress


def ideal_maps(bodies):
    """What a perfect network would give for (picture, centre, axis) bodies, later ones on top."""
    maps = np.zeros((48, 48, 8), np.float32)
    whole = np.any([picture for picture, _, _ in bodies], axis=0)
    maps[..., :4] = np.where(whole, 6, -6).reshape(48, 2, 48, 2).transpose(0, 2, 1, 3).reshape(48, 48, 4)
    cells = np.stack(np.meshgrid(*[np.arange(0, 96, 2) + 0.5] * 2), axis=2)
    for picture, centre, axis in bodies:
        mine = picture.reshape(48, 2, 48, 2).any(axis=(1, 3))
        maps[mine, 4:6], maps[mine, 6:] = (centre - cells[mine]) / 25, axis
    return maps


def test_crossed_coiled_and_interrupted_bodies_each_come_out_whole():
    design = Design(labels=[Label(name="worm")], scale=1, crop=96, lengths=[50], small_areas=[400])
    flat, upright, ring, cut = np.zeros((4, 96, 96), np.uint8)
    flat[44:52, 20:76], upright[20:76, 44:52], cut[10:18, 10:34], cut[10:18, 44:68] = 1, 1, 1, 1
    cv2.circle(ring, (48, 48), 14, 1, 5)
    for bodies in (
        [(flat, (48, 48), (0.5, 0)), (upright, (48, 48), (-0.5, 0))],
        [(ring, (48, 48), (0, 0))],
        [(cut, (39, 14), (0.5, 0))],
    ):
        maps = ideal_maps(bodies).astype("f4")
        found = list(outlined(find(maps, likely(maps, design), design, 96, 96), design, 96, 96))
        assert len(found) == len(bodies)
        assert all(max(d.mask.iou(Mask.trimmed(body[0])) for d in found) > 0.8 for body in bodies)


def test_the_model_finds_the_true_masks_and_says_what_its_scores_mean(trained, pair):
    report = find_model(trained).report()
    assert report.overall.recall == 1 and report.overall.mask_iou > 0.85
    assert "only measure agreement with SAM 2 on nearby frames" in report.notes[0]
    segmentation = segment_video(ModelChoice(trained, SegmentSettings()), list_videos(trained)[0])
    for frame in (1, 29, 59):
        found = stored.masks_of(segmentation.between(frame, frame))
        assert all(max(mask.iou(truth) for mask in found) > 0.8 for truth in pair.frame(frame)[1].values())


def test_scenery_is_learnt_and_so_is_an_animal_that_nobody_annotated(project, video, pair):
    annotations = annotate_truth(project, video, pair, range(0, 60, 12), lambda frame, key: key.individual == "squid2")
    editor, dish = Editor(annotations), circle(127.5, 127.5, pair.scene.radius)
    editor.fill(editor.add("ground", role="scenery"), 0, dish)
    assert "looks like an animal but has no mask" in train(project, TrainSettings(epochs=5)).report().notes[-1]
    image, truth = pair.frame(5)
    found = detect(ModelChoice(project, SegmentSettings(confidence=0.5)).segmenter, image)
    for label, mask in [("ground", polygon(np.array(dish), 256, 256)), *(("squid", mask) for mask in truth.values())]:
        assert max(d.mask.iou(mask) for d in found if d.label == label) > 0.8


def test_a_killed_segmentation_resumes_to_the_same_result(trained):
    video, choice, resumed = list_videos(trained)[0], ModelChoice(trained, SegmentSettings(skip=1, opening=1)), []
    stored.Segmentation(trained, video, choice.new_run().model_copy(update={"part_frames": 8})).save()
    with pytest.raises(Killed):
        segment_video(choice, video, kill_at("Segmenting", 20))
    segmentation = segment_video(choice, video, lambda stage, done=0, total=0: resumed.append(done))
    assert resumed == list(range(17, 31))
    interrupted = pa.concat_tables(segmentation.parts())
    for part in range(segmentation.part_count):
        segmentation.part_path(part).unlink()
    assert interrupted.equals(pa.concat_tables(segment_video(choice, video).parts()))
    assert set(interrupted["frame"].to_pylist()) == set(range(0, 60, 2))


def test_a_killed_training_resumes_to_the_same_weights_and_every_model_is_kept(project, video, pair, monkeypatch):
    monkeypatch.setattr("octron_engine.models.compact.trainer.STEPS", 4)
    annotate_truth(project, video, pair, range(0, 60, 20))
    whole = train(project, TrainSettings(epochs=3, device="cpu"))
    with pytest.raises(Killed):
        train(project, TrainSettings(epochs=3, device="cpu"), kill_at("Training", 6))
    assert find_model(project).id == whole.id
    resumed = resume_training(project)
    assert [model.id for model in list_models(project)] == ["001-compact", "002-compact"]
    assert (resumed.folder / "weights.safetensors").read_bytes() == (whole.folder / "weights.safetensors").read_bytes()


def test_the_default_recipe_learns_from_one_second_and_its_second_round_from_the_rest(project, tmp_path):
    recording = Recording(Scene(animals=3, frames=240, size=192, length=40, parts=False, seed=4))
    recording.write(tmp_path / "trio.mp4")
    video = add_video(project, tmp_path / "trio.mp4")
    annotated = annotate_truth(project, video, recording, range(0, 30, 3)).frames()
    model = train(project)
    assert [epoch["epoch"] for epoch in model.curves().epochs] == list(range(1, 25))

    added = {ref.frame for ref in Frames.read(model.folder / "second_round.json").frames}
    held_out = [ref.frame for part in ("val", "test") for ref in model.record.split[part]]
    assert len(added) >= 15 and max(added) > 200 and added.isdisjoint(annotated)
    assert min(abs(frame - other) for frame in added for other in held_out) > recording.scene.fps
    masks = int(re.search(rf"added (\d+) model-labelled masks in {len(added)} frames", str(model))[1])
    assert 2 * len(added) <= masks <= 3 * len(added)

    segmentation, ious, counts = segment_video(ModelChoice(project, SegmentSettings(confidence=0.5)), video), [], []
    for frame in sorted(set(range(60, 240)) - added):
        found, truth = stored.masks_of(segmentation.between(frame, frame)), recording.frame(frame)[1].values()
        counts.append(len(found))
        ious += [max(mask.iou(animal) for mask in found) for animal in truth]
    assert np.mean(np.equal(counts, 3)) > 0.97
    assert np.mean(ious) > 0.9 and np.mean(np.array(ious) > 0.75) > 0.97
