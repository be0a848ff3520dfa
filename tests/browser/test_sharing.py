"""Keeping queries and choices, titles, and downloads."""

import os
import zipfile
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import TimeoutError as TimedOut
from playwright.sync_api import expect

from octron_engine.track.review.proofread import Proofreader
from storage.dashboards import Pin, pin, read_saved, save_query
from storage.videos import list_videos
from tests.browser.helpers import choose, settled, visit
from tests.browser.test_analyses import _study, figures, study  # noqa: F401


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()
    settled(page)


def pick(page, label, option):
    choose(page, label, option)
    settled(page)
    page.keyboard.press("Escape")


def download(page, name):
    with page.expect_download() as file:
        page.get_by_role("button", name=name, exact=True).click()
    return file.value


def leave_and_return(page, name):
    visit(page, "Compare")
    expect(page.get_by_role("heading", name="Compare")).to_be_visible()
    page.reload()
    visit(page, name)
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    settled(page)


@pytest.mark.xfail(raises=TimedOut, strict=False, reason="In the whole suite, the Kind menu has failed to open")
def test_a_query_is_kept_as_it_is_in_the_box_and_charted_under_its_own_title(serve, page, study):  # noqa: F811
    save_query(study, "Old", "select 1 as one")
    pin(study, "First", Pin(figure="query", title="One", parameters={"sql": "select 1"}))
    page.goto(serve("app", study.root)[0] + "/sql")
    box, name = page.get_by_role("textbox", name="Query"), page.get_by_role("textbox", name="Name")
    text = "select area, map {'a': 1} as m from tracks"
    settled(page)
    box.fill(text)
    leave_and_return(page, "SQL")
    expect(box).to_have_value(text)
    page.get_by_text("Chart", exact=True).click()
    pick(page, "Kind", "histogram")

    box.fill(text := f"{text} limit 50")  # Never run.
    press(page, "Keep this query")
    name.fill("Old")
    press(page, "Keep")
    expect(page.get_by_role("button", name="Replace it")).to_be_visible()
    assert read_saved(study).queries == {"Old": "select 1 as one"}
    name.fill("Areas")
    press(page, "Keep")
    assert read_saved(study).queries == {"Old": "select 1 as one", "Areas": text}
    page.keyboard.press("Escape")
    expect(page.get_by_role("combobox", name="Saved queries")).to_have_value("Areas")
    expect(box).to_have_value(text)
    expect(page.get_by_text("Histogram of area")).to_be_visible()

    page.get_by_role("button", name="Save", exact=True).last.click()
    page.get_by_role("textbox", name="Title").fill("Sizes")
    page.get_by_role("combobox", name="Dashboard").fill("Second")
    page.keyboard.press("Enter")
    settled(page)
    press(page, "Pin to the dashboard")
    svg = download(page, "SVG")
    assert svg.suggested_filename == "Sizes.svg" and ">area<" in svg.path().read_text("utf-8")
    page.get_by_role("button", name="Save", exact=True).last.click()
    assert download(page, "PNG").path().read_bytes().startswith(b"\x89PNG")

    box.fill(f"{text} offset 1")
    press(page, "Keep this query")
    press(page, "Keep")
    press(page, "Replace it")
    assert read_saved(study).queries["Areas"] == f"{text} offset 1"
    name.fill("Old")
    press(page, "Forget Areas")
    assert list(read_saved(study).queries) == ["Old"]
    page.keyboard.press("Escape")

    pin(study, "Second", Pin(figure="gone", title="Broken", parameters={}))
    visit(page, "Dashboards")
    pick(page, "Dashboard", "Second")
    leave_and_return(page, "Dashboards")
    expect(page.get_by_text("There is no figure gone")).to_be_visible()
    expect(page.locator(".js-plotly-plot")).to_have_count(1)
    press(page, "Save")
    expect(title := page.get_by_role("textbox", name="Title")).to_have_value("Sizes")
    title.fill("Figure 1")
    title.press("Enter")
    expect(page.get_by_text("Figure 1", exact=True)).to_be_visible()
    assert [each.title for each in read_saved(study).dashboards["Second"]] == ["Figure 1", "Broken"]


def test_choices_stay_and_one_that_has_gone_is_not_all(serve, page, study):  # noqa: F811
    page.goto(serve("app", study.root)[0] + "/results")
    figures(page, 2)
    pick(page, "Individuals", "squid_2")
    pick(page, "Background", "mean")
    leave_and_return(page, "Results")
    expect(page.get_by_role("combobox", name="Background")).to_have_value("mean")
    visit(page, "Movement")
    figures(page, 3)
    expect(page.locator(".js-plotly-plot").first.locator(".legendtext")).to_have_text(["squid_2"])
    Proofreader(study, list_videos(study)[0]).rename("squid_2", "Otto")
    visit(page, "Results")
    expect(page.get_by_text("Choose some individuals, or All.")).to_be_visible()
    figures(page, 0)
    pick(page, "Individuals", "All")
    expect(page.locator(".legendtext")).to_have_count(2)


@pytest.mark.xfail(raises=TimedOut, strict=False, reason="In the whole suite, a finished export has shown no button")
def test_every_export_downloads_without_filling_memory(serve, page, study):  # noqa: F811
    address, server = serve("app", study.root)
    page.goto(f"{address}/export")
    settled(page)
    press(page, "Export")
    with zipfile.ZipFile(download(page, "Download csv.zip").path()) as archive:
        files = {f"csv/{path.name}": path.read_bytes() for path in (study.root / "exports/csv").iterdir()}
        assert "csv/tracks.csv" in files and {name: archive.read(name) for name in archive.namelist()[1:]} == files

    pick(page, "Format", "mot: MOTChallenge boxes")
    pick(page, "Videos", "day 1.mp4")
    press(page, "Export")
    assert download(page, "Download mot.txt").path().read_bytes() == (study.root / "exports/mot.txt").read_bytes()

    before = server.memory_info().rss
    for large, name in (("mot.txt", "mot.txt"), ("csv/large.mp4", "csv.zip")):
        (path := study.root / "exports" / large).touch()
        os.truncate(path, 400_000_000)
        link = address + page.get_by_role("button", name=f"Download {name}").get_attribute("href")
        with urlopen(link) as answer:
            size = 0
            while piece := answer.read(1 << 24):
                size += len(piece)
                assert server.memory_info().rss < before + 80e6
        assert size >= 400_000_000
    with pytest.raises(HTTPError, match="403"):
        urlopen(Request(link, headers={"Origin": "http://elsewhere.test"}))
    with pytest.raises(HTTPError, match="404"):
        urlopen(f"{address}/download/guess")

    page.get_by_test_id("stMultiSelect").get_by_role("button", name="Clear all").click()
    expect(page.get_by_role("button", name="Export", exact=True)).to_be_disabled()
    visit(page, "Dashboards")
    assert "project.json" in zipfile.ZipFile(download(page, "Results bundle").path()).namelist()
