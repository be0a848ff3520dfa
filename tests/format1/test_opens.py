"""`study.zip` was made by release 0.1.0 from a simulated recording. It must open, unchanged, in every later one."""

import json
import shutil
from pathlib import Path

from octron_engine.api import Results
from octron_engine.exchange.report import report_html
from octron_engine.settings import LinkSettings, SegmentSettings, TrackSettings
from octron_engine.track.track import track
from octron_engine.workflows.check import find_problems
from storage.annotations import annotated_videos
from storage.project import Project

HERE = Path(__file__).parent


def test_a_format_1_project_from_another_system_opens_whole_and_can_be_worked_on(tmp_path):
    shutil.unpack_archive(HERE / "study.zip", tmp_path)
    project = Project.open(tmp_path)
    assert not find_problems(project, deep=True)
    for query, rows in json.loads((HERE / "answers.json").read_text()).items():
        assert Results(tmp_path).sql(query).to_dict("records") == rows
    assert annotated_videos(project)[0].frames() == [0, 6, 12, 18]
    assert Results(tmp_path).masks("pair.mp4", "Ada")[:].any(axis=(1, 2)).all()
    assert report_html(project)[1] == []
    settings = TrackSettings(segment=SegmentSettings(confidence=0.2), link=LinkSettings(animals=2, tracker="motion"))
    assert "1 edit was carried over" in track(project, None, settings)[0].message
    assert (Results(tmp_path).tracks().individual == "Ada").sum() == 24
