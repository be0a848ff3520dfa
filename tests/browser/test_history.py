"""Removing things on their pages, and restoring them from the History page."""

import shutil

from playwright.sync_api import expect

from octron_engine.api import Study
from storage.individuals import read_individuals, update_individuals
from storage.videos import list_videos
from tests.browser.helpers import choose, settled, visit
from tests.storage.test_history import places, walkers


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def remove(page, noun, name):
    page.get_by_text(f"Remove {noun}", exact=True).click()
    choose(page, f"The {noun} to remove", name)
    page.keyboard.press("Escape")
    settled(page)
    press(page, "Remove")


def test_what_pages_remove_and_imports_replace_comes_back(serve, page, project, pair_file, tmp_path):
    study = Study(project.root)
    study.add(file := shutil.copy(pair_file, tmp_path / "a.mp4"))
    for name, x in (("first.csv", 10), ("second.csv", 30)):
        study.import_(walkers(tmp_path / name, x), "a.mp4")
    study.edit("a.mp4", "swap", "ann", "bob")
    update_individuals(project, {"ann": {"sex": "*f*"}})
    page.goto(serve("app", project.root)[0] + "/identities")

    remove(page, "names", "ann")
    expect(page.get_by_text("Removed ann.")).to_be_visible()
    assert not read_individuals(project)
    press(page, "Undo")
    expect(page.get_by_text("Remove names")).to_be_visible()
    assert read_individuals(project) == {"ann": {"sex": "*f*"}}

    visit(page, "Project")
    remove(page, "videos", "a.mp4")
    expect(page.get_by_text("Removed the video a.mp4.")).to_be_visible()
    assert not list_videos(project) and file.read_bytes() == pair_file.read_bytes()

    def step(text):
        return page.locator("[class*=st-key-step-]").filter(has_text=text).last

    visit(page, "History")
    expect(step("Set “sex” of “ann” to “*f*”")).to_be_visible()
    press(step("Removed the video a.mp4"), "Restore")
    expect(step("Removed the video a.mp4")).to_contain_text("taken back")
    assert places(study) == {"ann": 130, "bob": 30}
    press(step("Imported second.csv"), "Take back")
    expect(step("Imported second.csv")).to_contain_text("have been proofread")
    assert places(study) == {"ann": 130, "bob": 30}
    press(page, "Replace the tracks")
    expect(page.get_by_text("Took back: Imported second.csv")).to_be_visible()
    assert places(study) == {"ann": 10, "bob": 110}
