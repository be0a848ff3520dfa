import os
from http.client import HTTPResponse
from io import BytesIO
from types import SimpleNamespace
from urllib.error import URLError

import numpy as np
import pytest
import torch

from octron_engine.models.protocol import detect
from octron_engine.models.yolo import fit, runtime
from octron_engine.models.yolo.load import load_weights
from octron_engine.segment.train import resume_training, train
from octron_engine.settings import SegmentSettings, TrainSettings
from octron_engine.video.reader import VideoReader
from storage.errors import UserError
from storage.masks import Mask
from storage.models import list_models
from tests.helpers import add_video, annotate_truth, cli
from tests.segment.test_compact import Killed, kill_at


def test_yolo_trains_resumes_and_tracks(project, video, pair):
    annotate_truth(project, video, pair, [0, 30])
    with pytest.raises(Killed):
        train(project, TrainSettings(model="yolo11n", scratch=True, epochs=2), kill_at("Training", 2))
    model = resume_training(project)
    assert [epoch["epoch"] for epoch in model.curves().epochs] == [1, 2]
    arguments = (model.folder / "run" / "args.yaml").read_text()
    assert all(line in arguments for line in ("degrees: 180", "mask_ratio: 2", "copy_paste: 0.25", "cos_lr: true"))
    assert "pair.mp4" in cli("track", project.root, "--skip", 29).stdout


def test_without_pretrained_weights_it_says_so_and_offers_the_alternatives(project, video, pair, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise URLError("no network")

    monkeypatch.setattr(fit, "urlopen", offline)
    monkeypatch.setattr(fit, "HOME", tmp_path)
    annotate_truth(project, video, pair, [0])
    with pytest.raises(UserError, match=r"could not be downloaded.*--weights.*--scratch"):
        train(project, TrainSettings(model="yolo11s"))
    assert list_models(project) == []


def test_a_checkpoint_that_carries_code_is_refused(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": MakesAFolder()}, tmp_path / "odd.pt")
    with pytest.raises(UserError, match="not a plain Ultralytics checkpoint"):
        load_weights(tmp_path / "odd.pt", (), SegmentSettings())
    assert not (tmp_path / "ran").exists()


def test_our_inference_gives_the_masks_that_ultralytics_gives(project, data):
    path = data / "zebrafish" / "yolo11n-seg.pt"
    with VideoReader(project, add_video(project, data / "zebrafish" / "test_B.avi")) as reader:
        image = reader.read(300)
    ours = detect(load_weights(path, (), SegmentSettings(confidence=0.25, device="cpu")), image)
    (stock,) = runtime.YOLO(path).predict(image[..., ::-1].copy(), conf=0.25, retina_masks=True, device="cpu")
    assert [found.confidence for found in ours] == pytest.approx(stock.boxes.conf.tolist(), abs=1e-3)
    assert np.mean([a.mask.iou(Mask.trimmed(b)) for a, b in zip(ours, stock.masks.data.numpy(), strict=True)]) > 0.95


def test_a_download_that_stops_early_is_not_kept(tmp_path, monkeypatch):
    def answer(*_, **__):
        sent = BytesIO(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf")
        response = HTTPResponse(SimpleNamespace(makefile=lambda mode: sent))
        response.begin()
        return response

    monkeypatch.setattr(fit, "urlopen", answer)
    monkeypatch.setattr(fit, "HOME", tmp_path)
    with pytest.raises(UserError, match="could not be downloaded"):
        fit.pretrained("yolo11s-seg", lambda *_: None)
    assert list(tmp_path.iterdir()) == []
