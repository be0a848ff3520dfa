"""Clicks and keys reach what they were meant for, and what is asked about is shown."""

import re

import numpy as np
from playwright.sync_api import expect

from octron_engine.annotate.editor import Editor
from octron_engine.jobs.store import list_jobs, start_job
from octron_engine.models.protocol import Detection
from octron_engine.settings import LinkSettings
from octron_engine.track.link import link_video
from storage.annotations import Annotations, Change
from storage.labels import Label, ObjectKey
from tests import two_tabs
from tests.browser.helpers import Player, choose, settled, visit
from tests.browser.test_two_tabs import SHAPES, AnnotatingTab
from tests.helpers import block, store_detections
from tests.two_tabs import eventually


def test_a_click_places_the_marked_keypoint_whatever_came_before(serve, page, project, video):
    two_tabs.start_drawings(project, video)
    tab = AnnotatingTab(page, serve("app", project.root)[0] + "/annotate", video)
    player, rows = tab.player, tab.player.root.get_by_label("Keypoints", exact=True)
    tab.at("first", 0, "k")

    def expect_stored(marked, **places):
        player.saved()
        expect(rows.locator("[aria-selected=true] .name")).to_have_text(marked)
        points = Annotations(project, video).points(0)[ObjectKey("fish", "first")]
        assert {name: tuple(np.round(point.at)) for name, point in points.items()} == places

    player.click(20, 20)
    player.click(60, 60)
    page.keyboard.press("Control+z")  # Not waited for.
    player.click(70, 70)
    expect_stored(["tail"], head=(20, 20), eye=(70, 70))
    player.drag(20, 20, 30, 30)
    player.click(-20, 100)
    expect(player.root.get_by_text("outside the picture")).to_be_visible()
    expect_stored(["tail"], head=(30, 30), eye=(70, 70))
    player.click(100, 100)
    player.click(200, 200)
    expect(player.root.get_by_text("No keypoint is marked")).to_be_visible()
    expect_stored([], head=(30, 30), eye=(70, 70), tail=(100, 100))
    rows.get_by_text("eye").click()
    player.click(80, 80)
    tab.undo()
    expect_stored(["eye"], head=(30, 30), eye=(70, 70), tail=(100, 100))


def test_ranges_keys_and_history(serve, page, project, video):
    editor = Editor(Annotations(project, video))
    for name in ("one", "two"):
        editor.annotations.write([Change(editor.add("fish", name), 0, "mask", "propagated", block(9, 9))])
    address = serve("app", project.root)[0] + "/annotate"
    tab, form = AnnotatingTab(page, address, video), page.get_by_test_id("stPopoverBody")

    def masked():
        return [key.individual for key in Annotations(project, video).masks(0)]

    def toggle_range():
        page.get_by_role("button", name="Delete a range").press("Enter")
        settled(page)

    settled(page)
    toggle_range()
    choose(page, "Objects", "one (fish)")
    form.get_by_text("From frame").click()
    form.get_by_role("button", name="Delete", exact=True).press("Delete")  # Not the player's key, in here.
    editor.rename(ObjectKey("fish", "one"), "Wanda")
    form.get_by_role("button", name="Delete", exact=True).press("Enter")
    expect(form.get_by_text("Nothing was deleted")).to_be_visible()
    assert masked() == ["Wanda", "two"]
    page.get_by_role("heading", name="Annotate").click()
    tab.rename("Wanda", "Ada")
    tab.delete_range("Ada", 0, 59)
    tab.player.shows_masks(1)
    assert masked() == ["two"]

    # Whoever closes the tab and comes back can undo their changes, and others' only through Changes.
    page.goto("about:blank")
    tab = AnnotatingTab(page, address, video)
    for _ in range(3):
        tab.undo()
    expect(page.get_by_text("This tab has nothing to undo")).to_be_visible()
    assert masked() == ["Wanda", "two"]
    page.get_by_role("button", name="Changes").click()
    expect(form.get_by_text("The renaming to Wanda")).to_be_visible()
    form.get_by_role("button", name="Take back").first.click()
    expect(tab.row("one")).to_be_visible()
    assert masked() == ["one", "two"]


def test_a_propagation_survives_renaming_and_ends_with_undo(serve, page, project, video, pair):
    editor, (truth, *_) = Editor(Annotations(project, video)), pair.frame(0)[1].values()
    editor.annotations.write([Change(editor.add("squid", "one"), 0, "mask", mask=truth)])
    page.goto(serve("app", project.root)[0] + "/annotate")
    player = Player(page, video)
    player.shows_masks(1)

    def propagate(frames):
        player.go(0)
        for label, value in (("Frames", frames), ("Stride", 1)):
            player.root.get_by_label(label, exact=True).fill(str(value))
        player.root.get_by_role("button", name="Forward").click()
        player.saved()

    def stored():
        return [(entry.individual, entry.frame) for entry in Annotations(project, video).entries()]

    propagate(3)
    page.once("dialog", lambda dialog: dialog.accept("Wanda"))
    player.root.get_by_title("Rename").click()
    expect(player.root.get_by_text("Annotated 4 frames")).to_be_visible(timeout=240_000)
    assert stored() == [("Wanda", frame) for frame in range(4)]
    propagate(50)
    expect(player.root).to_have_attribute("data-frame", re.compile(r"^([5-9]|\d\d)$"), timeout=240_000)
    page.keyboard.press("Control+z")
    eventually(lambda: any(job.status().active for job in list_jobs(project)), False)
    assert stored() == [("Wanda", frame) for frame in range(4)]
    eventually(lambda: [n for n, own in player.root.evaluate(SHAPES, list(range(60))).items() if own], list("0123"))


def test_review_draws_an_untracked_mask_and_a_moment_stays_with_its_animal_circled(serve, page, project, video):
    def found(frame):
        extra = [Detection("fish", block(200, 200), 0.9)] * (20 <= frame < 40)
        return [Detection("fish", block(2 * frame, y), 0.95) for y in (20, 100)] + extra

    link_video(store_detections(project, video, [Label(name="fish")], found), LinkSettings(animals=2, tracker="motion"))
    page.goto(serve("app", project.root)[0] + "/review")
    expect(page.get_by_text("one more animal than is tracked")).to_be_visible()
    player = Player(page, video)
    player.go(30)
    player.shows_masks(3)

    visit(page, "Results")
    point = page.locator(".scatterlayer .trace:has(.point)").last.locator(".point").nth(30)
    expect(point).to_be_attached()
    settled(page)
    box = point.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=50)
    shown = page.get_by_role("dialog").locator(".player")
    expect(shown).to_have_attribute("data-ringed", "fish_2")
    job = start_job(project, "proxy", "Preparing playback", video=video.name)  # Its start and end run the page again.
    eventually(lambda: job.status().active, False)
    page.wait_for_timeout(6000)
    expect(shown).to_have_attribute("data-ringed", "fish_2", timeout=1000)
    page.keyboard.press("Escape")
    settled(page)
    expect(shown).to_be_hidden()
