"""One damaged record costs only what it describes, and that can be removed and restored."""

import pytest
from streamlit.delta_generator import DeltaGenerator

from octron_engine.exchange.report import report_html
from octron_engine.workflows.check import check
from octron_engine.workflows.remove import remove
from octron_engine.workflows.restore import restore
from storage import damage
from storage.dashboards import save_query
from storage.errors import UserError
from storage.models import create_model, find_model, list_models
from storage.videos import find_video, list_videos, record_path
from tests.test_forms import errors, opened, the


def test_a_video_with_a_damaged_record_is_removed_on_its_page_and_restored(five, monkeypatch):
    monkeypatch.setattr(DeltaGenerator, "page_link", lambda *_, **__: None)
    record = record_path(five, (video := find_video(five, "b.mp4")).id)
    whole = record.read_bytes()
    record.write_bytes(whole[:40])
    with pytest.warns(match="b.mp4 is left out"):
        page = opened(five, "project")
    with pytest.warns(match="b.mp4 is left out"):
        the(page.multiselect, "The videos to remove").set_value(["b.mp4"]).run()
    the(page.button, "Remove").click().run()
    assert not errors(page) and not list(five.lake.glob(f"*/video_id={video.id}"))
    assert all(problem.harmless for problem in check(five)[1])
    with pytest.warns(match="b.mp4 is left out"):
        the(page.button, "Undo").click().run()
    assert not errors(page) and record.read_bytes() == whole[:40]
    record.write_bytes(whole)
    assert len(list_videos(five)) == 5 and all(problem.harmless for problem in check(five)[1])


def test_a_damaged_model_leaves_the_others(project):
    fields = {"labels": (), "settings": {}, "split": {}, "annotations": "", "version": "1"}
    first, second = (create_model(project, "compact", **fields) for _ in range(2))
    (first.folder / "model.json").write_text("{}")
    with damage.listener((told := []).append):
        assert list_models(project) == [second] and find_model(project, done=False) == second
    assert len(told) == 1 and told[0].startswith("The model 001-compact is left out")
    with pytest.raises(UserError, match=r"model\.json is damaged"):
        find_model(project, first.id)
    assert len(check(project)[1]) == 1
    step = remove(project, models=[first.id]).step
    assert check(project) == ([], [])
    restore(project, step.id)
    assert (first.folder / "model.json").read_text() == "{}"


def test_damaged_dashboards_stop_no_figure_and_are_not_saved_over(five):
    (path := five.root / "dashboards.json").write_text('{"queries": 1}')
    with pytest.warns(match="saved dashboards and queries is left out"):
        assert "Tracking quality" in report_html(five)[0]
        assert not errors(page := opened(five, "sql")) and page.dataframe
    with pytest.raises(UserError, match=r"dashboards\.json is damaged"):
        save_query(five, "One", "select 1")
    assert path.read_text() == '{"queries": 1}' and len(check(five)[1]) == 1
