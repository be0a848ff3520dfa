import os
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient

from octron_engine.api import Results, Study, UserError
from octron_engine.settings import TrackSettings, TrainSettings
from tests.helpers import idf1

ROOT = Path(__file__).parents[1]


def test_the_example_notebook_runs_in_a_plain_kernel_and_finds_the_animals(pair, tmp_path, monkeypatch):
    notebook = nbformat.read(ROOT / "docs/example.ipynb", 4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell("import sys; sys.modules['ipywidgets'] = None"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
    shown = {kind for cell in notebook.cells for output in cell.get("outputs", ()) for kind in output.get("data", ())}
    assert {"application/vnd.plotly.v1+json", "text/html"} <= shown
    truth = [
        (frame, key.individual, *mask.centroid) for frame in range(60) for key, mask in pair.frame(frame)[1].items()
    ]
    tracks = pd.read_csv(tmp_path / "tracks.csv").query("video == 'control.mp4'")
    assert idf1(pd.DataFrame(truth, columns=["frame", "individual", "x", "y"]), tracks, 8) > 0.9
    results = Results(tmp_path / "study")
    assert set(results.measures().query("measure == 'body length'").unit) == {"mm"}
    ada, position = tracks[tracks.individual == "Ada"], results.dataset("control.mp4").position
    assert position.dims == ("time", "space", "keypoint", "individual")
    np.testing.assert_allclose(
        position.sel(individual="Ada", keypoint="centroid")[ada.frame.to_numpy()], ada[["x", "y"]]
    )


def test_keywords_reach_the_settings_that_have_them():
    track, train = TrackSettings.of(animals=3, skip=2, device="cpu"), TrainSettings.of(sam="small", device="cpu")
    assert (track.link.animals, track.segment.skip, track.link.device, track.segment.device) == (3, 2, "cpu", "cpu")
    assert (train.sam.size, train.sam.device, train.device) == ("small", "cpu", "cpu")


def test_mistakes_name_what_was_wrong(tmp_path, pair_file):
    study = Study(tmp_path / "study")
    with pytest.raises(UserError, match=r"nothing\.mp4"):
        study.add(tmp_path / "nothing.mp4", pair_file)
    assert Study(tmp_path / "study").videos().video.tolist() == ["pair.mp4"]
    for call, message in (
        (lambda: study.track(animal=2), "no setting animal. Choose from"),
        (lambda: study.setup(scale=2), "no scale. Choose from: mm_per_px"),
        (lambda: study.analyse("posture", "pair.mp4"), "pair.mp4 has not been tracked"),
        (lambda: study.plot("path"), "no figure path. Choose from"),
        (lambda: study.edit("other.mp4", "undo"), "other.mp4 is not in this project"),
    ):
        with pytest.raises(UserError, match=message):
            call()
