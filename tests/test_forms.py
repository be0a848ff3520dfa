"""Pages hand long work to jobs, and say what is wrong in the words that are on the screen."""

from pathlib import Path

import numpy as np
import pytest
from streamlit.testing.v1 import AppTest

from octron_engine.analysis.derivations import MOVEMENT
from octron_engine.behaviour.detect import detect
from octron_engine.behaviour.settings import Measure, Recipe, Rule, Who
from octron_engine.core.geometry import rectangle
from octron_engine.jobs.answers import Matches
from octron_engine.jobs.store import list_jobs
from octron_engine.track.match import SuggestedMatch
from octron_engine.video.absent import absent_video
from storage.derived import settings_of
from storage.errors import UserError
from storage.revisions import Revision, revise_zones
from storage.setups import Zone, read_setup, update_setup
from storage.videos import find_video
from tests.behaviour.helpers import near_in, posed, simulated_pair
from tests.cameras import rigs
from tests.helpers import cli, tracks
from tests.test_jobs import finished


def _page(path):
    import runpy
    from unittest.mock import patch

    from pages.widgets import layout

    with layout.explained(), patch("streamlit.page_link"):
        runpy.run_path(path)


def opened(project, name):
    page = AppTest.from_function(_page, args=(str(Path(__file__).parents[1] / "pages" / f"{name}.py"),))
    page.default_timeout, page.session_state["project"] = 120, str(project.root)
    return page.run()


def the(widgets, label):
    return next(widget for widget in widgets if widget.label == label)


def errors(page):
    assert not page.exception
    return [error.value.replace("\\", "") for error in page.error]


def test_a_refused_setting_is_named_as_on_the_screen_and_its_button_stays(project):
    near_in(project, 60, (10, 40))
    page, submit = opened(project, "movement"), "Analyse all videos with these"
    the(page.number_input, "Immobile speed").set_value(0)
    the(page.button, submit).click().run()
    assert "“Immobile speed” must be more than 0, not 0." in errors(page)
    the(page.number_input, "Immobile speed").set_value(0.2)
    the(page.number_input, "Smoothing (s)").set_value(0.5)
    the(page.button, submit).click().run()
    assert settings_of(project, MOVEMENT).immobile_speed == 0.2
    the(page.run().number_input, "Smoothing (s)").set_value(None)
    the(page.button, submit).click().run()
    assert settings_of(project, MOVEMENT).smoothing_s is None

    page = opened(project, "interactions")
    the(page.number_input, "Nearer than (px)").set_value(0).run()
    assert errors(page) == ["“Nearer than” must be more than 0, not 0."] and the(page.button, "Keep as events")
    refused = cli("analyse", project.root, "movement", "--set", "immobile_speed=0", check=False)
    assert "immobile_speed must be more than 0" in refused.stderr


def test_3d_is_made_by_a_job_and_a_half_typed_crop_is_named(project):
    truth = rigs.swim(np.arange(160) / 20, 2)
    for name, axes in (("top", [0, 1]), ("front", [0, 2])):
        update_setup(project, rigs.store(project, name, 1000 * truth[..., axes] + 250, "ab"), mm_per_px=1.0)
    page = opened(project, "cameras")
    the(page.text_input, "Name of the trial").set_value("tank")
    the(page.selectbox, "Top view").set_value("top")
    the(page.selectbox, "Front view").set_value("front").run()
    the(page.number_input, "Left").set_value(5).run()
    the(page.button, "Make 3D").click().run()
    assert errors(page) == ["These views cannot be grouped: “View 1, Crop, Top” cannot be empty."]
    the(page.number_input, "Left").set_value(None).run()
    the(page.button, "Make 3D").click().run()
    assert finished(*list_jobs(project)).state == "done"
    assert the(page.run().selectbox, "Trial").value == "tank"
    heights = tracks(project, find_video(project, "tank")).query("individual == 'a'").z
    assert np.ptp(heights) == pytest.approx(1000 * np.ptp(truth[:, 0, :, 2].mean(axis=1)), rel=0.02)


def test_a_classifier_is_learnt_by_a_job_and_shown_in_another_tab(project):
    def classifier_view():
        page = opened(project, "interactions")
        page.session_state["view of interactions"] = "Classifier"
        return page.run()

    simulated_pair(project, 3000)
    the(classifier_view().button, "Train and test").click().run()
    assert (status := finished(*list_jobs(project))).state == "done", status.message
    page = classifier_view()
    assert not errors(page) and len(page.dataframe) == 2


def test_no_keypoints_is_not_all_keypoints(project):
    nose_and_tail = [[(10, 10, np.nan, 1), (30, 10, np.nan, 1)]] * 20
    video = posed(project, a=nose_and_tail, b=nose_and_tail)
    measure = Measure(subject=Who(individual="a", keypoints=["p1"]), partner=Who(individual="b"))
    detect(project, video, Recipe(behavior="near", measure=measure, rule=Rule(max_distance=5, min_frames=1)))
    page = opened(project, "interactions")
    assert the(page.multiselect, "Subject's keypoints").value == ["p1"] and the(page.button, "Keep as events")
    the(page.multiselect, "Subject's keypoints").set_value([]).run()
    assert not errors(page) and "Keep as events" not in [button.label for button in page.button]


def test_suggested_matches_keep_their_pictures(tmp_path):
    (found := Matches(versions=["a", None], matches=[SuggestedMatch("a", "b", 1, 0.5, b"\x89PNG\xff")])).write(
        tmp_path / "answer.json"
    )
    assert Matches.read(tmp_path / "answer.json") == found


def test_revisions_from_stale_tabs_add_up_and_other_videos_keep_their_own(project):
    def zone(name, x):
        return Zone(name=name, outline=rectangle(x, 0, x + 5, 5))

    def zones():
        return [[(own.name, own.outline[0][0]) for own in read_setup(project, each).zones] for each in (one, other)]

    one, other = (absent_video(project, name, 9, 25) for name in ("one", "other"))
    update_setup(project, one, zones=[zone("nest", 0), zone("food", 10)])
    update_setup(project, other, zones=[zone("nest", 50), zone("food", 10)])
    moves = [Revision(zone("nest", 0), zone("nest", 1)), Revision(zone("food", 10), zone("food", 11))]
    assert revise_zones(project, one, moves, [other]) == ["other keeps its own nest."]
    revise_zones(project, one, [Revision(zone("nest", 0), zone("den", 0))])
    revise_zones(project, one, [Revision(None, zone("nest", 30))], [other])
    with pytest.raises(UserError, match="two called den"):
        revise_zones(project, one, [Revision(None, zone("den", 70))], [other])
    assert zones() == [[("den", 1), ("food", 11), ("nest", 30)], [("nest", 50), ("food", 11), ("nest (2)", 30)]]
