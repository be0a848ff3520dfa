import shutil
from dataclasses import replace
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from octron_engine.analysis.derivations import POSTURE
from octron_engine.analysis.registry import analyse
from octron_engine.analysis.settings import PatternSettings
from octron_engine.settings import LinkSettings
from octron_engine.track.link import link_video
from octron_engine.track.review.proofread import Proofreader
from octron_engine.workflows.simulate.recording import Recording
from octron_engine.workflows.simulate.scene import Scene
from storage import derived
from storage.dashboards import Pin, pin, read_saved
from storage.project import Project
from storage.setups import read_setup, update_setup
from storage.videos import list_videos
from tests.browser.helpers import Player, choose, draw_on_canvas, fill, run_query, settled, visit
from tests.helpers import simulated

SCENE = Scene(animals=2, frames=240, size=320, length=56, seed=2)
NAME = "</script><b>*Wanda*"


@pytest.fixture(scope="module")
def _study(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("study") / "study")
    for day in (0, 1):
        segmentation, _ = simulated(project, Recording(replace(SCENE, day=day)), f"day {day}.mp4")
        link_video(segmentation, LinkSettings(animals=2, tracker="motion"))
        update_setup(project, segmentation.video, metadata={"group": "AB"[day]}, stimuli=[{"name": "tap", "time_s": 3}])
    Proofreader(project, list_videos(project)[0]).rename("squid_1", NAME)
    return project


@pytest.fixture
def study(_study, tmp_path):
    return Project.open(shutil.copytree(_study.root, tmp_path / "study"))


def figures(page, count):
    expect(page.locator(".js-plotly-plot")).to_have_count(count, timeout=120_000)
    settled(page)
    expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)


def test_scale_arena_zones_and_trial_are_stored_as_drawn(serve, page, study):
    video = list_videos(study)[0]
    page.goto(serve("app", study.root)[0] + "/setup")

    def view(name):
        page.get_by_role("radio", name=name).click()
        settled(page)

    def press(name):
        settled(page)
        page.get_by_role("button", name=name).click()
        settled(page)
        return read_setup(study, video)

    draw_on_canvas(page, video, (40, 200, 160, 40))
    fill(page, "Length in mm", 50)
    assert press("Save the scale").mm_per_px == pytest.approx(50 / 200, rel=0.01)
    view("Arena")
    draw_on_canvas(page, video, (260, 160), (160, 260), (60, 160))
    assert list(press("Fit a circle").boundary.model_dump().values()) == pytest.approx([160, 160, 100], abs=1.5)
    view("Zones")
    page.get_by_text("Polygon").click()
    draw_on_canvas(page, video, (30, 40), (200, 60), (90, 250), (30, 40))
    fill(page, "Name of the zone", "nest")
    assert np.array(press("Add the zone").zones[0].outline[:3]) == pytest.approx(
        np.array([(30, 40), (200, 60), (90, 250)]), abs=2
    )
    view("Trial")
    fill(page, "Trial starts", 2)
    assert press("Save the trial").start_s == 2
    view("Metadata")
    assert press("Save the metadata").metadata == {"group": "A"}
    visit(page, "SQL")
    query = "select distinct value::int as s from measures where video = 'day 0.mp4' and measure = 'time tracked'"
    assert run_query(page, query) == ["s", "6"]


def test_each_analysis_page_draws_and_a_point_shows_its_moment(serve, page, study):
    video = list_videos(study)[0]
    analyse(study, "shape")
    analyse(study, "pattern", settings=PatternSettings(epochs=6))
    page.goto(serve("app", study.root)[0] + "/results")
    figures(page, 2)
    expect(page.locator(".legendtext")).to_have_text(["squid_2", NAME])
    choose(page, "Colour by", "speed")
    figures(page, 2)

    visit(page, "Movement")
    figures(page, 3)
    box = page.locator(".js-plotly-plot .points path").nth(120).bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 2)
    page.wait_for_timeout(300)
    page.mouse.click(box["x"] + 2.5, box["y"] + 2.5, delay=50)
    Player(page, video).at(120)
    page.keyboard.press("Escape")

    visit(page, "Posture")
    page.get_by_role("button", name="Analyse", exact=True).click()
    figures(page, 4)
    before = derived.read(study, video, POSTURE, "postures").to_pandas().query("individual == 'squid_2'")
    page.get_by_role("button", name="Flip head and tail").click()
    settled(page)
    assert (
        derived.read(study, video, POSTURE, "postures")
        .to_pandas()
        .query("individual == 'squid_2'")
        .head_x.equals(before.tail_x)
    )
    visit(page, "Shape")
    expect(page.get_by_text("have changed since")).to_be_visible()
    page.get_by_role("button", name="Analyse", exact=True).click()
    figures(page, 3)

    analyse(study, "pattern")
    visit(page, "Skin pattern")
    figures(page, 3)
    fill(page, "Cluster 0", "banded")
    figures(page, 4)
    visit(page, "Compare")
    expect(page.get_by_text("No test: it needs 3 independent replicates")).to_be_visible()
    visit(page, "Identities")
    page.get_by_role("radio", name="Parts").click()
    expect(page.get_by_text("Mann-Whitney U = 16")).to_be_visible()


