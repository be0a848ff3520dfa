"""Random work in two real tabs, with reloads: what is stored is what both show."""

import pytest
from playwright.sync_api import expect

from pages.widgets import seat
from tests import two_tabs
from tests.browser.helpers import Player, choose, fill, settled
from tests.two_tabs import eventually

SHAPES = "(root, frames) => Object.fromEntries(frames.map((n) => [n, root.parentNode.player.footage.shapes(n)]))"


class Tab:
    def __init__(self, page, address, video):
        self.page = page
        page.goto(address)
        self.player = Player(page, video)

    def reload(self):
        self.page.reload()
        Player(self.page, self.player.video)
        settled(self.page)

    def shapes(self, frames):
        """Coming to the front makes a tab ask for news, as it does by itself every few seconds."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        return self.player.root.evaluate(SHAPES, list(frames))


class AnnotatingTab(Tab):
    def press(self, key):
        self.page.keyboard.press(key)
        self.player.saved()

    def row(self, name):
        return self.player.root.get_by_label("Objects").get_by_title(f"{name} (fish)")

    def at(self, name, frame, tool):
        self.row(name).locator(".name").click()
        self.player.go(frame)
        self.page.keyboard.press(tool)

    def author(self):
        return seat.named(self.page.evaluate("new URLSearchParams(location.search).get('seat')"))

    def undo(self):
        self.press("Control+z")

    def redo(self):
        self.press("Control+Shift+z")

    def add(self, name):
        self.player.root.get_by_label("Label", exact=True).fill("fish")
        self.player.root.get_by_label("Name", exact=True).fill(name)
        self.press("Enter")

    def rename(self, name, new):
        self.page.once("dialog", lambda dialog: dialog.accept(new))
        self.row(name).hover()
        self.row(name).get_by_title("Rename").click()
        self.player.saved()

    def remove(self, name):
        self.row(name).hover()
        self.row(name).get_by_title("Remove").click()
        self.player.saved()

    def brush(self, name, frame, at, erase):
        self.at(name, frame, "e" if erase else "b")
        self.player.click(*at)
        self.player.saved()

    def clear(self, name, frame):
        self.at(name, frame, "b")
        self.press("Delete")

    def delete_range(self, name, first, last):
        page, form = self.page, self.page.get_by_test_id("stPopoverBody")
        page.get_by_role("button", name="Delete a range").click()
        settled(page)
        for label, frame in (("From frame", first), ("To frame", last)):
            form.get_by_role("spinbutton", name=label).fill(str(frame))
        if (clear := form.get_by_role("button", name="Clear all")).count():
            clear.click()
        choose(page, "Objects", f"{name} (fish)")
        form.get_by_text("From frame").click()
        if not form.get_by_role("checkbox").is_checked():
            form.get_by_text("Also the masks").click()
        form.get_by_role("button", name="Delete", exact=True).click()
        settled(page)
        page.get_by_role("heading", name="Annotate").click()
        expect(form).to_be_hidden()

    def place(self, name, frame, at):
        self.at(name, frame, "k")
        self.player.click(*at)
        self.player.saved()

    def shows(self, stored):
        names = self.player.root.get_by_label("Objects").locator(".name")
        eventually(lambda: two_tabs.read_overlay(names.all_inner_texts(), self.shapes(two_tabs.FRAMES)), stored)


class ReviewingTab(Tab):
    def edit(self, action, name, frame=None):
        if frame is not None:
            self.player.go(frame)
        if not self.page.get_by_role("combobox", name="Individual").is_visible():
            self.page.get_by_text("Edit by hand").click()
            self.page.wait_for_timeout(1000)  # While it unfolds, its menus close themselves.
        settled(self.page)
        for label, option in (("Edit", action), ("Individual", name)):
            choose(self.page, label, option)
            settled(self.page)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        settled(self.page)

    def swap(self, name, other, frame):
        self.edit("Swap", name, frame)
        choose(self.page, "With", other)
        self.press(f"Swap from frame {frame} on")

    def rename(self, name, new, frame):
        self.edit("Rename", name, frame)
        self.page.get_by_label("New name").fill(new)
        self.press("Rename")

    def delete(self, name, first, last):
        self.edit("Delete", name)
        fill(self.page, "From frame", first)
        settled(self.page)
        self.player.go(59 if self.player.root.get_attribute("data-frame") == "0" else 0)  # A typed range stays.
        settled(self.page)
        self.page.get_by_role("spinbutton", name="To frame").fill(str(last))
        self.press("Delete")

    def undo(self):
        self.page.get_by_role("heading", name="Review").click()
        self.page.keyboard.press("z")
        settled(self.page)

    def shows(self, stored, count, undoable):
        eventually(lambda: two_tabs.read_lanes(self.shapes(range(60))), stored)
        expect(self.page.get_by_text(f"Edits ({count})" if count else "Edits (")).to_have_count(int(count > 0))
        expect(self.page.get_by_role("button", name="Undo")).to_be_enabled(enabled=undoable)


@pytest.fixture
def pages(page):
    other, faults = page.context.new_page(), []
    other.on("pageerror", lambda error: faults.append(error.stack))
    yield page, other
    assert faults + other.get_by_test_id("stException").all_inner_texts() == []


def opened(kind, pages, address, video):
    """The second tab is a duplicate of the first, address and all."""
    first = kind(pages[0], address, video)
    return [first, kind(pages[1], pages[0].url, video)]


@pytest.mark.parametrize("seed", two_tabs.seeds(1))
def test_annotating_at_random(serve, pages, project, video, seed):
    two_tabs.start_drawings(project, video)
    tabs = opened(AnnotatingTab, pages, serve("app", project.root)[0] + "/annotate", video)
    two_tabs.annotate_at_random(project, video, tabs, seed, 40)


@pytest.mark.parametrize("seed", two_tabs.seeds(1))
def test_proofreading_at_random(serve, pages, project, video, seed):
    two_tabs.start_lanes(project, video)
    tabs = opened(ReviewingTab, pages, serve("app", project.root)[0] + "/review", video)
    two_tabs.proofread_at_random(project, video, tabs, seed, 12)
