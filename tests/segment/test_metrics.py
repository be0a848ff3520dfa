import numpy as np
import pytest
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from octron_engine.models.protocol import Detection
from octron_engine.segment.metrics import FramePrediction, evaluate
from storage.models import FrameRef
from tests.helpers import block

REF = FrameRef(video_id="a", frame=0)


def test_nothing_held_out_gives_no_scores():
    assert evaluate([], ["fish"]).overall.map50 is None


def test_a_frame_worked_by_hand():
    truth = [("a", block(0, 0)), ("a", block(20, 0)), ("b", block(40, 0))]
    predicted = [
        Detection("a", block(0, 0, 10, 8), 0.9),
        Detection("a", block(40, 0), 0.8),
        Detection("b", block(70, 0), 0.2),
    ]
    report = evaluate([FramePrediction(REF, truth, predicted)], ["a", "b"])
    assert (report.overall.mask_iou, report.overall.precision, report.overall.recall) == pytest.approx(
        (0.8, 1 / 2, 1 / 3)
    )
    assert report.confusion == [[1, 0, 1], [1, 0, 0], [0, 0, 0]]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_map_equals_pycocotools():
    rng, labels, frames = np.random.default_rng(0), ["a", "b"], []
    for _ in range(12):
        truth = [(labels[rng.integers(2)], block(30 * n + 5, 10, 20, 20)) for n in range(4)]
        guesses = [
            (label, block(mask.x0 + rng.integers(-4, 5), 10 + rng.integers(-4, 5), 20, 20)) for label, mask in truth * 2
        ]
        frames.append(
            FramePrediction(REF, truth, [Detection(*guess, rng.random()) for guess in guesses if rng.random() < 0.7])
        )

    def item(image, label, mask, **more):
        rle = coco_masks.encode(np.asfortranarray(mask.window(0, 0, 140, 50), np.uint8))
        return {"image_id": image, "category_id": labels.index(label), "segmentation": rle, **more}

    known = [item(n, *pair, iscrowd=0, area=400) for n, frame in enumerate(frames) for pair in frame.truth]
    reference = COCO()
    reference.dataset = {
        "info": {},
        "images": [{"id": n, "width": 140, "height": 50} for n in range(12)],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": [annotation | {"id": n + 1} for n, annotation in enumerate(known)],
    }
    reference.createIndex()
    found = [item(n, d.label, d.mask, score=d.confidence) for n, frame in enumerate(frames) for d in frame.predicted]
    coco = COCOeval(reference, reference.loadRes(found), "segm")
    coco.evaluate(), coco.accumulate(), coco.summarize()
    scores = evaluate(frames, labels).overall
    assert (scores.map50_95, scores.map50) == pytest.approx(tuple(coco.stats[:2]))