def test_pinned_figures_and_queries_make_a_report_that_works_offline(serve, page, study, tmp_path):
    page.goto(serve("app", study.root)[0] + "/results")

    def pin_first():
        page.get_by_role("button", name="Save").first.click()
        page.get_by_role("button", name="Pin to the dashboard").click()
        expect(page.get_by_text("Pinned to").last).to_be_visible()
        page.keyboard.press("Escape")

    figures(page, 2)
    pin_first()
    visit(page, "SQL")
    run_query(page, "select individual, count(*) as n from tracks group by all")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download Parquet").click()
    assert NAME in pq.read_table(download.value.path())["individual"].to_pylist()
    page.get_by_text("Chart", exact=True).click()
    figures(page, 1)
    pin_first()
    page.get_by_role("button", name="Keep this query").click()
    page.get_by_role("textbox", name="Name").fill("Rows")
    page.get_by_role("button", name="Keep", exact=True).click()
    settled(page)
    assert list(read_saved(study).queries) == ["Rows"]

    visit(page, "Export")
    choose(page, "Format", "overlay: The video with results drawn on it")
    fill(page, "Stop (s)", 0.2)
    settled(page)
    page.get_by_role("button", name="Export", exact=True).click()
    expect(page.get_by_text("Wrote")).to_be_visible()
    assert sorted(path.name for path in (study.root / "exports/overlay").iterdir()) == [
        "day 0.mp4.mp4",
        "day 1.mp4.mp4",
    ]

    visit(page, "Dashboards")
    expect(page.get_by_text("Trajectories: day 0.mp4")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Report (HTML)").click()
    download.value.save_as(tmp_path / "report.html")
    page.context.set_offline(True)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".legendtext")).to_have_text(["squid_2", NAME])
    expect(page.get_by_role("cell", name=NAME, exact=True)).to_be_visible()
    expect(page.get_by_role("rowheader", name="ultralytics")).to_be_visible()
    for name, start in (("SVG", b"<svg"), ("PNG", b"\x89PNG"), ("Data", b"\xef\xbb\xbfindividual,frame")):
        with page.expect_download() as download:
            page.get_by_text(name, exact=True).first.click()
        assert download.value.path().read_bytes().startswith(start)


def test_a_shared_dashboard_needs_its_token_and_offers_no_way_to_change_anything(serve, page, study, project):
    pin(
        study, "Paper", Pin(figure="time_series", title="Speed", parameters={"video": "day 0.mp4", "series": ["Speed"]})
    )
    address, process = serve("app", study.root, "--share")
    link = process.stdout.readline().split()[-1]
    for path in ("/", "/?token=wrong", "/footage/x/video", "/player/player.js", "/_stcore/stream"):
        with pytest.raises(HTTPError, match="403"):
            urlopen(address + path)
    with pytest.raises(HTTPError, match="403"):
        urlopen(Request(link, headers={"Origin": "http://elsewhere.test"}))

    page.goto(link)
    figures(page, 1)
    assert "token" not in page.url
    expect(page.get_by_test_id("stSidebarNav").get_by_role("link")).to_have_text(["Dashboards", "SQL"])
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("button", name="Download the data")).to_be_visible()
    expect(page.get_by_role("button", name="dashboard")).to_have_count(0)
    page.goto(f"{address}/sql?project={project.root}")
    assert run_query(page, "select count(*) as n from videos") == ["n", "2"]
    expect(page.get_by_role("button", name="Keep this query")).to_have_count(0)
    page.goto(f"{address}/annotate")
    expect(page.get_by_text("Page not found")).to_be_visible()
