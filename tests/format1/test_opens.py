"""Projects of simulated recordings that must open in every later release: `study` of 0.1.0, `analysed` of 0.2.0."""

import json
import shutil
from pathlib import Path

import pytest

from octron_engine.analysis.derivations import MOVEMENT, POSTURE
from octron_engine.analysis.registry import analyse
from octron_engine.api import Results
from octron_engine.exchange.report import report_html
from octron_engine.settings import LinkSettings, SegmentSettings, TrackSettings
from octron_engine.tables import sql
from octron_engine.track.review.proofread import Proofreader
from octron_engine.track.track import track
from octron_engine.workflows.check import find_problems
from storage.annotations import annotated_videos
from storage.derived import settings_of
from storage.project import Project
from storage.setups import update_setup
from storage.tracked import tracked_videos
from storage.videos import find_video
from tests.helpers import omissions

HERE = Path(__file__).parent
QUICK = {"kinematics", "time_bins", "bouts", "movement_measures", "occupancy", "filled_keypoints", "events"}
QUICK |= {"camera_path", "quality", "moments"}
ADDED_SINCE = " where measure not in ('time bridged', 'time merged', 'time in zone, inferred')"
REDONE = ("kinematics", "occupancy", ADDED_SINCE)


def test_a_format_1_project_from_another_system_opens_whole_and_can_be_worked_on(tmp_path):
    shutil.unpack_archive(HERE / "study.zip", tmp_path)
    project = Project.open(tmp_path)
    assert not find_problems(project, deep=True)
    distances = Results(tmp_path).measures().query("measure == 'distance'").value
    assert distances.tolist() == pytest.approx([37.4, 17.19], rel=0.03)
    analyse(project, "movement", settings={"smoothing_s": 2 / 30})  # As it was then.
    for query, rows in json.loads((HERE / "answers.json").read_text()).items():
        assert Results(tmp_path).sql(query).to_dict("records") == rows
    assert annotated_videos(project)[0].frames() == [0, 6, 12, 18]
    assert Results(tmp_path).masks("pair.mp4", "Ada")[:].any(axis=(1, 2)).all()
    assert report_html(project)[1] == []
    settings = TrackSettings(segment=SegmentSettings(confidence=0.2), link=LinkSettings(animals=2, tracker="motion"))
    assert "1 edit was carried over" in track(project, None, settings, replace=True)[0].message
    assert (Results(tmp_path).tracks().individual == "Ada").sum() == 24


def test_every_analysis_of_release_0_2_is_shown_as_it_was_stored_and_still_follows_its_inputs(tmp_path):
    shutil.unpack_archive(HERE / "analysed.zip", tmp_path)
    project, answers = Project.open(tmp_path), json.loads((HERE / "analysed.json").read_text())
    video = find_video(project, "pair.mp4")

    def stored():
        """The quick tables are worked out again, by today's methods and the settings that the videos had."""
        kept = (path for path in project.lake.rglob("*.parquet") if path.parts[-3] not in QUICK)
        return {path: path.read_bytes() for path in kept}

    # The 3D recording has come to follow its top view's trial window, which leaves out the first 4 of its 40 frames.
    update_setup(project, find_video(project, "trial"), start_s=0)

    def check():
        for query, rows in answers.items():
            query += ADDED_SINCE * query.endswith("measures")
            found, (wanted,) = sql.query(project, query).to_pylist(), rows
            assert found == [pytest.approx(wanted, rel=0.02 * query.endswith(REDONE), abs=0)], query

    before = stored()
    check()
    assert stored() == before and not find_problems(project)
    update_setup(project, video, metadata={"group": "a"})
    Proofreader(project, video).confirm(["A", "B"], 0, 5)
    Proofreader(project, find_video(project, "top")).confirm(["a", "b"], 0, 5)
    check()
    assert "earlier, since corrected method" in omissions(project, "from postures")[0]
    assert [settings_of(project, MOVEMENT).smoothing_s, settings_of(project, POSTURE).detrend_s] == [0.1, 3]
    analyse(project, "posture", settings={"method": "paper"})
    assert len(omissions(project, "from shapes, patterns")) == 2
    Proofreader(project, find_video(project, "top")).swap("a", "b", 20)
    assert [video.name for video in tracked_videos(project)] == ["front", "pair.mp4", "top"]
