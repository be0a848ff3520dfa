"""Forms save what was changed in them, and nothing else."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from octron_engine.core.geometry import rectangle
from octron_engine.jobs.store import list_jobs
from octron_engine.models.protocol import Detection
from octron_engine.settings import LinkSettings
from octron_engine.track.link import link_video
from octron_engine.track.review.proofread import Proofreader
from octron_engine.video.writer import write_video
from storage.arenas import read_arenas
from storage.labels import Label
from storage.setups import read_setup, update_setup
from storage.videos import list_videos
from tests.browser.helpers import choose, draw_on_canvas, fill, settled
from tests.helpers import add_video, block, store_detections, tracks


@pytest.fixture
def days(project, tmp_path):
    for day in (0, 1):
        write_video(tmp_path / f"day {day}.mp4", [np.full((240, 320, 3), 200 + 20 * day, np.uint8)] * 100, 10)
    return [add_video(project, tmp_path / f"day {day}.mp4") for day in (0, 1)]


def view(page, name):
    page.get_by_role("radio", name=name).click()
    settled(page)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    settled(page)


def tool(page, name):
    page.get_by_text(name, exact=True).click()
    settled(page)


def type_in_cell(page, row, column, text):
    """Rows and columns count from 0."""
    page.get_by_test_id("stDataFrame").click(position={"x": 30, "y": 50})
    for key in ["ArrowDown"] * row + ["ArrowRight"] * column + ["Enter"]:
        page.wait_for_timeout(150)
        page.keyboard.press(key)
    page.locator(".gdg-input").fill(text)
    page.keyboard.press("Enter")


def boxes(zones):
    return {zone.name: pytest.approx([*np.min(zone.outline, 0), *np.max(zone.outline, 0)], abs=2) for zone in zones}


def test_metadata_and_trials_keep_what_this_tab_did_not_change(serve, page, project, days):
    def metadata():
        return [read_setup(project, day).metadata for day in days]

    update_setup(project, days[1], metadata={"Group": "B"}, stop_s=8, stimuli=[{"name": "light", "time_s": 4}])
    page.goto(serve("app", project.root)[0] + "/setup")
    view(page, "Metadata")
    type_in_cell(page, 0, 1, "A")
    settled(page)
    fill(page, "Add a column", "Tank")
    settled(page)
    update_setup(project, days[1], metadata={"group": "C"})  # As another tab would.
    type_in_cell(page, 1, 2, "7")
    press(page, "Save the metadata")
    expect(page.get_by_text("Discard the changes")).to_have_count(0)
    assert metadata() == [{"Group": "A"}, {"Group": "C", "Tank": "7"}]
    view(page, "Scale")
    page.get_by_text("Also for the 1 other").click()
    view(page, "Metadata")
    press(page, "Save the metadata")
    assert metadata() == [{"Group": "A"}, {"Group": "C", "Tank": "7"}]

    def trials():
        setups = (read_setup(project, day) for day in days)
        return [(own.start_s, own.stop_s, [stimulus.name for stimulus in own.stimuli]) for own in setups]

    view(page, "Trial")
    expect(page.get_by_role("checkbox")).not_to_be_checked()
    fill(page, "Trial starts", 2)
    page.get_by_text("Also for the 1 other").click()
    settled(page)
    update_setup(project, days[0], stop_s=9, stimuli=[{"name": "tap", "time_s": 3}])
    press(page, "Save the trial")
    assert trials() == [(2, 9, ["tap"]), (2, 8, ["light"])]
    page.get_by_text("Also for the 1 other").click()
    fill(page, "Trial stops", "")
    press(page, "Save the trial")
    assert trials() == [(2, None, ["tap"]), (2, 8, ["light"])]


def test_zones_are_added_moved_resized_renamed_and_shared(serve, page, project, days):
    def zones(day):
        return read_setup(project, days[day]).zones

    update_setup(project, days[0], zones=[{"name": "nest", "outline": rectangle(20, 20, 80, 60)}])
    update_setup(project, days[1], zones=[{"name": "feeder", "outline": rectangle(0, 0, 50, 50)}])
    nest = zones(0)[0]
    page.goto(serve("app", project.root)[0] + "/setup")
    view(page, "Zones")
    draw_on_canvas(page, days[0], (250, 30), (100, 100, 140, 140), (200, 150, 280, 210), (30, 200))
    page.get_by_label("Name of the zone").last.fill("shade")
    page.keyboard.press("Enter")
    settled(page)
    press(page, "Remove 2")
    view(page, "Scale")
    view(page, "Zones")
    page.get_by_text("Also for the 1 other").click()
    settled(page)
    press(page, "Add the zone")
    assert zones(0)[0] == nest
    assert boxes(zones(0)) == {"nest": [20, 20, 80, 60], "shade": [200, 150, 280, 210]}
    assert boxes(zones(1)) == {"feeder": [0, 0, 50, 50], "shade": [200, 150, 280, 210]}

    page.get_by_text("Also for the 1 other").click()
    tool(page, "Polygon")
    tool(page, "Move or resize")
    draw_on_canvas(page, days[0], (50, 40, 70, 120), (100, 140, 160, 180))
    fill(page, "Name of zone 1", "den")
    settled(page)
    update_setup(project, days[0], zones=[nest, {"name": "wall", "outline": rectangle(300, 0, 319, 239)}])
    press(page, "Save the zones")
    assert boxes(zones(0)) == {"den": [40, 100, 160, 180], "wall": [300, 0, 319, 239]}
    assert [zone.name for zone in zones(1)] == ["feeder", "shade"]
    expect(page.get_by_label("Name of zone 2")).to_have_value("wall")


def test_each_import_goes_to_its_own_video_or_asks(serve, page, project, days, tmp_path):
    def send(name, x):
        rows = "frame,individual,bodypart,x,y\n" + "".join(f"{frame},a,nose,{x},5\n" for frame in range(9))
        file = {"name": name, "mimeType": "text/csv", "buffer": rows.encode()}
        page.locator("input[type=file]").last.set_input_files(file)
        expect(page.get_by_test_id("stFileUploader").get_by_text(name)).to_be_visible()
        settled(page)

    def places():
        return [set(tracks(project, day).x) for day in days]

    page.goto(serve("app", project.root)[0])
    page.get_by_text("Import from another tool").click()
    send("first.csv", 10)
    press(page, "Import")
    expect(page.get_by_text("Name the video (“Its video”), or give the rate (“Frames/s, without")).to_be_visible()
    choose(page, "Its video", "day 0.mp4")
    press(page, "Import")
    expect(page.get_by_text("day 0.mp4: 1 individual")).to_be_visible()
    expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)
    send("day 1.csv", 20)
    press(page, "Import")
    expect(page.get_by_text("day 1.mp4: 1 individual")).to_be_visible()
    assert places() == [{10}, {20}]

    send("day 0.csv", 30)
    press(page, "Import")
    page.reload()
    expect(page.get_by_text("day 0.mp4 already has the tracks imported from first.csv")).to_be_visible()
    assert places() == [{10}, {20}]
    press(page, "Replace the tracks")
    expect(page.get_by_text("take the place of its earlier tracks")).to_be_visible()
    assert places() == [{30}, {20}] and not list(project.jobs.rglob("*.csv"))


def test_the_preview_and_tracking_use_the_dishes_as_drawn(serve, page, trained):
    (video,) = list_videos(trained)
    link_video(
        store_detections(trained, video, [Label(name="fish")], lambda n: [Detection("fish", block(n, 9), 0.9)]),
        LinkSettings(animals=1, tracker="motion"),
    )
    Proofreader(trained, video).rename("fish_1", "Ada")
    page.goto(serve("app", trained.root)[0] + "/track")
    press(page, "Preview")
    expect(page.get_by_text(re.compile("[1-9] individuals in frames"))).to_be_visible()
    page.get_by_text("Dishes or wells").click()
    draw_on_canvas(page, video, (3, 3, 12, 12))  # No animal is in that corner.
    expect(page.get_by_text("individuals in frames")).to_have_count(0)
    press(page, "Preview")
    expect(page.get_by_text("0 individuals in frames")).to_be_visible()
    press(page, "Track 1 video")
    expect(page.get_by_text("have been proofread")).to_be_visible()
    press(page, "Keep them")
    assert not (list_jobs(trained) or read_arenas(trained, video))
    press(page, "Track 1 video")
    press(page, "Replace the tracks")
    (job,) = (job for job in list_jobs(trained) if job.request.task == "track")
    assert job.request.arguments["replace"] and boxes(read_arenas(trained, video)) == {"arena 1": [3, 3, 12, 12]}
